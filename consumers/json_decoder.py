"""JSON messages to columns, with no Python work for each message unless it is bad."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np

from consumers.schema import steps
from consumers.validation import Reason, Records
from consumers.values import column_of
from core.errors import InputError

_Tree = dict[str | int, "_Tree | str"]  # a leaf is its path


class JsonDecoder:
    """Reads only the given paths, and skips the rest of each message unparsed."""

    def __init__(self, paths: Sequence[str], numeric: Iterable[str] = (), loose: Iterable[str | None] = ()) -> None:
        """A list or an object at a `loose` path is read as text, and does not make the record bad."""
        self._numeric, self._loose = set(numeric), set(loose)
        self._attributes: dict[str, str] = {}
        self._type = self._struct(_tree(paths), "")
        self._decode = msgspec.json.Decoder(self._type).decode

    def decode(self, messages: Sequence[bytes | None]) -> Records:
        records = Records({}, np.zeros(len(messages), np.int8))
        decoded: list[Any] = []
        remaining = map(self._decode, messages)  # type: ignore[arg-type]
        while len(decoded) < len(messages):
            try:
                decoded.extend(remaining)  # on an error, both keep their place
            except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
                decoded.append(self._second_look(messages[len(decoded)], len(decoded), records))
        records.columns = {path: column_of(_pluck(decoded, name)) for path, name in self._attributes.items()}
        return records

    def _second_look(self, message: bytes | None, index: int, records: Records) -> Any:
        """Python's own parser accepts the bare NaN and Infinity that it writes."""
        if not message:
            reason, fault = Reason.EMPTY, "the record has no value"
        else:
            try:
                return msgspec.convert(json.loads(message), self._type)
            except msgspec.ValidationError as error:
                reason, fault = Reason.WRONG_TYPE, str(error)
            except (ValueError, RecursionError) as error:
                reason, fault = Reason.MALFORMED, f"not JSON: {error}"
        records.reasons[index] = reason
        records.examples.setdefault(reason, (index, fault))
        return self._type()

    def _struct(self, tree: _Tree, prefix: str) -> Any:
        is_array = all(isinstance(step, int) for step in tree)
        if not is_array and any(isinstance(step, int) for step in tree):
            raise InputError("the field paths read one value both as a list and as an object")
        keys: list[str | int] = list(range(max(map(int, tree)) + 1)) if is_array else list(tree)
        fields = [(f"f{n}", self._type_of(tree.get(key), f"{prefix}f{n}"), None) for n, key in enumerate(keys)]
        rename = None if is_array else {f"f{n}": str(key) for n, key in enumerate(keys)}
        return msgspec.defstruct("Record", fields, rename=rename, array_like=is_array, gc=False)

    def _type_of(self, node: "_Tree | str | None", attribute: str) -> Any:
        if node is None:
            return Any
        if isinstance(node, dict):
            return self._struct(node, f"{attribute}.") | None
        self._attributes[node] = attribute
        if node in self._loose:
            return Any
        return float | str | None if node in self._numeric else str | int | float | bool | None


def _tree(paths: Sequence[str]) -> _Tree:
    root: _Tree = {}
    for path in paths:
        *parents, last = steps(path)
        node: _Tree | str = root
        for step in parents:
            node = node if isinstance(node, str) else node.setdefault(step, {})
        if isinstance(node, str) or last in node:
            raise InputError(f"the field path {path!r} lies inside another, or another inside it")
        node[last] = path
    return root


def _pluck(decoded: list[Any], attribute: str) -> list[Any]:
    try:
        return _plucker(attribute)(decoded)
    except AttributeError:  # an object on the way is null or missing
        for name in attribute.split("."):
            decoded = [getattr(each, name, None) for each in decoded]
        return decoded


@cache
def _plucker(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """Twice as fast as `attrgetter`. The attribute is one of our own, such as f0.f1, and never a user's text."""
    return eval(f"lambda decoded: [each.{attribute} for each in decoded]")
