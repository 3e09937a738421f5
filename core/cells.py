"""How rows become counts.

A cell is (series, scored class, bin, predicted class, outcome). A row falls in one cell for each scored class, and
moves to another outcome when its label is known.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from core.bins import BINS, Floats, Ints, Mask, bin_of
from core.calibrator import is_scored, scored_classes
from core.counts import Counts
from core.rows import UNKNOWN, Rows

UNLABELLED, NEGATIVE, POSITIVE = range(3)
OUTCOMES = 3


@dataclass(frozen=True, eq=False)
class Cells:
    """The occupied cells of one series, in order of scored class and then of bin."""

    classes: int
    scored: Ints
    bins: Ints
    predicted: Ints
    outcomes: Ints
    counts: Floats
    weights: Floats
    squares: Floats  # of the weights

    @property
    def scored_classes(self) -> int:
        return scored_classes(self.classes)

    @property
    def rows(self) -> int:
        return int(self.counts[self.scored == 0].sum())

    @property
    def labelled_rows(self) -> int:
        return int(self.counts[(self.scored == 0) & (self.outcomes != UNLABELLED)].sum())

    @property
    def was_predicted(self) -> Mask:
        """Whether the cell's scored class is the one that the model chose."""
        return self.predicted == (1 if self.classes == 2 else self.scored)

    def histogram(self) -> Floats:
        """Rows by [scored class, bin]."""
        return totals(self.counts, (self.scored, self.bins), (self.scored_classes, BINS))

    def __getitem__(self, index: Ints | np.ndarray) -> "Cells":
        return Cells(self.classes, *(column[index] for name, column in vars(self).items() if name != "classes"))


@dataclass(frozen=True)
class Layout:
    """Numbers a model's cells, so that each series has one run of keys."""

    classes: int
    threshold: float = 0.5
    weighted: bool = False

    @property
    def scored_classes(self) -> int:
        return scored_classes(self.classes)

    @property
    def measures(self) -> int:
        return 3 if self.weighted else 1

    @property
    def series_size(self) -> int:
        return self.scored_classes * BINS * self.classes * OUTCOMES

    def decisions(self, rows: Rows) -> Ints:
        """From the exact scores, so that no count depends on where a bin's edge fell."""
        decided = (rows.scores[:, 0] >= self.threshold).astype(int) if self.classes == 2 else rows.scores.argmax(axis=1)
        return decided if rows.predicted is None else np.where(rows.predicted == UNKNOWN, decided, rows.predicted)

    def keys(self, series: Ints | int, bins: Ints, predicted: Ints, labels: Ints | None = None) -> Ints:
        """[row, scored class], like `bins`."""
        scored = np.arange(self.scored_classes)
        keys = (bins + scored * BINS) * (self.classes * OUTCOMES)
        keys += (np.asarray(series, np.int64) * self.series_size + predicted.astype(np.int64) * OUTCOMES)[:, None]
        if labels is not None:
            is_scored_class = is_scored(labels, self.scored_classes)
            keys += np.where(labels[:, None] == UNKNOWN, UNLABELLED, NEGATIVE + is_scored_class)
        return keys

    def values(self, weights: Floats | None) -> Floats | None:
        """What each of the rows' keys adds, in the order of `keys(...).ravel()`."""
        if weights is None:
            return None
        spread = np.repeat(weights, self.scored_classes)
        return np.stack([np.ones(len(spread)), spread, spread**2])

    def count(self, rows: Rows) -> Counts:
        """The rows as series 0, with any labels that they carry."""
        keys = self.keys(0, bin_of(rows.scores), self.decisions(rows), rows.labels)
        return Counts.of(keys.ravel(), self.values(rows.weights))

    def of_series(self, counts: Counts, series: int) -> Counts:
        """One series' counts, as series 0."""
        part = counts.between(series * self.series_size, (series + 1) * self.series_size)
        return Counts(part.keys - series * self.series_size, part.values.copy())  # a view would keep all alive

    def labelled(self, counts: Counts) -> Counts:
        return counts.where(self.has_label(counts.keys))

    def has_label(self, keys: Ints) -> Mask:
        return keys % OUTCOMES != UNLABELLED

    def rows_and_labels(self, counts: Counts) -> Floats:
        """One series' rows, and then its labels of each class. The counts may be a change, and negative."""
        index = counts.keys // (self.series_size // self.scored_classes), counts.keys % OUTCOMES
        table = totals(counts.values[0], index, (self.scored_classes, OUTCOMES))
        return np.append(table[0].sum(), table[0, NEGATIVE:] if self.classes == 2 else table[:, POSITIVE])

    def unlabelled(self, counts: Counts) -> Counts:
        """The same rows, with their labels forgotten."""
        return Counts.of(counts.keys - counts.keys % OUTCOMES, counts.values)

    def with_missing_as_negative(self, counts: Counts) -> Counts:
        return Counts.of(counts.keys + NEGATIVE * (counts.keys % OUTCOMES == UNLABELLED), counts.values)

    def cells(self, counts: Counts, series: int = 0) -> Cells:
        return self.cells_at(self.of_series(counts, series).occupied())

    def cells_at(self, counts: Counts) -> Cells:
        """One for each key, whatever its series and its count."""
        shape = self.scored_classes, BINS, self.classes, OUTCOMES
        scored, bins, predicted, outcomes = np.unravel_index(counts.keys % self.series_size, shape)
        rows, weights, squares = counts.values if self.weighted else [counts.values[0]] * 3
        return Cells(self.classes, scored, bins, predicted, outcomes, rows, weights, squares)


def coarsened(bins: Ints) -> Ints:
    """Four bins as one, for segments, which are many. Runs lean low and high by turns, so the errors cancel."""
    return (bins & ~3) + 1 + ((bins >> 2) & 1)


def totals(values: Floats, index: tuple[Ints | Mask, ...], shape: tuple[int, ...]) -> Floats:
    """Sum the values into an array of this shape, each at its index."""
    return np.bincount(np.ravel_multi_index(index, shape), values, prod(shape)).astype(float, copy=False).reshape(shape)
