"""Where to part a feature's numbers: into about equal parts, at numbers that are short to write."""

from decimal import ROUND_FLOOR, Decimal

import numpy as np

from core.bins import Floats

PARTS = 10
MOST_EDGES = 2 * PARTS + 2
_LEEWAY = 0.005  # the share of the rows that an edge may pass, to be rounder


def edges_for(numbers: Floats) -> tuple[float, ...]:
    """None of the numbers is below the first edge, or reaches the last. A common value has a part to itself."""
    distinct, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if not len(distinct):
        return ()
    starts, before = _starts(counts), counts.cumsum() - counts
    lowest = np.minimum(np.searchsorted(before, before[starts] - _LEEWAY * counts.sum()), starts - 1)
    inner = map(_roundest, distinct[lowest].tolist(), distinct[starts].tolist())
    least, most = float(distinct[0]), float(distinct[-1])
    room = 1 if (distinct == np.rint(distinct)).all() else (most / 100 - least / 100) or abs(most) / 100
    room = max(room, 1e-12 * max(abs(least), abs(most)))
    return _roundest(least - room, least), *inner, -_roundest(-most - room * 1.01, -most - room / 100)


def _starts(counts: np.ndarray) -> np.ndarray:
    """The distinct values, but for the first, that begin a part."""
    if len(counts) <= PARTS + 2:
        return np.arange(1, len(counts))
    is_common = counts * PARTS > counts.sum()
    before = np.cumsum(counts * ~is_common)
    parts = PARTS - np.count_nonzero(is_common)
    even = np.searchsorted(before, before[-1] * np.arange(1, parts) / parts, side="right")
    starts = np.unique(np.r_[even, np.flatnonzero(is_common), np.flatnonzero(is_common) + 1])
    return starts[(starts > 0) & (starts < len(counts))]


def _roundest(above: float, up_to: float) -> float:
    if above < 0 <= up_to:
        return 0.0
    exact = Decimal(repr(up_to))
    rounded = (exact.quantize(Decimal(1).scaleb(exact.adjusted() - digits), ROUND_FLOOR) for digits in range(17))
    return next((float(each) for each in rounded if float(each) > above), up_to)
