"""A calibrator, corrected for where it has drifted to and widened by how far it may have drifted since."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.belief import Belief
from core.bins import MAX_LOGIT, Floats, Ints, sigmoid
from core.learning.blocks import Blocks, Evidence, label_columns, reference_columns, score_moves
from core.learning.counts import LabelledCounts
from core.learning.forecast import Forecaster
from core.learning.process import time_scales
from core.learning.reference import Reference
from core.learning.shapes import SHAPES, Shapes
from core.learning.variances import are_scores_moving, block_evidence, drift_variances

MOST_BLOCKS = 64
UNSETTLED_BLOCKS = 6  # the newest are read again for every belief, as their labels may still be arriving
MOST_FRESH_BLOCKS = 10
FREE_LEVELS = np.array([1.0, 1.0, 0.01, 0.01])  # variances that leave each shape's level to the labels
CONTRADICTION = 13.3  # chi-squared with a degree of freedom for each shape, at 1%


@dataclass(frozen=True, eq=False)
class _ClassModel:
    logits: Floats  # the calibrator's, by bin
    factors: Floats
    shapes: Shapes
    doubt_in_shapes: Floats  # [shape, factor]: the part of the calibrator's doubt that the forecaster takes over
    forecaster: Forecaster

    @cached_property
    def _by_bin(self) -> tuple[Floats, Ints, Floats, Floats]:
        design = self.shapes.at(self.logits)
        other_doubt = _tempered(self.factors) - design @ self.doubt_in_shapes
        return sigmoid(self.logits), self.shapes.group_of(self.logits), design, other_doubt

    def believe(
        self, fresh: LabelledCounts, edges: Ints, scored: int, span_ms: Floats, rows: Floats | None
    ) -> tuple[Floats, Floats]:
        chances, groups, design, other_doubt = self._by_bin
        blocks = Blocks(self.shapes, *label_columns(fresh, edges, scored, chances, groups))
        move = np.zeros(()) if rows is None else score_moves(self.shapes, rows, chances)[0]
        mean, covariance = self.forecaster.forecast(blocks, span_ms, move)
        sizes, directions = np.linalg.eigh(covariance)
        root = directions * np.sqrt(sizes.clip(0)) @ directions.T
        return np.clip(self.logits + design @ mean, -MAX_LOGIT, MAX_LOGIT), np.hstack([design @ root, other_doubt])


@dataclass(frozen=True, eq=False)
class DriftModel:
    """What the reference and the labels say about one calibrator. `fit` is the slow step, and `belief` the fast one."""

    base: Belief
    fresh_from_ms: int  # labels of earlier periods are already summarised in `classes`
    classes: tuple[_ClassModel, ...]  # empty where there was nothing to learn from

    @classmethod
    def fit(cls, base: Belief, reference: Reference | None, counts: LabelledCounts) -> "DriftModel":
        """`base` is a calibrator's belief, or `Belief.at_face_value`."""
        if reference is None and not len(counts):
            return cls(base, 0, ())
        rows = np.add(*counts.histograms()) + (0 if reference is None else reference.positives + reference.negatives)
        shapes = [Shapes.around(*pair) for pair in zip(base.logits, rows, strict=True)]
        edges = counts.block_edges(MOST_BLOCKS)
        blocks = [_all_blocks(reference, counts, edges, c, base.logits[c], shapes[c]) for c in range(len(shapes))]
        evidence = [block_evidence(of_class) for of_class in blocks]
        scales = time_scales(blocks[0].spans_ms)
        variances = drift_variances(evidence, scales, are_scores_moving(blocks))
        unsettled = min(len(edges) - 1, UNSETTLED_BLOCKS)
        classes = []
        for c, (of_class, _) in enumerate(evidence):
            doubt = _doubt_in_shapes(base.logits[c], base.factors[c], shapes[c], rows[c])
            own_levels = (doubt**2).sum(axis=1)
            is_free = reference is not None or _contradicts(of_class, own_levels)
            levels = np.maximum(FREE_LEVELS, own_levels) if is_free else own_levels
            forecaster = Forecaster(of_class[: len(of_class) - unsettled], scales, variances[c], levels)
            classes.append(_ClassModel(base.logits[c], base.factors[c], shapes[c], doubt, forecaster))
        fresh_from = counts.starts_ms[edges[-1 - unsettled]] if unsettled else np.iinfo(np.int64).min
        return cls(base, int(fresh_from), tuple(classes))._warmed()

    def _warmed(self) -> "DriftModel":
        """The first belief solves the settled evidence, which is the slow step's work."""
        self.belief(LabelledCounts.empty(len(self.base.logits)), 0, 1)
        return self

    def belief(self, counts: LabelledCounts, start_ms: int, end_ms: int, histogram: Floats | None = None) -> Belief:
        """For the window [start, end), whose rows by [scored class, bin] are `histogram`, given the labels so far."""
        if not self.classes:
            return self._unlearned
        fresh = counts.since(self.fresh_from_ms)
        edges, span = fresh.block_edges(MOST_FRESH_BLOCKS), np.array([start_ms, end_ms], float)
        beliefs = [
            model.believe(fresh, edges, scored, span, None if histogram is None else histogram[scored])
            for scored, model in enumerate(self.classes)
        ]
        return Belief(*(np.stack(part) for part in zip(*beliefs, strict=True)))

    @cached_property
    def _unlearned(self) -> Belief:
        return Belief(self.base.logits, _tempered(self.base.factors))


def _all_blocks(
    reference: Reference | None, counts: LabelledCounts, edges: Ints, scored: int, logits: Floats, shapes: Shapes
) -> Blocks:
    chances = sigmoid(logits)
    parts = [] if reference is None else [reference_columns(reference, scored, chances)]
    parts.append(label_columns(counts, edges, scored, chances, shapes.group_of(logits)))
    return Blocks(shapes, *(np.concatenate(column) for column in zip(*parts, strict=True)))


def _doubt_in_shapes(logits: Floats, factors: Floats, shapes: Shapes, rows: Floats) -> Floats:
    """The calibrator's factors, regressed on the shapes where labels are informative."""
    design, chances = shapes.at(logits), sigmoid(logits)
    weighted = design.T * (rows * chances * (1 - chances))
    return np.linalg.solve(weighted @ design + np.diag(1 / FREE_LEVELS), weighted @ _tempered(factors))


def _tempered(factors: Floats) -> Floats:
    """Where one label never occurred, log-odds are unbounded on one side only, and a wide normal overstates the other.

    The bound that such counts put on that side grows as the logarithm of the normal's deviation.
    """
    deviations = np.linalg.norm(factors, axis=-1, keepdims=True) + 1e-12
    return factors * (np.arcsinh(deviations) / deviations)


def _contradicts(evidence: Evidence, level_variances: Floats) -> bool:
    """Whether the labels, taken together, are further from the calibrator than its own doubt allows."""
    information, pull = evidence.information.sum(axis=0), evidence.pull.sum(axis=0)
    spread = information + information * level_variances @ information + np.eye(SHAPES)
    return bool(pull @ np.linalg.solve(spread, pull) > CONTRADICTION)
