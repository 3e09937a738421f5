"""Protobuf messages that have the same bytes but for some fields' contents, so that parsing one tells of them all."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from consumers.lists import ints
from core.bins import Ints

_FEWEST = 100  # for which it pays to look
_MOST_TRIES = 4  # for one length
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
_VARINT, _DELIMITED = 0, 2

Learnt = TypeVar("Learnt")


class Pattern(NamedTuple):
    """The spans in which others may differ from a message."""

    numbers: list[slice]  # which may hold any bytes
    texts: list[slice]  # which must hold ASCII, as Protobuf refuses bad UTF-8


def lookalikes(
    payloads: list[bytes], learn: Callable[[bytes], tuple[Pattern, Learnt] | None]
) -> Iterator[tuple[Ints, Any, Learnt]]:
    """The places of each large set, its bytes as a matrix, and what was learnt from its first."""
    lengths = ints(map(len, payloads))
    sizes, counts = np.unique(lengths, return_counts=True)
    for size in sizes[(counts >= _FEWEST) & (sizes > 0)].tolist():
        places = np.flatnonzero(lengths == size)
        matrix = np.frombuffer(b"".join([payloads[place] for place in places.tolist()]), np.uint8).reshape(-1, size)
        for _ in range(_MOST_TRIES):
            is_done = np.arange(len(places)) == 0
            if found := learn(payloads[places[0]]):
                is_alike = _like_first(matrix, found[0])
                yield places[is_alike], matrix[is_alike], found[1]
                is_done |= is_alike
            places, matrix = places[~is_done], matrix[~is_done]
            if len(places) < _FEWEST:
                break


def spans(payload: bytes, within: slice, number: int) -> list[slice]:
    """Of each length-delimited field with this number, in a sound message. Raises KeyError at a proto2 group."""
    found, at = [], within.start
    while at < within.stop:
        tag, start = _varint(payload, at)
        if (wire_type := tag & 7) == _DELIMITED:
            length, start = _varint(payload, start)
            at = start + length
            found += [slice(start, at)] if tag >> 3 == number else []
        else:
            at = _varint(payload, start)[1] if wire_type == _VARINT else start + _FIXED_BYTES[wire_type]
    return found


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    """And where it ends."""
    number = shift = 0
    while True:
        number, shift, at = number | (payload[at] & 0x7F) << shift, shift + 7, at + 1
        if payload[at - 1] < 0x80:
            return number, at


def _like_first(matrix: Any, pattern: Pattern) -> Any:
    kept, wanted = np.full(matrix.shape[1], 0xFF, np.uint8), matrix[0].copy()  # the bits that count, and their values
    for span in pattern.numbers:
        kept[span] = wanted[span] = 0
    for span in pattern.texts:
        kept[span], wanted[span] = 0x80, 0
    return ((matrix & kept) == wanted).all(axis=1)
