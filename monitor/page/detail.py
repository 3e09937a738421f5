"""What the page shows of one model version in one window."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from core.bins import BIN_LOGITS, Floats, logit, sigmoid
from core.causes.asking import explained
from core.cells import Cells
from core.charts import ScoreAxis, reliability_of_histograms, reliability_of_labels, spaced
from core.checks.reading import Reading
from core.curves import curves
from core.evaluation import Basis, Evaluation
from core.expectation import Expectation
from core.labels.realized import Realized
from core.learning.reference import Reference
from core.times import iso_time
from monitor.page.numbers import columns, listed

_CURVE_POINTS = 300
_LEAST_CURVE_POINTS = 40  # for each of many classes


def detail(
    evaluation: Evaluation,
    segments: Iterable[Evaluation],
    readings: Iterable[Reading],
    realized: Realized | None = None,
) -> dict[str, Any]:
    """`realized` is of a later window than the evaluation knew of."""
    realized, readings = realized or evaluation.latest_realized, list(readings)
    evaluation = evaluation if evaluation.explanation else explained(evaluation, readings)
    return {
        "evaluation": evaluation.to_json(),
        "explanation": evaluation.explanation and evaluation.explanation.to_json(),
        "checks": [reading.to_json() for reading in readings],
        "segments": [_segment(each) for each in segments],
        "realized": realized and {"end": iso_time(realized.end_ms), **realized.to_json()},
        "classes": _classes(evaluation, realized.sample if realized else None),
    }


def _segment(evaluation: Evaluation) -> dict[str, Any]:
    whole = evaluation.to_json()
    shown = {
        name: whole[name] for name in ("predictions", "status", "reason", "estimated", "corrected") if name in whole
    }
    return {"segment": evaluation.series.segment, "value": evaluation.series.value} | shown


def _classes(evaluation: Evaluation, sample: Cells | None) -> list[dict[str, Any]]:
    """The charts of each scored class against the rest."""
    if (basis := evaluation.basis) is None:
        return []
    expected, names = basis.expectation(), list(evaluation.findings.confusion)[-basis.layout.scored_classes :]
    histograms, reference = expected.cells.histogram(), evaluation.reference
    return [
        {"name": name, **_curves(expected, index), **_scores(basis, reference, index, histograms[index], sample)}
        | ({"threshold": basis.layout.threshold} if len(names) == 1 else {})
        for index, name in enumerate(names)
    ]


def _curves(expected: Expectation, index: int) -> dict[str, Any]:
    points = max(_CURVE_POINTS // expected.cells.scored_classes, _LEAST_CURVE_POINTS)
    found = curves(expected, index) if expected.cells.rows > 1 else None
    return {"curves": found and columns(vars(spaced(found, points)))}


def _scores(
    basis: Basis, reference: Reference | None, index: int, histogram: Floats, sample: Cells | None
) -> dict[str, Any]:
    sides = (reference.positives[index], reference.negatives[index]) if reference else None
    histograms = {"window": histogram} | ({"reference": sides[0] + sides[1]} if sides else {})
    axis = ScoreAxis.showing(*histograms.values())
    assumed = sigmoid(np.interp(logit(axis.edges), BIN_LOGITS, basis.belief.logits[index]))
    return {
        "axis": {"edges": listed(axis.edges), "log_odds": axis.is_log_odds},
        "distribution": columns({name: axis.shares(each) for name, each in histograms.items()}),
        "reliability": {
            "assumed": listed(assumed),
            "labels": sample and columns(reliability_of_labels(axis, sample, index)._asdict()),
            "reference": sides and columns(reliability_of_histograms(axis, *sides)._asdict()),
        },
    }
