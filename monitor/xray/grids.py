"""The values that a column is set to, in turn.

Unless the user gives them, they all occur in the column. So none is a fraction of a count or a code that the model
never saw, and one outlier cannot draw them all away from the data.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.bins import Ints
from core.errors import InputError
from monitor.xray.tables import Contents, NativeColumn, Table, plain

_TIMES = date, timedelta, np.datetime64, np.timedelta64


@dataclass(frozen=True, eq=False)
class Grid:
    position: int
    column: NativeColumn  # the points, as the model gets them
    known: NDArray[Any]  # the same, less the last if that is a missing value
    is_categorical: bool

    def __len__(self) -> int:
        return len(self.column)

    @property
    def has_missing(self) -> bool:
        return len(self) > len(self.known)

    @property
    def values(self) -> NDArray[Any]:
        if not self.has_missing:
            return self.known
        return (
            np.append(self.known, np.nan)
            if self.known.dtype.kind == "f"
            else np.array([*map(plain, self.known), None], object)
        )


def grid_of(table: Table, position: int, resolution: int, given: Any = None) -> Grid:
    name, column = table.names[position], table.column(position)
    contents = table.contents(column)
    is_categorical = contents.is_categorical or not _is_quantity(contents.known)
    if given is None:
        points = column[_spanning_rows(name, contents, resolution, is_categorical)]
    elif np.ndim(given) != 1 or not len(given):
        raise InputError(f"the grid of {name!r} must be a list of one or more values")
    elif not is_categorical and not any(isinstance(value, _TIMES) for value in contents.known[:1]):
        points = table.column_of(position, _numbers(name, given, contents.known.dtype))
    else:
        points = column[_rows_holding(name, contents, given)]
    return Grid(position, points, table.contents(points).known, is_categorical)


def _is_quantity(known: NDArray[Any]) -> bool:
    if known.dtype != object:
        return known.dtype.kind in "iufmM"
    kinds = set(map(type, known))
    return bool not in kinds and any(all(issubclass(k, base) for k in kinds) for base in (Number, date, timedelta))


def _spanning_rows(name: Hashable, contents: Contents, resolution: int, is_categorical: bool) -> Ints:
    """A row for each of the commonest categories, or of quantities evenly spaced in rank; then one that is missing."""
    firsts, counts = _distinct(name, contents)
    if len(firsts) > resolution and is_categorical:
        firsts = firsts[np.sort(np.argsort(-counts, kind="stable")[:resolution])]
    elif len(firsts) > resolution:
        firsts = firsts[np.linspace(0, len(firsts) - 1, resolution).round().astype(int)]
    return np.r_[np.flatnonzero(~contents.is_missing)[firsts], np.flatnonzero(contents.is_missing)[:1]]


def _distinct(name: Hashable, contents: Contents) -> tuple[Ints, Ints]:
    """For each distinct value, in order: a place where it occurs among the known cells, and how often it does."""
    if contents.known.dtype != object and not contents.order:
        return np.unique(contents.known, return_index=True, return_counts=True)[1:]
    places, counts = _places(name, contents), Counter(contents.known)
    ordered = [value for value in contents.order if value in places]
    ordered = ordered or sorted(places, key=None if _is_quantity(contents.known) else str)
    return np.array([places[value] for value in ordered], int), np.array([counts[value] for value in ordered], int)


def _places(name: Hashable, contents: Contents) -> dict[Any, int]:
    try:
        return {value: place for place, value in enumerate(contents.known)}
    except TypeError:
        raise InputError(f"column {name!r} holds lists or the like: leave it out with columns=") from None


def _rows_holding(name: Hashable, contents: Contents, values: Any) -> Ints:
    places = _places(name, contents)
    if contents.known.dtype.kind == "M":
        values = [_as_numpy_time(value) if isinstance(value, date) else value for value in values]
    if strays := [value for value in values if not isinstance(value, Hashable) or value not in places]:
        raise InputError(f"the grid of {name!r} has {plain(strays[0])!r}, which is not in that column")
    return np.flatnonzero(~contents.is_missing)[[places[value] for value in values]]


def _as_numpy_time(time: Any) -> np.datetime64:
    naive = time.astimezone(UTC).replace(tzinfo=None) if getattr(time, "tzinfo", None) else time
    return np.datetime64(naive.isoformat())


def _numbers(name: Hashable, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    given = np.asarray(values)
    if given.dtype.kind not in "iuf" or not np.isfinite(given).all():
        raise InputError(f"the grid of {name!r} must be finite numbers")
    with np.errstate(all="ignore"):
        numbers = given.astype(dtype)
    if not (np.isfinite(numbers) if dtype.kind == "f" else numbers == given).all():
        raise InputError(f"the grid of {name!r} has values that its type, {dtype}, cannot hold")
    return numbers
