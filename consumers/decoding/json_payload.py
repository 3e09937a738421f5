"""JSON messages to a list of values for each path, with no Python work for a message unless it is odd."""

import json
import re
import zlib
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import msgspec

from consumers.features import numbers_of
from consumers.lists import resumed
from consumers.records import Fault, Reason, is_absent, is_constant
from consumers.schema import MOST_BYTES, MOST_INFLATION

Plain = tuple[str | int, ...]
_UNFIT = msgspec.DecodeError, ValueError, TypeError, RecursionError
_ANY_VALUE = str | int | float | bool | list[Any] | dict[str, Any] | None  # a little quicker to decode than Any
_GZIP = b"\x1f\x8b"
_UNNAMEABLE = re.compile(r'["\\\x00-\x1f]')  # msgspec gives no field a name that has one of these
_NULL = msgspec.Raw(b"null")
_SAMPLE, _MANY = 4, 64  # messages
_PART = 1000  # messages whose parsed values fit the processor's cache


@dataclass(eq=False)
class Payload:
    columns: dict[Plain, Any]  # a list with a value, or None, for each message; or an array of numbers, or NaN
    faults: dict[int, Fault] = field(default_factory=dict)  # by message
    parsed: list[Any] = field(default_factory=list)  # held to be freed last: a scattered heap slows the next batch

    def patch(self, places: Sequence[int], part: "Payload") -> None:
        """Take these messages from another reading of them."""
        for path, column in self.columns.items() if places else ():
            self.columns[path] = column = column if type(column) is list else column.tolist()
            for place, value in zip(places, part.columns[path], strict=True):
                column[place] = value
        for place in places:
            self.faults.pop(place, None)
        self.faults |= {places[index]: fault for index, fault in part.faults.items()}

    def extend(self, part: "Payload", start: int) -> None:
        """An array of numbers becomes a list once anything else comes."""
        for path, cells in part.columns.items():
            if type(column := self.columns[path]) is list:
                column += cells
            elif (numbers := numbers_of(cells)) is None:
                self.columns[path] = column.tolist() + cells
            else:
                column.frombytes(numbers.tobytes())
        self.faults |= {start + index: fault for index, fault in part.faults.items()}


