"""Which values of a field can be blamed for a change.

A suspect is one value, or a run of a feature's ranges. It explains as much of the change as would go if its rows were
left out of both sides. So one whose rows changed like the rest explains nothing, and nor does one that only grew.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from core.bins import TINY, Floats, Ints
from core.causes.shares import Moments, Shares

FALSE_ALARMS = 0.05  # for all suspects together, in either direction
_LEAST_ROWS = 10
_MOST_IN_A_FIELD = 5
_LEAST_PARTS = 0.05, 0.8  # a suspect must explain as much of the change as it has of the traffic, within these
_LEAST_PART_OF_FIELD = 0.25
_SHIFT_Z, _LEAST_SHIFT = 4.0, 0.02  # the second is about a seventh of a standard deviation
_ROUNDING = 1e-9


class Blamed(NamedTuple):
    first: int
    end: int  # of its values
    explained: float
    at_least: float  # its size, less its margin of error


def suspects_in(shares: Shares) -> Ints:
    """[first or end, suspect]"""
    values = np.flatnonzero(Moments(*shares.sums).rows.sum(axis=0) >= _LEAST_ROWS)
    runs = np.array(np.triu_indices(len(shares.edges) + 2, 2)) if shares.edges else np.zeros((2, 0), int)
    return np.hstack([[values, values + 1], runs])


def critical_z(suspects: int) -> float:
    return -NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(suspects, 1))


def blamed_in(shares: Shares, z: float) -> list[Blamed]:
    found = list(_one_by_one(shares, z, is_shifted=False))
    if found and _has_shifted(Moments(*shares.sums), found):
        # Once numbers have shifted, a range holds other rows than it did, so only the move itself can be a cause.
        is_moot = shares.edges and abs(shares.rate.sum()) > abs(shares.change) / 2
        found = [] if is_moot else list(_one_by_one(shares, z, is_shifted=True))
    is_enough = sum(abs(each.explained) for each in found) >= _LEAST_PART_OF_FIELD * abs(shares.change)
    return found if is_enough else []


def _has_shifted(values: Moments, blamed: list[Blamed]) -> bool:
    """Whether traffic has moved between values, other than into or out of the blamed ones (Pearson's test)."""
    rows = values.weight * (values.weight.sum(axis=1) / values.square.sum(axis=1))[:, None]
    parts = np.zeros(rows.shape[1], int)
    for number, each in enumerate(blamed, 1):
        parts[each.first : each.end] = number
    excess, freedom = 0.0, 0
    for part in (rows[:, parts == number] for number in range(len(blamed) + 1)):
        if (part := part[:, part.sum(axis=0) >= _LEAST_ROWS]).any(axis=1).all():
            expected = np.outer(part.sum(axis=1), part.sum(axis=0)) / part.sum()
            excess, freedom = excess + ((part - expected) ** 2 / expected).sum(), freedom + part.shape[1] - 1
    by_chance = freedom + _SHIFT_Z * (np.sqrt(2 * freedom) + 1)
    return bool(excess > max(by_chance, _LEAST_SHIFT / (1 / rows.sum(axis=1)).sum()))


def _held_to_the_whole(whole: Moments, explained: Floats, margins: Floats, z: float) -> Floats:
    """Wider margins. An input that shifts can sort the same rows into other bins, whose gains and losses then cancel.

    So such a field is credited with no more than the whole is sure to have changed, and less if it overshoots.
    """
    change = whole.mean[1] - whole.mean[0]
    doubt = z * np.sqrt((whole.scatter(whole.mean, whole.variance) / whole.weight**2).sum())
    overshoot = np.maximum((explained - change) * np.sign(explained), 0)
    return np.maximum(margins, doubt) + 2 * overshoot


def _one_by_one(shares: Shares, z: float, is_shifted: bool) -> Iterator[Blamed]:
    """Each is sought among the rows that those before it left, so that no part of the change is explained twice."""
    sums, suspects = shares.sums.copy(), suspects_in(shares)
    for _ in range(_MOST_IN_A_FIELD):
        so_far = np.pad(sums.cumsum(axis=-1), [(0, 0), (0, 0), (1, 0)])
        whole, inside = so_far[..., -1:], so_far[..., suspects[1]] - so_far[..., suspects[0]]
        with np.errstate(all="ignore"):
            explained, margins = _explained(Moments(*whole), Moments(*inside), Moments(*(whole - inside)), z)
            margins = _held_to_the_whole(Moments(*whole), explained, margins, z) if is_shifted else margins
        at_least = np.nan_to_num(explained * np.sign(shares.change) - margins, nan=-np.inf)
        # Where all rows got worse, some wide range always got a little worse than the rest.
        least = np.clip(
            (Moments(*inside).weight / Moments(*shares.sums).weight.sum(axis=1)[:, None]).mean(axis=0), *_LEAST_PARTS
        )
        at_least[abs(explained) < least * abs(shares.change) + _ROUNDING] = -np.inf
        if not (at_least > 0).any():
            return
        first, end = suspects[:, best := at_least.argmax()].tolist()
        yield Blamed(first, end, float(explained[best]), float(at_least[best]))
        sums[..., first:end], suspects = 0, suspects[:, (suspects[1] <= first) | (suspects[0] >= end)]


def _explained(whole: Moments, inside: Moments, rest: Moments, z: float) -> tuple[Floats, Floats]:
    """[suspect], with margins of error. Each argument is [before or after, suspect]."""
    pull, odds = whole.mean - rest.mean, inside.weight / rest.weight
    scatter = inside.scatter(rest.mean + pull, whole.variance)
    scatter += odds**2 * rest.scatter(rest.mean - pull / np.maximum(odds, _ROUNDING), whole.variance)
    # A value that has taken all the traffic, as when an input goes missing, leaves nothing else to explain the change.
    has_rest = rest.rows >= _LEAST_ROWS
    has_taken_over = ~has_rest[1] & (inside.weight[0] < rest.weight[0])
    pull = np.where(has_taken_over, whole.mean, pull)
    scatter = np.where(has_taken_over, whole.scatter(whole.mean, whole.variance), scatter)
    one_row = np.sqrt(scatter.sum(axis=0) / np.maximum(inside.square.sum(axis=0), TINY))
    margins = _margins(scatter / whole.weight**2, whole.weight**2 / whole.square, one_row, z)
    return pull[1] - pull[0], np.where(has_rest[0] & (has_rest[1] | has_taken_over), margins, np.inf)


def _margins(variances: Floats, rows: Floats, one_row: Floats, z: float) -> Floats:
    """A small side may lack a rare value by chance, so it borrows the other's variance, and skew is allowed for."""
    pooled = (variances * rows**2).sum(axis=0) / rows.sum(axis=0) * (1 / rows).sum(axis=0)
    return z * np.sqrt(np.maximum(variances.sum(axis=0), pooled)) + z**2 / 6 * one_row / rows.min(axis=0)
