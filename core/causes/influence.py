"""What one row adds to a change in any metric.

A metric is a function of a tally, and a tally is a sum over rows. So its gradient, averaged along the line from
one tally to the other, turns the change into a sum over rows: integrated gradients (Sundararajan et al., 2017).
"""

from dataclasses import dataclass, replace

import numpy as np

from core.belief import Belief
from core.bins import BINS, TINY, Floats, Ints
from core.causes.breakdown import places_for, places_of_cells
from core.cells import UNLABELLED, Cells, totals
from core.expectation import Expectation, expect, row_errors
from core.metrics import Metric, Tally

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(3)
_STEP = 1e-5  # as a share of the entry that is moved
_LEAST_STEP = 1e-10
_MOST_RANGES, _LEAST_RANGES = 64, 8
_MOST_ENTRIES = 1 << 20  # in one batch of tallies


@dataclass(frozen=True, eq=False)
class Change:
    before: float
    after: float
    influences: Floats  # [coarse cell]: the change is the mean of these over the later rows, less that over the earlier

    @property
    def size(self) -> float:
        return self.after - self.before


def change_between(before: Cells, after: Cells, belief: Belief, metric: Metric) -> Change | None:
    """None where the metric is undefined. One that counts rows is taken at the later window's size."""
    sides = [expect(cells, belief) for cells in (before, after)]
    if not all(side.tally.total > 0 for side in sides):
        return None
    size = float(sides[1].tally.total)
    values = [float(metric(_scaled(side.tally, size / float(side.tally.total)))) for side in sides]
    if not np.isfinite(values).all():
        return None
    shape = _Shape(after.classes, _ranges(sides), size)
    gradient = shape.split(_mean_gradient(metric, shape, *map(shape.flat, sides)))
    blind = [expect(replace(c, outcomes=np.full_like(c.outcomes, UNLABELLED)), belief) for c in (before, after)]
    return Change(values[0], values[1], _by_coarse_cell(gradient, shape.ranges, blind))


class _Shape:
    """Tallies with a few ranges of scores, as vectors for one unit of weight."""

    def __init__(self, classes: int, ranges: Ints, size: float) -> None:
        self.ranges, self._size = ranges, size
        self._by_range = len(ranges), int(ranges.max()) + 1
        self._shapes = (classes, classes), self._by_range, self._by_range, (), ()
        self.ends = np.cumsum([np.prod(each, dtype=int) for each in self._shapes])

    def flat(self, expected: Expectation) -> Floats:
        cells, tally = expected.cells, expected.tally
        index = cells.scored, self.ranges[cells.scored, cells.bins]
        sides = (totals(side, index, self._by_range).ravel() for side in (expected.positives, expected.negatives))
        return np.hstack([tally.confusion.ravel(), *sides, tally.squared_error, tally.log_error]) / tally.total

    def split(self, vectors: Floats) -> Tally:
        parts = zip(np.split(vectors, self.ends[:-1], axis=-1), self._shapes, strict=True)
        return Tally(*(part.reshape(vectors.shape[:-1] + shape) for part, shape in parts))

    def value(self, metric: Metric, vectors: Floats) -> Floats:
        return metric(self.split(vectors * self._size))


def _mean_gradient(metric: Metric, shape: _Shape, start: Floats, end: Floats) -> Floats:
    gradient = np.zeros(len(start))
    moved = np.flatnonzero((start + end > 0)[: shape.ends[0] if metric.of_decisions else None])
    for node, weight in zip((_NODES + 1) / 2, _NODE_WEIGHTS / 2, strict=True):
        point = start + node * (end - start)
        value = shape.value(metric, point)
        for entries in np.array_split(moved, -(-len(moved) * len(point) // _MOST_ENTRIES)):
            vectors, steps = np.tile(point, (len(entries), 1)), np.maximum(point[entries] * _STEP, _LEAST_STEP)
            vectors[np.arange(len(entries)), entries] += steps
            gradient[entries] += weight * (shape.value(metric, vectors) - value) / steps
    return np.where(np.isfinite(gradient), gradient, 0)


def _ranges(sides: list[Expectation]) -> Ints:
    """[scored class, bin]. No range holds much of either side's positives or negatives."""
    scored_classes = sides[0].cells.scored_classes
    masses = np.stack(
        [
            totals(weights, (side.cells.scored, side.cells.bins), (scored_classes, BINS))
            for side in sides
            for weights in (side.positives, side.negatives)
        ]
    )
    shares = (masses / np.maximum(masses.sum(axis=-1, keepdims=True), TINY)).mean(axis=0)
    count = max(_MOST_RANGES // scored_classes, _LEAST_RANGES)
    return np.minimum(((shares.cumsum(axis=-1) - shares / 2) * count).astype(int), count - 1)


def _by_coarse_cell(gradient: Tally, ranges: Ints, blind: list[Expectation]) -> Floats:
    """Both sides give a coarse cell the same mean, so that rows alike have the same influence in both."""
    cells = Cells(blind[0].cells.classes, *map(np.concatenate, zip(*(_columns(side) for side in blind), strict=True)))
    chances = np.concatenate([side.positives / np.maximum(side.cells.weights, TINY) for side in blind])
    if_positive, if_negative = _if_each_label(gradient, ranges, cells, chances)
    by_outcome = chances * if_positive + (1 - chances) * if_negative, if_negative, if_positive
    places, count = places_of_cells(cells), places_for(cells.scored_classes)
    weights = np.maximum(np.bincount(places, cells.weights, count), TINY)
    return np.concatenate([np.bincount(places, cells.weights * each, count) / weights for each in by_outcome])


def _columns(side: Expectation) -> list[np.ndarray]:
    cells = replace(side.cells, weights=side.cells.weights / side.tally.total)
    return [column for name, column in vars(cells).items() if name != "classes"]


def _if_each_label(gradient: Tally, ranges: Ints, cells: Cells, chances: Floats) -> tuple[Floats, Floats]:
    index = cells.scored, ranges[cells.scored, cells.bins]
    if_positive, if_negative = gradient.positives[index], gradient.negatives[index]
    for slope, (yes, no) in zip((gradient.squared_error, gradient.log_error), row_errors(cells), strict=True):
        if_positive, if_negative = if_positive + slope * yes, if_negative + slope * no
    if cells.classes == 2:
        if_one, if_zero = gradient.confusion[1, cells.predicted], gradient.confusion[0, cells.predicted]
        return if_positive + if_one, if_negative + if_zero
    # A row has one cell of each class, and one positive among them, so these shifts move every row alike. They leave
    # little in the cells of the classes that were not predicted, whose variance can only be bounded.
    if_positive = if_positive + gradient.confusion[cells.scored, cells.predicted]
    others = cells.weights * ~cells.was_predicted
    by_class = np.bincount(cells.scored, others * if_negative) / np.maximum(np.bincount(cells.scored, others), TINY)
    if_positive, if_negative = if_positive - by_class[cells.scored], if_negative - by_class[cells.scored]
    return if_positive - (others * chances) @ if_positive / max(float(others @ chances), TINY), if_negative


def _scaled(tally: Tally, factor: float) -> Tally:
    sums = "confusion", "positives", "negatives", "squared_error", "log_error"
    return replace(tally, **{name: getattr(tally, name) * factor for name in sums})
