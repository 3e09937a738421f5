"""How much calibration helps, judged on rows that the fit did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.bins import MAX_LOGIT, Floats, Ints, Mask, bin_of
from core.spline_fit import DEFAULTS, fit_rows
from core.spline_settings import SplineSettings

FOLDS = 5
_GROUPS = 10


@dataclass(frozen=True)
class Quality:
    log_loss: float
    calibration_error: float  # the mean gap between probability and outcome, by decile, averaged over scored classes


def held_out_probabilities(
    scores: Floats,
    labels: Ints,
    classes: Sequence[str],
    weights: Floats | None = None,
    settings: SplineSettings = DEFAULTS,
) -> Floats:
    """Each row's calibrated score, from a fit on the other folds. Every class is spread evenly over the folds."""
    shuffled = np.random.default_rng(settings.random_state).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    probabilities = np.empty_like(scores)
    for fold in range(FOLDS):
        held, rest = by_class[fold::FOLDS], np.delete(by_class, np.s_[fold::FOLDS])
        calibrator = fit_rows(scores[rest], labels[rest], classes, None if weights is None else weights[rest], settings)
        probabilities[held] = calibrator.calibrate(scores[held])
    return probabilities


def quality(probabilities: Floats, labels: Ints, weights: Floats | None = None) -> Quality:
    """Of [row, scored class] probabilities."""
    shares = np.full(len(labels), 1 / len(labels)) if weights is None else weights / weights.sum()
    scored = probabilities.shape[1]
    of_every_class = np.hstack([1 - probabilities, probabilities]) if scored == 1 else probabilities
    of_label = of_every_class[np.arange(len(labels)), labels]
    log_loss = -shares @ np.log(np.maximum(of_label, np.exp(-MAX_LOGIT)))
    indexes = [1] if scored == 1 else range(scored)
    errors = [decile_gap(of_every_class[:, each], labels == each, shares) for each in indexes]
    return Quality(float(log_loss), float(np.mean(errors)))


def decile_gap(probabilities: Floats, outcomes: Mask, shares: Floats) -> float:
    """Rows of one bin stay in one group, so ties cannot make the result depend on the rows' order."""
    bins = bin_of(probabilities)
    mass = np.bincount(bins, shares)
    groups = ((np.cumsum(mass) - mass / 2) * _GROUPS).astype(int)
    return float(np.abs(np.bincount(groups[bins], shares * (probabilities - outcomes))).sum())
