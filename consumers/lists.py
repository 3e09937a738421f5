"""Passes over a long Python list, each in the quickest way that CPython has."""

import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from core.bins import Floats, Ints


def joined(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return reduce(iadd, parts, [])


def kinds_of(cells: list[Any]) -> set[type]:
    kinds = list(map(type, cells))
    return {kinds[0]} if kinds and kinds.count(kinds[0]) == len(kinds) else set(kinds)


def ints(numbers: Iterable[Any]) -> Ints:
    return _packed(tuple(numbers), "q").copy()  # to be writable


def floats(cells: list[Any]) -> tuple[Floats, list[int]]:
    """As numbers, and the places of the cells that are not floats, whose numbers mean nothing."""
    try:
        found = _packed(cells, "d")
    except (struct.error, OverflowError):
        found = np.frombuffer(resumed(iter(cells), (TypeError, OverflowError), lambda *_: 0, array("d")))
    whole = np.flatnonzero(found == np.floor(found)).tolist()  # only these can have been anything else
    return found, [place for place in whole if type(cells[place]) is not float]


def resumed(results: Iterator[Any], errors: Any, instead: Callable[[int, Any], Any], into: Any) -> Any:
    """Adds the results of a `map` to a list. Where one raises, `instead` gives a stand-in from its place and error."""
    while True:
        try:
            into.extend(results)  # on an error, both keep their place
            return into
        except errors as error:
            into.append(instead(len(into), error))


def _packed(numbers: Sequence[Any], code: str) -> Any:
    return np.frombuffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers), code)