class JsonPayloads:
    """Reads only the given paths, and skips the rest of each message unparsed."""

    def __init__(self, paths: Sequence[Plain], whole_if_text: bool = False, numeric: Collection[Plain] = ()) -> None:
        """With `whole_if_text`, the value at the empty path may be None for a message that is an object.

        The paths that are `numeric` may come as an array.
        """
        self._numeric = numeric
        self._kind = _Node(paths, (), ()).kind
        inner = list(filter(None, paths))
        self._skipped: list[Plain] = [()] if whole_if_text and _Node(inner, (), ()).kind is dict else []
        self._root_for = lru_cache(16)(partial(_Node, inner if self._skipped else paths, ()))
        self._root = self._root_for(())
        self.paths = [*self._root.leaves(), *self._skipped]  # each of those given is one of these, or inside one

    def read(self, bodies: Sequence[bytes | None]) -> Payload:
        if repeated := self._repeated(bodies):
            with suppress(*_UNFIT):  # such a part is unfit in a way that only parsing it shows
                return self._in_parts(bodies, self._root_for(repeated))
        return self._in_parts(bodies, self._root)

    def _in_parts(self, bodies: Sequence[bytes | None], root: "_Node") -> Payload:
        """Numbers cost far less if they are packed, and freed, before the next part is parsed."""
        if len(bodies) <= _PART or not self._numeric:
            return self._read(bodies, root)
        whole = Payload({path: array("d") if path in self._numeric else [] for path in self.paths})
        for start in range(0, len(bodies), _PART):
            whole.extend(self._read(bodies[start : start + _PART], root), start)
        return whole

    def _repeated(self, bodies: Sequence[bytes | None]) -> tuple[Plain, ...]:
        """Where a sample has one and the same list or object, such as a schema. It is worth parsing only once."""
        if len(bodies) < _MANY or not self._root.kind:
            return ()
        sample = self._read(bodies[:: len(bodies) // _SAMPLE], self._root)
        found = {path: list(filter(None, cells)) for path, cells in sample.columns.items()}
        return tuple(
            path for path, cells in found.items() if cells[1:] and type(cells[0]) in (list, dict) and is_constant(cells)
        )

    def _read(self, bodies: Sequence[bytes | None], root: "_Node") -> Payload:
        odd: list[int] = []

        def set_aside(place: int, _: Exception) -> Any:
            odd.append(place)
            return root.blank

        texts = map(bytes.decode, bodies) if self._skipped else bodies  # type: ignore[arg-type]  # all must be UTF-8
        decoded = resumed(map(root.decode, texts), _UNFIT, set_aside, [])
        payload = Payload(dict(root.pluck(decoded)), parsed=decoded)
        payload.columns |= {path: [None] * len(bodies) for path in self._skipped}
        for index in odd:
            if type(document := self._second_look(bodies[index])) is Fault:
                payload.faults[index] = document
            else:
                for path, column in payload.columns.items():
                    column[index] = _at(document, path)
        return payload

    def _second_look(self, body: bytes | None) -> Any:
        if not body:
            return Fault(Reason.EMPTY, "the record has no value")
        try:
            text = _inflated(body) if body.startswith(_GZIP) else body
            document = text if isinstance(text, Fault) else parsed(text)
        except RecursionError:
            return Fault(Reason.TOO_LARGE, "the JSON is nested too deeply")
        except (ValueError, zlib.error) as error:
            if b'"binary_data_size"' in body:
                return Fault(Reason.MALFORMED, "a tensor is sent as binary data after the JSON; ask for it as JSON")
            return Fault(Reason.MALFORMED, f"not JSON: {error}")
        if self._kind in (None, type(document)) or type(document) is Fault:
            return document
        return Fault(Reason.WRONG_TYPE, f"the value is not a JSON {'list' if self._kind is list else 'object'}")


def parsed(text: str | bytes) -> Any:
    """Python's own parser accepts the bare NaN and Infinity that it writes."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        if "truncated" in str(error):
            raise ValueError("it is cut short") from None
        return json.loads(text)


def member(value: Any, step: str | int) -> Any:
    if type(value) is dict:
        return value.get(step if type(step) is str else str(step))
    return value[step] if type(value) is list and type(step) is int and step < len(value) else None


def _at(document: Any, path: Plain) -> Any:
    for step in path:
        document = member(document, step)
    return document


def _inflated(body: bytes) -> bytes | Fault:
    most = min(MOST_BYTES, MOST_INFLATION * len(body))
    text = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, most + 1)
    return Fault(Reason.TOO_LARGE, f"{len(body)} bytes of gzip hold more than {most}") if len(text) > most else text


class _Node:
    """A place in a message. It is read whole where a path ends there, or where paths disagree on what it is."""

    def __init__(self, paths: Sequence[Plain], place: Plain, repeated: Collection[Plain]) -> None:
        steps = list(
            dict.fromkeys(path[0] if path and not _UNNAMEABLE.search(str(path[0])) else None for path in paths)
        )
        self._place, self._repeated = place, repeated
        self.kind = {frozenset([str]): dict, frozenset([int]): list}.get(frozenset(map(type, steps)))
        self._children: dict[str, _Node] = {}
        self.type: Any = _ANY_VALUE
        self.blank = None
        if self.kind:
            self._branch(paths, steps if self.kind is dict else range(max(path[0] for path in paths) + 1))  # type: ignore[operator]

    @cached_property
    def decode(self) -> Callable[[Any], Any]:
        return msgspec.json.Decoder(self.type).decode

    @property
    def as_field(self) -> tuple[Any, Any]:
        """Its type and its default."""
        return (msgspec.Raw, _NULL) if self._place in self._repeated else (self.type | None, None)

    def leaves(self) -> Iterator[Plain]:
        yield from (
            (leaf for child in self._children.values() for leaf in child.leaves()) if self.kind else [self._place]
        )

    def pluck(self, decoded: list[Any]) -> Iterator[tuple[Plain, list[Any]]]:
        if not self.kind:
            yield self._place, _parsed_once(decoded) if self._place in self._repeated else decoded
        elif is_absent(decoded):
            yield from ((leaf, [None] * len(decoded)) for leaf in self.leaves())
        else:
            for name, child in self._children.items():
                try:
                    inner = _plucker(name)(decoded)
                except AttributeError:
                    decoded = [self.blank if each is None else each for each in decoded]
                    inner = _plucker(name)(decoded)
                yield from child.pluck(inner)

    def _branch(self, paths: Sequence[Plain], steps: Sequence[Any]) -> None:
        names = {f"f{number}": step for number, step in enumerate(steps)}
        for name, step in names.items():
            if inside := [path[1:] for path in paths if path[0] == step]:
                self._children[name] = _Node(inside, (*self._place, step), self._repeated)
        typed = {name: child.as_field for name, child in self._children.items()}
        fields, is_list = [(name, *typed.get(name, (Any, None))) for name in names], self.kind is list
        self.type = msgspec.defstruct("Record", fields, rename=None if is_list else names, array_like=is_list, gc=False)
        self.blank = self.type()


def _parsed_once(parts: list[msgspec.Raw]) -> list[Any]:
    """Equal parts become one shared value."""
    if is_constant(parts):
        return [msgspec.json.decode(parts[0])] * len(parts)
    return list(map(cache(msgspec.json.decode), map(bytes, parts)))


@cache
def _plucker(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """Twice as fast as `attrgetter`. The attribute is one of our own, such as f0, and never a user's text."""
    return eval(f"lambda decoded: [each.{attribute} for each in decoded]")
