"""Whether P(label | score) has moved, from each period's residuals under the calibrator that its rows met.

A refit mends later periods and leaves these as they were, so it cannot hide the change.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

from core.bins import Floats, sigmoid
from core.cells import POSITIVE, UNLABELLED, Cells, totals

_TOLERATED_LOG_ODDS = 0.1  # with millions of labels, any drift at all would otherwise count
_LEAST_VARIANCE = 5.0  # periods are pooled until their residual is near enough to normal
_MOST_Z = 8.0  # one freak period is not a change of concept
_SLACK_Z, _THRESHOLD_Z = 0.5, 13.0
_PRIMING = 300  # zeros, so that the detector measures from "calibrated" and not from the first periods' mean
_RECENT = 12


def residuals(cells: Cells, logits: Floats) -> Floats:
    """[residual or its variance, test]. Each scored class is tested for more positives, and for surer scores."""
    cells = cells[cells.outcomes != UNLABELLED]
    at_cells = logits[cells.scored, cells.bins]
    chances = sigmoid(at_cells)
    errors, variances = cells.counts * ((cells.outcomes == POSITIVE) - chances), cells.counts * chances * (1 - chances)
    sums = [errors, errors * np.sign(at_cells), variances, variances]
    return np.array([totals(each, (cells.scored,), (cells.scored_classes,)) for each in sums]).reshape(2, -1)


def has_drifted(by_period: Sequence[Floats]) -> bool | None:
    """Whether a change was detected in the newest few of these periods."""
    if not by_period:
        return None
    tests = np.stack(by_period).transpose(2, 0, 1)
    return any(_detects_lately(list(_standardised(test))) for test in tests)


def _standardised(test: Floats) -> Iterator[float]:
    residual = variance = 0.0
    for more_residual, more_variance in test.tolist():
        residual, variance = residual + more_residual, variance + more_variance
        # A calibrator that is sure and wrong has a large residual long before it has any variance.
        if max(variance, abs(residual) / 2) >= _LEAST_VARIANCE:
            deviation = (max(variance, _LEAST_VARIANCE) + (_TOLERATED_LOG_ODDS * variance) ** 2) ** 0.5
            yield max(-_MOST_Z, min(_MOST_Z, residual / deviation))
            residual = variance = 0.0


def _detects_lately(values: list[float]) -> bool:
    detector, last = deepcopy(primed_detector()), None
    for index, value in enumerate(values):
        detector.update(value)
        if detector.drift_detected:
            detector, last = deepcopy(primed_detector()), index
    return last is not None and last >= len(values) - _RECENT


@cache
def primed_detector() -> Any:
    from river.drift import PageHinkley  # takes seconds

    detector = PageHinkley(min_instances=1, delta=_SLACK_Z, threshold=_THRESHOLD_Z, alpha=1)
    for _ in range(_PRIMING):
        detector.update(0.0)
    return detector
