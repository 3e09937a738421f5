"""JSON messages to a list of values for each path, with no Python work for a message unless it is odd."""

import json
import zlib
from array import array
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from consumers.decoding.json_types import Node
from consumers.decoding.paths import Plain
from consumers.decoding.vocabulary import Vocabulary
from consumers.features import numbers_of
from consumers.lists import kinds_of, resumed
from consumers.records import Fault, Reason, is_constant
from consumers.schema import MOST_BYTES, MOST_INFLATION

_UNFIT = msgspec.DecodeError, ValueError, TypeError, RecursionError
_GZIP = b"\x1f\x8b"
_SAMPLE, _MANY = 4, 64  # messages
_PART = 1000  # messages whose parsed values fit the processor's cache


class Hints(NamedTuple):
    """What some paths are likely to have."""

    numeric: Collection[Plain] = ()  # these may come as an array
    named: Collection[Plain] = ()  # a few texts, again and again


NO_HINTS = Hints()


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
        """An array has room for all its numbers from the start. It becomes a list once anything else comes."""
        for path, cells in part.columns.items():
            if type(column := self.columns[path]) is list:
                column += cells if type(cells) is list else cells.tolist()
            elif (numbers := numbers_of(cells) if type(cells) is list else cells) is None:
                self.columns[path] = column[:start].tolist() + cells
            else:
                np.frombuffer(column)[start : start + len(numbers)] = numbers
        self.faults |= {start + index: fault for index, fault in part.faults.items()}


class JsonPayloads:
    """Reads only the given paths, and skips the rest of each message unparsed."""

    def __init__(self, paths: Sequence[Plain], whole_if_text: bool = False, hints: Hints = NO_HINTS) -> None:
        """With `whole_if_text`, the value at the empty path may be None for a message that is an object."""
        self._numeric, self._vocabulary, self._missed = hints.numeric, Vocabulary(hints.named), 0
        self._kind = Node(paths).kind
        inner = list(filter(None, paths))
        self._skipped: list[Plain] = [()] if whole_if_text and Node(inner).kind is dict else []
        self._root_for = lru_cache(16)(partial(Node, inner if self._skipped else paths, ()))
        self._root = self._root_for((), ())
        self.paths = [*self._root.leaves(), *self._skipped]  # each of those given is one of these, or inside one

    def read(self, bodies: Sequence[bytes | None]) -> Payload:
        self._missed, payload = 0, None
        if repeated := self._repeated(bodies):
            with suppress(*_UNFIT):  # such a part is unfit in a way that only parsing it shows
                payload = self._in_parts(bodies, repeated)
        payload = payload or self._in_parts(bodies, ())
        self._vocabulary.follow(payload.columns, len(bodies), self._missed)
        return payload

    def _in_parts(self, bodies: Sequence[bytes | None], repeated: tuple[Plain, ...]) -> Payload:
        """Numbers cost far less if they are packed, and freed, before the next part is parsed."""
        roots = self._root_for(repeated, self._vocabulary.known), self._root_for(repeated, ())
        if len(bodies) <= _PART or not self._numeric:
            return self._read(bodies, *roots)
        whole = Payload({path: array("d", [0]) * len(bodies) if path in self._numeric else [] for path in self.paths})
        always_numbers = [path for path in self.paths if path in self._numeric]
        for start in range(0, len(bodies), _PART):
            whole.extend(part := self._read(bodies[start : start + _PART], *roots, always_numbers), start)
            always_numbers = [path for path in always_numbers if _are_numbers(part.columns[path])]
        return whole

    def _repeated(self, bodies: Sequence[bytes | None]) -> tuple[Plain, ...]:
        """Where a sample has one and the same list or object, such as a schema. It is worth parsing only once."""
        if len(bodies) < _MANY or not self._root.kind:
            return ()
        sample = self._read(bodies[:: len(bodies) // _SAMPLE], self._root, self._root)
        found = {path: list(filter(None, cells)) for path, cells in sample.columns.items()}
        return tuple(
            path for path, cells in found.items() if cells[1:] and type(cells[0]) in (list, dict) and is_constant(cells)
        )

    def _read(
        self, bodies: Sequence[bytes | None], knowing: Node, root: Node, numeric: Sequence[Plain] = ()
    ) -> Payload:
        """`knowing` is `root`, but for taking only the texts that it knows."""
        odd: list[int] = []

        def set_aside(place: int, error: Exception) -> Any:
            if knowing is not root and isinstance(error, msgspec.ValidationError):
                with suppress(*_UNFIT):
                    body: Any = bodies[place]
                    found, self._missed = root.decode(body), self._missed + 1
                    return found
            odd.append(place)
            return root.blank

        texts = map(bytes.decode, bodies) if self._skipped else bodies  # type: ignore[arg-type]  # all must be UTF-8
        decoded = resumed(map(knowing.decode, texts), _UNFIT, set_aside, [])
        numbers = root.numbers(decoded, numeric) if numeric and not odd else {}
        payload = Payload({**numbers, **dict(root.pluck(decoded, numbers))}, parsed=decoded)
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


def _are_numbers(cells: Any) -> bool:
    return type(cells) is not list or kinds_of(cells) <= {int, float, bool}


def _at(document: Any, path: Plain) -> Any:
    for step in path:
        document = member(document, step)
    return document


def _inflated(body: bytes) -> bytes | Fault:
    most = min(MOST_BYTES, MOST_INFLATION * len(body))
    text = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, most + 1)
    return Fault(Reason.TOO_LARGE, f"{len(body)} bytes of gzip hold more than {most}") if len(text) > most else text
