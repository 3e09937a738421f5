"""What a window's labels show, and how far the calibrator was from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from core.belief import Belief
from core.bins import BINS, Floats, sigmoid
from core.cells import POSITIVE, UNLABELLED, Cells, totals
from core.estimation import realized_metrics
from core.expectation import expect
from core.held_out import decile_gap
from core.metrics import Metric, Tally

_RANGES = 5
_UNEVEN_Z = 5.0
_MOST_STOOD_FOR = 0.25  # the share of a window that the labels of one bin may stand in for


@dataclass(frozen=True)
class Realized:
    end_ms: int
    labelled_share: float
    metrics: dict[str, float]
    gaps: dict[str, float] = field(default_factory=dict)  # estimated with no labels, less realized
    calibration_error: float | None = None
    sample: Cells | None = field(default=None, compare=False)  # the labelled rows, weighted to stand for the window
    blind: Tally | None = field(default=None, compare=False)  # what was expected of them, for the gaps

    def lightened(self) -> "Realized":
        return replace(self, sample=None, blind=None)

    def to_json(self) -> dict[str, Any]:
        shown = {name: getattr(self, name) for name in ("labelled_share", "metrics", "gaps", "calibration_error")}
        return {name: value for name, value in shown.items() if value not in (None, {})}


def realize(
    cells: Cells, end_ms: int, metrics: Mapping[str, Metric], in_force: Belief | None, is_by_score: bool
) -> Realized:
    """`in_force` is the calibrator that the rows met when they came."""
    sample = cells[cells.outcomes != UNLABELLED]
    if sample.rows < cells.rows and (is_by_score or _depends_on_score(cells)):
        sample, measurable = _reweighted(cells)
        metrics = {name: metric for name, metric in metrics.items() if measurable is None or name in measurable}
    found = Realized(end_ms, cells.labelled_rows / cells.rows, realized_metrics(sample, metrics), sample=sample)
    if in_force is None or not found.metrics:
        return found
    blind = expect(replace(sample, outcomes=np.full_like(sample.outcomes, UNLABELLED)), in_force).tally
    gaps = {name: float(metrics[name](blind)) - value for name, value in found.metrics.items()}
    gaps = {name: gap for name, gap in gaps.items() if np.isfinite(gap)}
    return replace(found, gaps=gaps, blind=blind, calibration_error=_calibration_error(sample, in_force))


def _calibration_error(cells: Cells, belief: Belief) -> float:
    def of_class(part: Cells) -> float:
        chances = sigmoid(belief.logits[part.scored, part.bins])
        return decile_gap(chances, part.outcomes == POSITIVE, part.weights / part.weights.sum())

    return float(np.mean([of_class(cells[cells.scored == scored]) for scored in range(cells.scored_classes)]))


def _depends_on_score(cells: Cells) -> bool:
    """Whether some range of scores, on one side of the decision, has plainly more or fewer labels than the rest."""
    labelled = cells.counts * (cells.outcomes != UNLABELLED)
    share, shape = labelled.sum() / cells.counts.sum(), (cells.scored_classes, 2, _RANGES)
    by_bin = cells.histogram()
    ranges = ((by_bin.cumsum(axis=1) - by_bin / 2) / cells.rows * _RANGES).astype(int)[cells.scored, cells.bins]
    groups = cells.scored, cells.was_predicted, ranges
    rows, found = totals(cells.counts, groups, shape), totals(labelled, groups, shape)
    return bool((abs(found - rows * share) > 1 + _UNEVEN_Z * np.sqrt(rows * share * (1 - share))).any())


def _reweighted(cells: Cells) -> tuple[Cells, tuple[str, ...] | None]:
    """Each label also stands for the unlabelled rows nearest in score. With that, the metrics that can be measured.

    Where a wide stretch of scores has no labels, only what was flagged can be judged, if that is covered.
    """
    is_labelled, weights = cells.outcomes != UNLABELLED, cells.weights.copy()
    uncovered = set()
    for scored in range(cells.scored_classes):
        for side in False, True:
            part = (cells.scored == scored) & (cells.was_predicted == side)
            scales = _scales(cells.bins[part], cells.weights[part], is_labelled[part])
            if scales is None:
                uncovered.add(side)
            else:
                weights[part] *= scales
    measurable = None if not uncovered else () if True in uncovered else ("precision",)
    return replace(cells, weights=weights)[is_labelled], measurable


def _scales(bins: np.ndarray, weights: Floats, is_labelled: np.ndarray) -> Floats | None:
    labelled = np.bincount(bins, weights * is_labelled, BINS)
    anchors = np.flatnonzero(labelled)
    if not len(anchors):
        return None if weights.any() else weights
    nearest = np.searchsorted((anchors[:-1] + anchors[1:]) / 2, bins)
    elsewhere = np.bincount(nearest, weights * (anchors[nearest] != bins))
    if elsewhere.max() > _MOST_STOOD_FOR * weights.sum():
        return None
    return (np.bincount(nearest, weights) / labelled[anchors])[nearest]
