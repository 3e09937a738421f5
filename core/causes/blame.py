"""Which values of a field can be blamed for a change.

A suspect is one value, or a run of a feature's ranges. It explains as much of the change as would go if its rows were
left out of both sides. So one whose rows changed like the rest explains nothing, and nor does one that only grew.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from core.bins import Floats, Ints
from core.causes.shares import Moments, Shares

FALSE_ALARMS = 0.05  # for all suspects together, in either direction
_LEAST_ROWS = 10
_MOST_IN_A_FIELD = 5
_LEAST_PART, _LEAST_PART_OF_FIELD = 0.05, 0.25  # of the change
_ROUNDING = 1e-9
_TINY = 1e-300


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
    found = list(_one_by_one(shares, z))
    is_enough = sum(abs(each.explained) for each in found) >= _LEAST_PART_OF_FIELD * abs(shares.change)
    return found if is_enough else []


def _one_by_one(shares: Shares, z: float) -> Iterator[Blamed]:
    """Each is sought among the rows that those before it left, so that no part of the change is explained twice."""
    sums, suspects = shares.sums.copy(), suspects_in(shares)
    for _ in range(_MOST_IN_A_FIELD):
        so_far = np.pad(sums.cumsum(axis=-1), [(0, 0), (0, 0), (1, 0)])
        whole, inside = so_far[..., -1:], so_far[..., suspects[1]] - so_far[..., suspects[0]]
        with np.errstate(all="ignore"):
            explained, margins = _explained(Moments(*whole), Moments(*inside), Moments(*(whole - inside)), z)
        at_least = np.nan_to_num(explained * np.sign(shares.change) - margins, nan=-np.inf)
        at_least[abs(explained) < _LEAST_PART * abs(shares.change) + _ROUNDING] = -np.inf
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
    one_row = np.sqrt(scatter.sum(axis=0) / np.maximum(inside.square.sum(axis=0), _TINY))
    margins = _margins(scatter / whole.weight**2, whole.weight**2 / whole.square, one_row, z)
    return pull[1] - pull[0], np.where(has_rest[0] & (has_rest[1] | has_taken_over), margins, np.inf)


def _margins(variances: Floats, rows: Floats, one_row: Floats, z: float) -> Floats:
    """A small side may lack a rare value by chance, so it borrows the other's variance, and skew is allowed for."""
    pooled = (variances * rows**2).sum(axis=0) / rows.sum(axis=0) * (1 / rows).sum(axis=0)
    return z * np.sqrt(np.maximum(variances.sum(axis=0), pooled)) + z**2 / 6 * one_row / rows.min(axis=0)
