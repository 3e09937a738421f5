import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

from core.held_out import held_out_probabilities, quality
from core.spline_fit import fit_rows
from core.spline_settings import SplineSettings


@pytest.mark.parametrize("classes", [2, 4])
def test_log_loss_equals_scikit_learns(classes):
    rng = np.random.default_rng(0)
    scores, labels, weights = rng.dirichlet(np.ones(classes), 500), rng.integers(classes, size=500), rng.random(500)
    ours = quality(scores[:, 1:] if classes == 2 else scores, labels, weights)
    assert ours.log_loss == pytest.approx(log_loss(labels, scores, sample_weight=weights))


def test_calibration_error_is_the_mean_gap_of_the_reliability_curve():
    rng = np.random.default_rng(1)
    scores = rng.random(20_000)
    labels = (rng.random(20_000) < 0.25 + scores / 2).astype(int)
    rates, means = calibration_curve(labels, scores, n_bins=10, strategy="quantile")
    assert quality(scores[:, None], labels).calibration_error == pytest.approx(np.abs(rates - means).mean(), abs=1e-3)


def test_an_overfit_gets_no_credit():
    rng = np.random.default_rng(2)
    scores, labels, rough = rng.random((200, 1)), rng.integers(2, size=200), SplineSettings(strengths=[1e-4])
    own_rows = fit_rows(scores, labels, "ab", settings=rough).calibrate(scores)
    held_out = held_out_probabilities(scores, labels, "ab", settings=rough)
    assert quality(own_rows, labels).log_loss < np.log(2) < quality(held_out, labels).log_loss
