"""What would happen at every other threshold: the ROC and precision-recall curves, and the best threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.bins import BIN_LOWER_EDGES, Floats
from core.expectation import Expectation
from core.metrics import Metric, Tally


@dataclass(frozen=True, eq=False)
class Curves:
    """One class against the rest, as the threshold falls. A score equal to the threshold is positive."""

    thresholds: Floats
    false_positive_rate: Floats
    recall: Floats
    precision: Floats


class BestThreshold(NamedTuple):
    threshold: float
    value: float


def curves(expected: Expectation, scored_class: int = 0) -> Curves | None:
    """None where the rows are all of one class."""
    thresholds, hits, false_alarms = _cuts(expected, scored_class)
    if not (len(hits) and hits[-1] > 0 and false_alarms[-1] > 0):
        return None
    return Curves(thresholds, false_alarms / false_alarms[-1], hits / hits[-1], hits / (hits + false_alarms))


def best_threshold(expected: Expectation, metric: Metric) -> BestThreshold | None:
    """For a binary model, the highest threshold that maximises a metric of decisions."""
    thresholds, hits, false_alarms = _cuts(expected, 0)
    can_flag_nothing = len(thresholds) and expected.bins[-1] < np.searchsorted(BIN_LOWER_EDGES, 1.0) - 1
    if can_flag_nothing:
        thresholds = np.r_[BIN_LOWER_EDGES[expected.bins[-1] + 1], thresholds]
        hits, false_alarms = np.r_[0, hits], np.r_[0, false_alarms]
    confusions = np.array([[false_alarms[-1:] - false_alarms, false_alarms], [hits[-1:] - hits, hits]])
    values = metric(Tally(confusions.transpose(2, 0, 1), *[np.zeros(0)] * 4))
    if not np.isfinite(values).any():
        return None
    best = np.nanargmax(values)
    return BestThreshold(float(thresholds[best]), float(values[best]))


def _cuts(expected: Expectation, scored_class: int) -> tuple[Floats, Floats, Floats]:
    positives, negatives = expected.tally.positives[scored_class, ::-1], expected.tally.negatives[scored_class, ::-1]
    used = positives + negatives > 0
    return BIN_LOWER_EDGES[expected.bins[::-1][used]], positives[used].cumsum(), negatives[used].cumsum()
