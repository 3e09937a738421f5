"""Metrics of one series' cells: estimated, with intervals, or realized. An undefined metric is left out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from core.belief import Belief
from core.bins import Floats
from core.cells import UNLABELLED, Cells
from core.expectation import Expectation, expect
from core.intervals import FULL, Effort, draw_tallies
from core.metrics import Metric

_MOST_HELD = 0.965


class Estimate(NamedTuple):
    """`lower` and `upper` bound, at 95%, the value that these very rows will show once all their labels are in."""

    value: float
    lower: float
    upper: float


def estimate_metrics(
    expected: Expectation, belief: Belief, metrics: Mapping[str, Metric], effort: Effort = FULL
) -> dict[str, Estimate]:
    values = _defined(expected, metrics)
    if (expected.cells.outcomes != UNLABELLED).all():
        return {name: Estimate(value, value, value) for name, value in values.items()}
    tallies = draw_tallies(expected, belief, effort)
    classes = expected.cells.classes
    return {name: _bounded(value, metrics[name](tallies), metrics[name], classes) for name, value in values.items()}


def realized_metrics(cells: Cells, metrics: Mapping[str, Metric]) -> dict[str, float]:
    """Over the rows that have labels."""
    labelled = cells[cells.outcomes != UNLABELLED]
    return _defined(expect(labelled), metrics) if labelled.rows else {}


def _defined(expected: Expectation, metrics: Mapping[str, Metric]) -> dict[str, float]:
    values = {name: float(metric(expected.tally)) for name, metric in metrics.items()}
    if expected.cells.rows < 2:  # one row is never of two classes, though it is expected to be partly of each
        values = {name: value for name, value in values.items() if name not in ("roc_auc", "balanced_accuracy", "mcc")}
    return {name: value for name, value in values.items() if np.isfinite(value)}


def _middle(draws: Floats, rank: int) -> Floats:
    """The sorted draws at `rank` from each end. Where ties make those hold too much, the pair that is nearest 95%."""
    lower, upper = draws[rank - 1], draws[-rank]
    if np.searchsorted(draws, upper, side="right") - np.searchsorted(draws, lower) <= _MOST_HELD * len(draws):
        return np.array([lower, upper])
    lowers, uppers = draws[: 4 * rank, None], draws[None, : -4 * rank - 1 : -1]
    below, above = np.searchsorted(draws, lowers), len(draws) - np.searchsorted(draws, uppers, side="right")
    held = 1 - (below + above) / len(draws)
    distance = np.maximum(abs(held - 0.95), _MOST_HELD - 0.95) + 1e-6 * abs(below - above)
    low, high = np.unravel_index(distance.argmin(), distance.shape)
    return np.array([lowers[low, 0], uppers[0, high]])


def _bounded(value: float, simulated: Floats, metric: Metric, classes: int) -> Estimate:
    draws = np.sort(simulated[1:][np.isfinite(simulated[1:])])
    rank = round((len(draws) + 1) / 40)
    if not rank:  # the labels will hardly ever define it, and then it could be anything
        return Estimate(value, float(metric.least), float(metric.most))
    bounds = _middle(draws, rank)
    if not metric.of_decisions:
        # Classes are drawn apart, though a row that surprises one surprises another: in the limit of two, equally.
        widening = 1 if classes == 2 else np.sqrt(classes / (classes - 1))
        # Centring on the value restores what merging scores lost. A perfect result is perfect either way.
        bounds = np.where(bounds >= metric.most, bounds, value + (bounds - simulated[0]) * widening)
    lower, upper = bounds.tolist()
    return Estimate(value, min(value, max(lower, float(metric.least))), max(value, min(upper, float(metric.most))))
