import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from core.bins import BIN_LOGITS, BIN_SCORES, BINS, bin_of
from core.errors import InputError
from core.spline_fit import fit_calibrator, fit_rows
from core.spline_settings import SplineSettings

CLASSES = ("no", "yes")
# The mean and spread of the scores' log-odds, and the true log-odds as a function of them.
WORLDS = {
    "calibrated": (0, 2, lambda x: x),
    "overconfident": (0, 10, lambda x: 0.8 * np.arcsinh(x)),
    "wavy": (0, 2, lambda x: x + 0.3 * np.sin(2 * x)),
    "rare": (0, 1, lambda x: x - 4.5),
    "tiny": (-20, 1, lambda x: 1.5 * np.tanh(x + 20)),
    "narrow": (0.1, 0.03, lambda x: 50 * (x - 0.1)),
    "reversed": (0, 1, lambda x: -x),
}


def draw(world, rows, rng):
    mean, spread, truth = WORLDS[world]
    logits = rng.normal(mean, spread, rows)
    chances = expit(truth(logits))
    return expit(logits), (rng.random(rows) < chances).astype(int), chances


def fit(scores, labels, weights=None, **settings):
    return fit_rows(np.asarray(scores)[:, None], np.asarray(labels), CLASSES, weights, SplineSettings(**settings))


def calibrate(calibrator, scores):
    return calibrator.calibrate(np.asarray(scores, dtype=float)[:, None])[:, 0]


def doubt_at(calibrator, score):
    return np.linalg.norm(calibrator.belief.factors[0, bin_of(np.array([score]))[0]])


def z_scores(calibrator, scores, chances):
    """Of the sum of probabilities over the whole range, each half and each fifth."""
    ranks = scores.argsort().argsort() / len(scores)
    ranges = [(0, 1), (0, 0.5), (0.5, 1), *[(fifth / 5, (fifth + 1) / 5) for fifth in range(5)]]
    members = np.array([(low <= ranks) & (ranks < high) for low, high in ranges])
    bins = bin_of(scores)
    believed = expit(calibrator.belief.logits[0, bins])
    moved = (members * believed * (1 - believed)) @ calibrator.belief.factors[0, bins]
    return members @ (believed - chances) / np.linalg.norm(moved, axis=1)


@pytest.mark.parametrize("world", WORLDS)
def test_it_recovers_the_true_curve(world):
    scores, labels, chances = draw(world, 100_000, np.random.default_rng(1))
    errors = calibrate(fit(scores, labels), scores) - chances
    assert np.abs(errors).mean() < 0.05 * chances.std()


def test_at_full_strength_it_is_logistic_regression_on_log_odds():
    scores, labels, _ = draw("wavy", 5000, np.random.default_rng(2))
    oracle = LogisticRegression(C=np.inf).fit(logit(scores)[:, None], labels)
    calibrator = fit(scores, labels, strengths=[1e9], unity_prior=False)
    assert calibrate(calibrator, scores) == pytest.approx(oracle.predict_proba(logit(scores)[:, None])[:, 1], abs=1e-3)


@pytest.mark.parametrize("weighting", ["none", "random", "sampled negatives"])
def test_the_doubt_covers_the_truth_and_is_not_padded(weighting):
    rng, found = np.random.default_rng(3), []
    for world in ["calibrated", "overconfident", "wavy", "tiny"] * 15:
        scores, labels, _ = draw(world, 3000, rng)
        kept = (rng.random(3000) < 0.1) | (labels == 1) | (weighting != "sampled negatives")
        weights = {"none": np.ones(3000), "random": rng.lognormal(size=3000)}.get(weighting, 10.0 - 9 * labels)
        fresh, _, chances = draw(world, 3000, rng)
        found.append(z_scores(fit(scores[kept], labels[kept], weights[kept]), fresh, chances))
    assert np.mean(np.abs(found) < 1.96) > 0.91
    assert np.std(found) > 0.7


@pytest.mark.parametrize("scale", [1e-200, 1000, 1e200])
def test_scaling_the_weights_changes_nothing(scale):
    rng = np.random.default_rng(4)
    scores, labels, _ = draw("wavy", 2000, rng)
    for weights, scaled in [(None, np.full(2000, scale)), (uneven := rng.lognormal(size=2000), uneven * scale)]:
        first, second = fit(scores, labels, weights), fit(scores, labels, scaled)
        assert second.belief.logits == pytest.approx(first.belief.logits, abs=1e-6)
        assert doubt_at(second, 0.5) == pytest.approx(doubt_at(first, 0.5))
        assert second.rows == first.rows == 2000


def test_rows_without_weight_are_absent():
    scores, labels, _ = draw("wavy", 2000, np.random.default_rng(5))
    weighted, half = fit(scores, labels, np.repeat([1.0, 0.0], 1000)), fit(scores[:1000], labels[:1000])
    assert weighted.to_json() == half.to_json()


