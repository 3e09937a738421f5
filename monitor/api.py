"""`estimate`: one window's evaluation, from arrays."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from core.belief import Belief
from core.bins import Floats, Ints
from core.calibrator import scored_classes
from core.cells import Cells, Layout
from core.errors import InputError
from core.evaluation import Findings, find
from core.expectation import expect
from core.labels.realized import realize
from core.learning import DriftModel, LabelledCounts, Reference
from core.questions import Questions, questions_for
from core.rows import SUM_TOLERANCE, Rows
from monitor.arrays import (
    as_columns,
    distinct_labels,
    probabilities_of,
    require_class_order,
    scored_columns,
    weights_of,
)
from monitor.custom.direct import Given, guarded, measures_of
from monitor.custom.measuring import Measure, with_estimates, with_realized
from monitor.spline_calibrator import SplineCalibrator


@dataclass(frozen=True, eq=False, kw_only=True)
class Performance(Findings):
    """`estimated`, `confusion`, `best_thresholds`, `curves` and `absent`, and with labels `realized`."""

    predictions: int
    realized: dict[str, float]

    def __repr__(self) -> str:
        lines = [f"Performance of {self.predictions:,} predictions (95% interval)"]
        for name, (value, lower, upper) in self.estimated.items():
            realized = f", realized {self.realized[name]:.4f}" if name in self.realized else ""
            lines.append(f"  {name:18}{value:12.4f}  ({lower:.4f} to {upper:.4f}){realized}")
        return "\n".join([*lines, *(f"  {name:18}absent: {reason}" for name, reason in self.absent.items())])


def estimate(
    scores: ArrayLike,
    *,
    reference_scores: ArrayLike | None = None,
    reference_labels: ArrayLike | None = None,
    calibrator: SplineCalibrator | None = None,
    assume_calibrated: bool = False,
    threshold: float = 0.5,
    weights: ArrayLike | None = None,
    predicted: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    positive: Hashable | None = None,
    classes: Sequence[Hashable] | None = None,
    value_matrix: Sequence[Sequence[float]] | None = None,
    best_threshold_for: str | Sequence[str] = (),
    metrics: Mapping[str, Given] | None = None,
) -> Performance:
    """Estimate how well these scores do, without their labels. docs/python.md explains each argument.

    >>> round(estimate([0.9, 0.8, 0.3, 0.1], assume_calibrated=True).estimated["accuracy"].value, 3)
    0.825
    """
    has_reference = reference_scores is not None or reference_labels is not None
    if has_reference + (calibrator is not None) + assume_calibrated != 1:
        raise InputError("give one of: reference_scores with reference_labels, a calibrator, or assume_calibrated=True")
    if not 0 <= threshold <= 1:
        raise InputError(f"threshold must be from 0 to 1, not {threshold}")
    if calibrator is not None and (positive is not None or classes is not None):
        raise InputError("a calibrator has its own classes: give `positive` or `classes` to SplineCalibrator instead")
    if has_reference:
        if reference_scores is None or reference_labels is None:
            raise InputError("give both reference_scores and reference_labels")
        calibrator = SplineCalibrator(positive=positive, classes=classes).fit(reference_scores, reference_labels)
    columns = as_columns(probabilities_of(scores))
    known, belief = _classes_and_belief(calibrator, columns.shape[1], classes, positive)
    require_class_order(scores, known)
    if len(known) > 2 and threshold != Layout.threshold:
        raise InputError("threshold is for a binary model; a multiclass one predicts its likeliest class")
    rows = Rows(
        _scored(columns, len(known)),
        weights=None if weights is None else weights_of(weights, len(columns), "weights"),
        predicted=None if predicted is None else _indexes(predicted, known, len(columns)),
    )
    best_for = [best_threshold_for] if isinstance(best_threshold_for, str) else best_threshold_for
    custom = measures_of(metrics or {})
    questions = questions_for(tuple(map(str, known)), value_matrix, best_for, {m.name: m.metric for m in custom})
    layout, realized = Layout(len(known), threshold, weighted=weights is not None), {}
    if labels is not None:
        labelled = layout.count(replace(rows, labels=_indexes(labels, known, len(rows))))
        realized = _realized(layout.cells(labelled), questions, custom)
    cells, reference = layout.cells(layout.count(rows)), None
    if calibrator is not None and reference_scores is not None and reference_labels is not None:
        reference = _summary(reference_scores, reference_labels, known)
    belief = _allowing_for_drift(belief, reference, cells)
    findings = find(cells, belief, replace(questions, with_curves=True))
    if not findings.estimated:
        raise InputError("every weight is 0")
    outcomes = {m.name: guarded(m.estimated, expect(cells, belief), belief, m.name in best_for) for m in custom}
    return Performance(**vars(with_estimates(findings, outcomes)), predictions=len(rows), realized=realized)


def _realized(cells: Cells, questions: Questions, custom: Sequence[Measure]) -> dict[str, float]:
    found = realize(cells, 0, questions.metrics, in_force=None, is_by_score=False)
    return with_realized(found, {each.name: guarded(each.realized, found) for each in custom}).metrics


def _classes_and_belief(
    calibrator: SplineCalibrator | None, columns: int, classes: Sequence[Hashable] | None, positive: Hashable | None
) -> tuple[list[Hashable], Belief]:
    if calibrator is not None:
        if not hasattr(calibrator, "calibrator_"):
            raise InputError("calibrator must be a fitted SplineCalibrator")
        return calibrator.classes_.tolist(), calibrator.calibrator_.belief
    known = list(range(max(columns, 2)) if classes is None else classes)
    if len(set(known)) < max(len(known), 2):
        raise InputError(f"classes must be two or more distinct labels, not {known}")
    if positive is not None and known[1:] != [positive]:
        raise InputError("with assume_calibrated, name a binary model's labels as classes=[negative, positive]")
    return known, Belief.at_face_value(scored_classes(len(known)))


def _scored(columns: Floats, classes: int) -> Floats:
    if not len(columns):
        raise InputError("there are no scores")
    if columns.shape[1] > 2 and (abs(columns.sum(axis=1) - 1) > SUM_TOLERANCE).any():
        raise InputError("the classes' scores must sum to 1 in every row")
    return scored_columns(columns, classes)


def _indexes(labels: ArrayLike, classes: list[Hashable], rows: int) -> Ints:
    found, codes = distinct_labels(labels, rows)
    if strays := [label for label in found if label not in classes]:
        raise InputError(f"label {strays[0]!r} is not among the classes {classes}; `classes` names the columns")
    return np.array([classes.index(label) for label in found])[codes]


def _summary(scores: ArrayLike, labels: ArrayLike, classes: list[Hashable]) -> Reference:
    columns = _scored(as_columns(probabilities_of(scores)), len(classes))
    return Reference.from_rows(Rows(columns, labels=_indexes(labels, classes, len(columns))))


def _allowing_for_drift(base: Belief, reference: Reference | None, cells: Cells) -> Belief:
    """Arrays have no times. The reference is taken to be in time order, and the scores to come later at its pace."""
    no_labels, span_ms = LabelledCounts.empty(cells.scored_classes), 1
    if reference is not None:
        span_ms += int(np.ptp(reference.spans_ms) * cells.rows / (reference.positives + reference.negatives)[0].sum())
    return DriftModel.fit(base, reference, no_labels).belief(no_labels, 0, span_ms, cells.histogram())
