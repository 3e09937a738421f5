"""A reference set, summarised so that it can be stored beside its calibrator and the file be left behind."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from core.bins import TINY, Floats, Ints, bin_of
from core.causes.baseline import Baseline
from core.cells import Cells, Layout
from core.counts import Counts
from core.durations import DAY_MS
from core.learning.counts import LabelledCounts
from core.learning.shapes import GROUPS
from core.rows import Rows

MOST_BLOCKS = 32
LEAST_BLOCK_ROWS = 50
BANDS = GROUPS
# Rows with no times are taken to be in time order, to span a month, and to be far older than any stream.
UNTIMED_START_MS = -(10**12)
UNTIMED_SPAN_MS = 30 * DAY_MS
_NOT_ARRAYS = "counts", "has_decisions", "baseline"


@dataclass(frozen=True, eq=False)
class Reference:
    """Counts by bin over all time, for fitting, and by block of time and band of bins, for measuring drift."""

    positives: Floats  # [scored class, bin]
    negatives: Floats
    spans_ms: Floats  # [block, start or end]
    band_positives: Floats  # [scored class, block, band]
    band_negatives: Floats
    counts: Counts  # weighted, as `Layout` numbers them
    has_decisions: bool  # the rows logged theirs, so no threshold applies
    baseline: Baseline

    @classmethod
    def from_rows(cls, rows: Rows, baseline: Baseline | None = None) -> "Reference":
        """Summarise one or more rows, every one with a known label."""
        assert rows.labels is not None
        spans = _block_span_of_each(_times_of(rows), _blocks_for(rows))
        counts = LabelledCounts.from_periods(rows.scores, rows.labels, *spans, rows.weights)
        positives, negatives = counts.histograms()
        starts, first, block = np.unique(counts.starts_ms, return_index=True, return_inverse=True)
        shape = (counts.scored_classes, len(starts), BANDS)
        band = _bands(positives, negatives)[counts.classes, counts.bins]
        cells = np.ravel_multi_index((counts.classes, block, band), shape)
        sums = (np.bincount(cells, column, np.prod(shape)) for column in (counts.positives, counts.negatives))
        band_positives, band_negatives = (column.reshape(shape).astype(float) for column in sums)
        spans_ms = np.c_[starts, counts.ends_ms[first]].astype(float)
        return cls(
            positives, negatives, spans_ms, band_positives, band_negatives, *_counted(rows), baseline or Baseline()
        )

    @property
    def rows(self) -> int:
        return int(self.counts.values[0].sum()) // len(self.positives)

    def cells(self, layout: Layout) -> Cells:
        """As a model with this threshold would have counted the rows. A bin that holds the threshold is positive."""
        cells = replace(layout, weighted=True).cells(self.counts)
        if self.has_decisions or layout.classes > 2:
            return cells
        return replace(cells, predicted=(cells.bins >= bin_of(np.array(layout.threshold))).astype(np.int64))

    def band_means(self, scored: int, values: Floats) -> Floats:
        """Average values by bin over one scored class's rows in each band."""
        bands, rows = _bands(self.positives, self.negatives)[scored], self.positives[scored] + self.negatives[scored]
        return np.bincount(bands, rows * values, BANDS) / np.maximum(np.bincount(bands, rows, BANDS), TINY)

    def to_json(self) -> dict[str, Any]:
        arrays = {name: _as_lists(column) for name, column in vars(self).items() if name not in _NOT_ARRAYS}
        return arrays | {
            "counts": b64encode(self.counts.pack()).decode(),
            "has_decisions": self.has_decisions,
            "baseline": self.baseline.to_json(),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Reference":
        arrays = {name: np.array(column, float) for name, column in data.items() if name not in _NOT_ARRAYS}
        counts = Counts.unpack(b64decode(data["counts"]), measures=3)
        return cls(
            **arrays, counts=counts, has_decisions=data["has_decisions"], baseline=Baseline.from_json(data["baseline"])
        )


def _counted(rows: Rows) -> tuple[Counts, bool]:
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    counts = Layout(max(rows.scores.shape[1], 2), weighted=True).count(replace(rows, weights=weights))
    return counts, rows.predicted is not None


def _as_lists(column: Floats) -> list[Any]:
    """Whole numbers, which most counts are, are written with no decimal point."""
    values = column.astype(object)
    whole = column == np.rint(column)
    values[whole] = column[whole].astype(np.int64).tolist()
    return values.tolist()


def _bands(positives: Floats, negatives: Floats) -> Ints:
    """The band of each [scored class, bin]. Both labels get an equal say, so that a rare one is not lumped together."""
    sides = np.stack([positives, negatives])
    shares = (sides / np.maximum(sides.sum(axis=2, keepdims=True), TINY)).mean(axis=0)
    return np.clip(((shares.cumsum(axis=1) - shares / 2) * BANDS).astype(np.int64), 0, BANDS - 1)


def _times_of(rows: Rows) -> Ints:
    if rows.times_ms is not None and np.ptp(rows.times_ms) > 0:
        return rows.times_ms.astype(np.int64)
    return UNTIMED_START_MS + np.arange(len(rows)) * UNTIMED_SPAN_MS // len(rows)


def _blocks_for(rows: Rows) -> int:
    """A file that is grouped by label says nothing about time: its blocks would look like violent drift."""
    assert rows.labels is not None
    in_order = rows.labels[np.argsort(_times_of(rows), kind="stable")]
    if np.count_nonzero(np.diff(in_order)) < len(np.unique(in_order)):
        return 1
    return int(np.clip(len(rows) // LEAST_BLOCK_ROWS, 1, MOST_BLOCKS))


def _block_span_of_each(times: Ints, blocks: int) -> tuple[Ints, Ints]:
    """Cut time into blocks of about equal rows, and give each row the start and end of its block."""
    starts = np.unique(np.sort(times)[np.arange(blocks) * len(times) // blocks])
    last_length = (starts[-1] - starts[0]) // max(len(starts) - 1, 1)
    # Coarse stamps, such as dates, can put all of the last block at one instant.
    end = times.max() + 1 if times.max() > starts[-1] else starts[-1] + max(last_length, 1)
    block = np.searchsorted(starts, times, side="right") - 1
    return starts[block], np.r_[starts[1:], end][block]