def test_counts_give_what_their_rows_give():
    scores, labels, _ = draw("wavy", 2000, np.random.default_rng(6))
    positives, negatives = (np.bincount(bin_of(scores[labels == label]), minlength=BINS)[None] for label in (1, 0))
    calibrator = fit_calibrator(positives, negatives, CLASSES)
    assert calibrator.to_json() == fit(scores, labels).to_json()
    assert (calibrator.seen == positives + negatives).all()


def test_a_billion_fractional_rows_fit_closely():
    rows, chances = 1e9 * np.exp(-(BIN_LOGITS**2) / 8)[None] / 2000, expit(0.5 * BIN_LOGITS - 1)
    calibrator = fit_calibrator(rows * chances, rows * (1 - chances), CLASSES)
    assert expit(calibrator.belief.logits[0]) == pytest.approx(chances, abs=1e-3)


@pytest.mark.parametrize("values", [[0.0, 1.0], [0.0, 0.5, 1.0], [0.0, 0.1, 0.2, 0.9, 1.0], [1e-9, 3e-9]])
def test_few_distinct_scores_get_their_own_rates(values):
    rates = np.linspace(0.2, 0.7, len(values)) ** 2
    labels = (np.arange(2000) < 2000 * rates[:, None]).ravel().astype(int)
    assert calibrate(fit(np.repeat(values, 2000), labels), values) == pytest.approx(rates, abs=0.012)


@pytest.mark.parametrize("score", [0.0, 1e-9, 3e-9, 0.5, 0.73, 1.0])
@pytest.mark.parametrize("settings", [{}, {"epsilon": 1e-30}, {"log_odds": False}])
def test_a_constant_score_gets_the_base_rate(score, settings):
    calibrator = fit(np.full(1000, score), np.arange(1000) < 300, **settings)
    assert calibrate(calibrator, [score]) == pytest.approx(0.3, abs=0.01)
    assert doubt_at(calibrator, score) == pytest.approx((1000 * 0.3 * 0.7) ** -0.5, rel=0.1)


@pytest.mark.parametrize("unity_prior", [True, False])
def test_a_tiny_separable_sample_does_not_give_certainty(unity_prior):
    scores = np.linspace(0.3, 0.7, 10)
    calibrated = calibrate(fit(scores, scores > 0.5, unity_prior=unity_prior), scores)
    assert 1e-6 < calibrated[0] < 0.3 < 0.7 < calibrated[-1] < 1 - 1e-6


def test_three_positives_give_about_three_expected():
    scores = np.random.default_rng(7).beta(1, 9, 20_000)
    assert 2.5 < calibrate(fit(scores, np.arange(20_000) < 3), scores).sum() < 4


@pytest.mark.parametrize("world", ["narrow", "reversed", "tiny"])
def test_past_the_fitted_range_it_rises_gently_and_doubts_more(world):
    scores, labels, _ = draw(world, 2000, np.random.default_rng(8))
    calibrator = fit(scores, labels)
    for outside in (scores.min() > BIN_SCORES, scores.max() < BIN_SCORES):
        outside[[bin_of(scores).min(), bin_of(scores).max()]] = False
        slopes = np.diff(calibrator.belief.logits[0, outside]) / np.diff(BIN_LOGITS[outside])
        assert -1e-9 <= slopes.min() <= slopes.max() <= 1 + 1e-9
    assert doubt_at(calibrator, 1.0) > doubt_at(calibrator, expit(logit(scores.max()) + 1)) > 0.5


@pytest.mark.parametrize(
    ("labels", "weights", "cause"),
    [
        ([0, 1] * 4, None, "10 labelled rows or more"),
        ([], None, "10 labelled rows or more"),
        ([0, 1] * 10, [1000] + [1] * 19, "worth 1.04"),
        ([0, 1] * 10, [0] * 20, "worth 0"),
        ([0] * 20, None, "none is labelled 'yes'"),
        ([1] * 20, None, "none is labelled 'no'"),
    ],
)
def test_too_little_is_refused(labels, weights, cause):
    with pytest.raises(InputError, match=cause):
        fit(np.linspace(0, 1, len(labels)), labels, weights and np.array(weights, dtype=float))


def test_multiclass_names_the_class_that_is_missing():
    with pytest.raises(InputError, match="none is labelled 'c'"):
        fit_rows(np.full((20, 3), 1 / 3), np.arange(20) % 2, "abc")


def test_the_default_fit_imports_neither_scipy_nor_scikit_learn():
    script = """
import sys, numpy as np
from core.spline_fit import fit_rows
fit_rows(np.linspace(0, 1, 50)[:, None], np.arange(50) % 2, "ab").belief
assert not {"scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
