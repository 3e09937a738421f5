"""Usable labels, counted by period, scored class and bin: all that learning needs to know of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.bins import BINS, Floats, Ints, Mask, bin_of
from core.calibrator import is_scored


@dataclass(frozen=True, eq=False)
class LabelledCounts:
    """A sparse table in order of `starts_ms`. Periods do not overlap; a cell may be listed more than once."""

    scored_classes: int
    starts_ms: Ints  # the period in which the predictions were made
    ends_ms: Ints
    classes: Ints  # the scored class, which is 0 for a binary model
    bins: Ints
    positives: Floats
    negatives: Floats

    @classmethod
    def empty(cls, scored_classes: int) -> "LabelledCounts":
        no_ints, no_floats = np.zeros(0, np.int64), np.zeros(0)
        return cls(scored_classes, no_ints, no_ints, no_ints, no_ints, no_floats, no_floats)

    @classmethod
    def from_labels(
        cls, scores: Floats, labels: Ints, times_ms: Ints, period_ms: int, weights: Floats | None = None
    ) -> "LabelledCounts":
        """Count rows as `Rows` holds them, every one with a known label."""
        starts = times_ms.astype(np.int64) // period_ms * period_ms
        return cls.from_periods(scores, labels, starts, starts + period_ms, weights)

    @classmethod
    def from_periods(
        cls, scores: Floats, labels: Ints, starts_ms: Ints, ends_ms: Ints, weights: Floats | None = None
    ) -> "LabelledCounts":
        """Count rows that each state their own period."""
        rows, scored = scores.shape
        is_class = is_scored(labels, scored)
        worth = (np.ones(rows) if weights is None else _as_effective_rows(weights))[:, None]
        return _tally(
            scored,
            np.repeat(starts_ms, scored),
            np.repeat(ends_ms, scored),
            np.tile(np.arange(scored), rows) * BINS + bin_of(scores).ravel(),
            (worth * is_class).ravel(),
            (worth * ~is_class).ravel(),
        )

    @classmethod
    def joined(cls, parts: Sequence["LabelledCounts"]) -> "LabelledCounts":
        """The labels of one or more tables together."""
        columns = [np.concatenate(column) for column in zip(*(part._columns() for part in parts), strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(parts[0].scored_classes, *(column[order] for column in columns))

    def __len__(self) -> int:
        return len(self.bins)

    def __getitem__(self, index: Ints | Mask | slice) -> "LabelledCounts":
        return LabelledCounts(self.scored_classes, *(column[index] for column in self._columns()))

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.starts_ms, self.ends_ms, self.classes, self.bins, self.positives, self.negatives

    def since(self, time_ms: int) -> "LabelledCounts":
        return self[int(np.searchsorted(self.starts_ms, time_ms)) :]

    def before(self, time_ms: int) -> "LabelledCounts":
        return self[: int(np.searchsorted(self.starts_ms, time_ms))]

    def histograms(self, worth: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """Positives and negatives by [scored class, bin], with each entry of the table multiplied by `worth`."""
        cells, size = self._cells(), self.scored_classes * BINS
        positives, negatives = (np.bincount(cells, column * worth, size) for column in (self.positives, self.negatives))
        return positives.reshape(-1, BINS).astype(float), negatives.reshape(-1, BINS).astype(float)

    def _cells(self) -> Ints:
        return self.classes.astype(np.int64) * BINS + self.bins

    def block_edges(self, most_blocks: int) -> Ints:
        """Where to cut the table into blocks of whole periods: the newest stand alone, and older ones share more."""
        if not len(self):
            return np.zeros(1, np.int64)
        edges = np.r_[0, np.flatnonzero(self.starts_ms[1:] != self.starts_ms[:-1]) + 1, len(self)]
        if len(edges) - 1 <= most_blocks:
            return edges
        # Age counts the time that periods cover, so gaps cost no blocks and merged periods keep their place.
        lengths = np.diff(self.spans_ms(edges))[::-1, 0]
        ages = np.r_[0, np.cumsum(lengths)] / lengths.min()
        return edges[::-1][np.unique(np.searchsorted(ages, _growing_steps(ages[-1], most_blocks)))][::-1]

    def spans_ms(self, edges: Ints) -> Ints:
        """[block, start or end] for the blocks between these edges."""
        return np.column_stack([self.starts_ms[edges[:-1]], self.ends_ms[edges[1:] - 1]])


def _as_effective_rows(weights: Floats) -> Floats:
    """Rescale weights to sum to Kish's effective sample size, so that their unit adds no evidence."""
    squares = weights @ weights
    return weights * (weights.sum() / squares) if squares else weights


def _tally(scored: int, starts: Ints, ends: Ints, cells: Ints, positives: Floats, negatives: Floats) -> LabelledCounts:
    """Sum the entries that share a period and a cell, and drop those that hold nothing."""
    period_starts, first, period = np.unique(starts, return_index=True, return_inverse=True)
    keys, entry = np.unique(period * (scored * BINS) + cells, return_inverse=True)
    period, cells = np.divmod(keys, scored * BINS)
    positives, negatives = (np.bincount(entry, column).astype(float) for column in (positives, negatives))
    table = LabelledCounts(
        scored, period_starts[period], ends[first][period], cells // BINS, cells % BINS, positives, negatives
    )
    return table[positives + negatives > 0]


def _growing_steps(total: float, steps: int) -> Floats:
    """From 0 to `total` in steps, which begin at 1 and grow geometrically."""
    low, high = 1.0, total ** (1 / (steps - 1))
    for _ in range(30):
        ratio = (low + high) / 2
        low, high = (ratio, high) if (ratio**steps - 1) / (ratio - 1) < total else (low, ratio)
    return np.r_[0, np.floor(np.cumsum(low ** np.arange(steps - 1))).clip(max=total), total]
