"""Work on a whole column of values at once, so that a message costs little Python."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from consumers.lists import joined, resumed

Path = tuple[str | int, ...]
Column = list[Any]
Faults = dict[int, str]  # by message
Kind = TypeVar("Kind", bound=Hashable)

_LONGEST_DECIMAL = 64  # bytes
_MOST_SCALE = 200


class Reader(Protocol):
    def read(self, payloads: list[bytes], paths: Sequence[Path]) -> tuple[list[Column], Faults]:
        """A plain value for each path and payload. Those of a payload with a fault mean nothing."""


def attempted(results: Iterator[Any], form: str) -> tuple[Column, Faults]:
    """The results of a `map` that decodes, with None and a fault wherever it raised."""
    faults = {}

    def note(place: int, error: Exception) -> None:
        said = "" if isinstance(error, EOFError) else str(error)[:120]  # fastavro's names a memory address
        faults[place] = f"not {form}: {said or 'it ends too soon'}"

    return resumed(results, Exception, note, []), faults  # what a decoder raises on garbage is no part of its contract


def places(kinds: Sequence[Kind]) -> dict[Kind, Sequence[int]]:
    """Where each kind occurs."""
    if kinds and kinds.count(kinds[0]) == len(kinds):
        return {kinds[0]: range(len(kinds))}
    found = defaultdict(list)
    for index, kind in enumerate(kinds):
        found[kind].append(index)
    return dict(found)


def taken(values: Column, indexes: Sequence[int]) -> Column:
    return values if len(indexes) == len(values) else [values[index] for index in indexes]


def put(column: Column, indexes: Sequence[int], values: Column) -> None:
    if len(indexes) == len(column):
        column[:] = values
    else:
        for index, value in zip(indexes, values, strict=True):
            column[index] = value


def by_kind(values: Column, kinds: Sequence[Kind], convert: Callable[[Kind, Column], Column]) -> Column:
    """Each kind's values are converted together. Those whose kind is None or False become None."""
    converted: Column = [None] * len(values)
    for kind, indexes in places(kinds).items():
        if kind is not None and kind is not False:
            put(converted, indexes, convert(kind, taken(values, indexes)))
    return converted


def within(lists: Column, convert: Callable[[Column], Column]) -> Column:
    """Lists, with all their items converted together."""
    return split(convert(joined(lists)), map(len, lists))


def split(items: Column, lengths: Iterable[int]) -> Column:
    return [items[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def stepped(values: Column, step: str | int) -> Column:
    """One step into each plain value, or None where it leads nowhere."""
    if isinstance(step, str):
        return [value.get(step) if type(value) is dict else None for value in values]
    return [value[step] if type(value) is list and -len(value) <= step < len(value) else None for value in values]


def shortest(floats: Any) -> Column:
    return widened(floats).tolist()


def widened(floats: Any) -> Any:
    """32-bit floats as the decimals that were meant. Cast, 0.7 is 0.699999988 and falls below a threshold of 0.7."""
    text = pa.array(np.asarray(floats, np.float32)).cast(pa.string())
    return text.cast(pa.float64()).to_numpy()


def decimal_of(unscaled: bytes, scale: int) -> int | float | str:
    """Whole numbers stay exact, as they may be ids."""
    if len(unscaled) > _LONGEST_DECIMAL or abs(scale) > _MOST_SCALE:
        return "a decimal that is too long"
    number = int.from_bytes(unscaled, signed=True) * 10 ** max(-scale, 0)
    unit = 10 ** max(scale, 0)
    return number / unit if number % unit else number // unit


def text_of(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.hex()
