"""JSON messages to a list of values for each path, with no Python work for a message unless it is odd."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec

from consumers.records import Fault, Reason, is_absent
from consumers.schema import MOST_BYTES, MOST_INFLATION

Plain = tuple[str | int, ...]
_UNFIT = msgspec.DecodeError, ValueError, TypeError, RecursionError
_ANY_VALUE = str | int | float | bool | list[Any] | dict[str, Any] | None  # a little quicker to decode than Any
_GZIP = b"\x1f\x8b"


@dataclass(eq=False)
class Payload:
    columns: dict[Plain, list[Any]]  # a value, or None, for each message
    faults: dict[int, Fault] = field(default_factory=dict)  # by message
    parsed: list[Any] = field(default_factory=list)  # held to be freed last: a scattered heap slows the next batch

    def patch(self, places: Sequence[int], part: "Payload") -> None:
        """Take these messages from another reading of them."""
        for path, column in self.columns.items():
            for place, value in zip(places, part.columns[path], strict=True):
                column[place] = value
        for place in places:
            self.faults.pop(place, None)
        self.faults |= {places[index]: fault for index, fault in part.faults.items()}


class JsonPayloads:
    """Reads only the given paths, and skips the rest of each message unparsed."""

    def __init__(self, paths: Sequence[Plain]) -> None:
        self._root = _Node(paths, ())
        self.paths = list(self._root.leaves())  # each of those given is one of these, or inside one
        self._decode = msgspec.json.Decoder(self._root.type).decode

    def read(self, bodies: Sequence[bytes | None]) -> Payload:
        decoded: list[Any] = []
        odd: list[int] = []
        remaining = map(self._decode, bodies)  # type: ignore[arg-type]
        while len(decoded) < len(bodies):
            try:
                decoded.extend(remaining)  # on an error, both keep their place
            except _UNFIT:
                odd.append(len(decoded))
                decoded.append(self._root.blank)
        payload = Payload(dict(self._root.pluck(decoded)), parsed=decoded)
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
        if self._root.kind in (None, type(document)) or type(document) is Fault:
            return document
        return Fault(Reason.WRONG_TYPE, f"the value is not a JSON {'list' if self._root.kind is list else 'object'}")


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

    def __init__(self, paths: Sequence[Plain], place: Plain) -> None:
        steps = list(dict.fromkeys(path[0] if path else None for path in paths))
        self._place, self.kind = (
            place,
            {frozenset([str]): dict, frozenset([int]): list}.get(frozenset(map(type, steps))),
        )
        self._children: dict[str, _Node] = {}
        self.type: Any = _ANY_VALUE
        self.blank = None
        if self.kind:
            self._branch(paths, steps if self.kind is dict else range(max(path[0] for path in paths) + 1))  # type: ignore[operator]

    def leaves(self) -> Iterator[Plain]:
        yield from (
            (leaf for child in self._children.values() for leaf in child.leaves()) if self.kind else [self._place]
        )

    def pluck(self, decoded: list[Any]) -> Iterator[tuple[Plain, list[Any]]]:
        if not self.kind:
            yield self._place, decoded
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
                self._children[name] = _Node(inside, (*self._place, step))
        types = {name: child.type | None for name, child in self._children.items()}
        fields, is_list = [(name, types.get(name, Any), None) for name in names], self.kind is list
        self.type = msgspec.defstruct("Record", fields, rename=None if is_list else names, array_like=is_list, gc=False)
        self.blank = self.type()


@cache
def _plucker(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """Twice as fast as `attrgetter`. The attribute is one of our own, such as f0, and never a user's text."""
    return eval(f"lambda decoded: [each.{attribute} for each in decoded]")
