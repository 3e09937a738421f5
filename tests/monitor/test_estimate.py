"""`estimate`, and through it the metrics and curves, against scikit-learn and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from monitor import InputError, SplineCalibrator, estimate
from tests.oracles import binary_metrics, by_chance, multiclass_metrics

RNGS = st.integers(0, 2**32).map(np.random.default_rng)
VALUES = [[0, -1], [-5, 3]]
fewer = settings(max_examples=settings().max_examples // 3)


def values(performance):
    return {name: each.value for name, each in performance.estimated.items()}


def coarse_scores(rng, rows=200, classes=2):
    """Far enough apart that no two share a bin, so binning cannot excuse a difference in ranking."""
    scores = (rng.multinomial(20 - classes, rng.dirichlet(np.ones(classes), rows)) + 1) / 20
    return scores[:, 1] if classes == 2 else scores


def assert_close(found, expected):
    """The two losses are taken at the middle of each bin. The rest are exact."""
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == pytest.approx(expected[name], abs=0.003 if name in ("brier_score", "log_loss") else 1e-9)


@fewer
@given(RNGS, st.booleans(), st.sampled_from([0.2, 0.5, 0.85]))
def test_realized_binary_metrics_equal_scikit_learns(rng, weighted, threshold):
    scores, weights = coarse_scores(rng), rng.exponential(size=200) if weighted else None
    labels = rng.binomial(1, scores)
    found = estimate(scores, assume_calibrated=True, labels=labels, weights=weights, threshold=threshold)
    assert_close(found.realized, binary_metrics(labels, scores, weights, threshold))


@fewer
@given(RNGS, st.booleans(), st.integers(3, 5))
def test_realized_multiclass_metrics_equal_scikit_learns(rng, weighted, classes):
    scores, weights = coarse_scores(rng, classes=classes), rng.exponential(size=200) if weighted else None
    labels = rng.multinomial(1, scores).argmax(axis=1)
    found = estimate(scores, assume_calibrated=True, labels=labels, weights=weights)
    assert_close(found.realized, multiclass_metrics(labels, scores, weights))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_expected_metrics_equal_a_per_row_calculation(classes, weighted):
    rng = np.random.default_rng(classes)
    scores, weights = rng.dirichlet(np.ones(classes), 3000), rng.exponential(size=3000) if weighted else None
    exact = (
        binary_metrics(*by_chance(scores[:, 1], weights))
        if classes == 2
        else multiclass_metrics(*by_chance(scores, weights))
    )
    found = estimate(scores, assume_calibrated=True, weights=weights)
    assert values(found) == pytest.approx(exact, abs=0.001, rel=0.001)
    assert all(lower <= value <= upper for value, lower, upper in found.estimated.values())


@pytest.mark.parametrize("scale", [1e-5, 1e-9])
def test_tiny_scores_are_still_ranked(scale):
    scores = scale * np.random.default_rng(0).lognormal(size=5000)
    labels, ranks, weights = by_chance(scores)
    exact = metrics.roc_auc_score(labels, ranks, sample_weight=weights)
    assert values(estimate(scores, assume_calibrated=True))["roc_auc"] == pytest.approx(exact, abs=0.001)


def test_decisions_do_not_depend_on_bins():
    found = estimate([np.nextafter(0.3, 0), 0.3, np.nextafter(0.3, 1)], assume_calibrated=True, threshold=0.3)
    assert sum(row["1"] for row in found.confusion.values()) == pytest.approx(2)


def test_logged_decisions_override_the_threshold():
    found = estimate([0.9, 0.2], assume_calibrated=True, predicted=["ok", "fraud"], classes=["ok", "fraud"])
    assert values(found)["accuracy"] == pytest.approx(0.15, abs=0.001)


def test_a_metric_that_the_rows_cannot_support_is_left_out():
    found = estimate([0.1, 0.2], assume_calibrated=True, labels=[0, 0])
    assert "precision" not in found.estimated
    assert found.realized["accuracy"] == 1
    assert not found.realized.keys() & {"precision", "recall", "roc_auc", "mcc"}


def test_a_reference_corrects_overconfident_scores():
    rng = np.random.default_rng(0)
    reference, scores = rng.random(50_000), rng.beta(4, 2, 5000)
    labels = rng.binomial(1, reference**3)
    found = estimate(scores, reference_scores=reference, reference_labels=labels)
    assert values(found)["accuracy"] == pytest.approx(
        np.where(scores >= 0.5, scores**3, 1 - scores**3).mean(), abs=0.01
    )
    with_no_drift_allowance = estimate(scores, calibrator=SplineCalibrator().fit(reference, labels))
    assert values(with_no_drift_allowance) == pytest.approx(values(found), rel=0.02)


def test_multiclass_expected_labels_sum_to_the_rows():
    rng = np.random.default_rng(0)
    reference, scores, weights = rng.dirichlet([1, 1, 1], 2000), rng.dirichlet([3, 1, 0.2], 500), rng.random(500)
    labels = rng.multinomial(1, reference**3 / (reference**3).sum(axis=1, keepdims=True)).argmax(axis=1)
    found = estimate(scores, reference_scores=reference, reference_labels=labels, weights=weights)
    by_predicted = np.sum([list(row.values()) for row in found.confusion.values()], axis=0)
    assert by_predicted == pytest.approx(np.bincount(scores.argmax(axis=1), weights))


def test_each_point_of_the_curves_is_what_its_threshold_gives():
    scores = np.r_[coarse_scores(np.random.default_rng(0)), 0, 1]
    curves = estimate(scores, assume_calibrated=True).curves["1"]
    flagged = scores >= curves.thresholds[:, None]
    assert len(flagged) == len(set(scores))
    assert curves.recall == pytest.approx(flagged @ scores / scores.sum(), abs=0.001)
    assert curves.false_positive_rate == pytest.approx(flagged @ (1 - scores) / (1 - scores).sum(), abs=0.001)
    assert curves.precision == pytest.approx(flagged @ scores / flagged.sum(axis=1), abs=0.001)


@fewer
@given(RNGS, st.sampled_from([1, 0.1]))
def test_the_best_threshold_is_the_best_of_all(rng, scale):
    def at(threshold):
        flagged = scores >= threshold
        outcomes = np.array([1 - scores, scores]) @ np.c_[~flagged, flagged] / len(scores)
        f1 = 2 * outcomes[1, 1] / (scores.mean() + flagged.mean())
        return {"accuracy": outcomes.trace(), "f1": f1, "business_value": (outcomes * VALUES).sum()}

    scores = coarse_scores(rng, 50) * scale  # when they are all low, it is best to flag nothing
    found = estimate(scores, assume_calibrated=True, value_matrix=VALUES, best_threshold_for=list(at(1)))
    for name in at(1):
        best, most = found.best_thresholds[name], max(at(threshold)[name] for threshold in [*scores, 1])
        assert (best.value, at(best.threshold)[name]) == pytest.approx((most, most), abs=0.003)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"assume_calibrated": False}, "give one of"),
        ({"reference_scores": [0.1], "reference_labels": [0]}, "give one of"),
        ({"assume_calibrated": False, "reference_scores": [0.1]}, "give both"),
        ({"assume_calibrated": False, "calibrator": SplineCalibrator()}, "fitted"),
        ({"scores": []}, "no scores"),
        ({"scores": [0.1, np.nan]}, "one is nan"),
        ({"scores": [0.1, 80]}, "one is 80"),
        ({"scores": ["high", "low"]}, "numbers"),
        ({"scores": [[0.1, 0.2]]}, "sum to 1"),
        ({"scores": [[0.1, 0.2, 0.3]]}, "sum to 1"),
        ({"threshold": 50}, "threshold"),
        ({"weights": [1]}, "shape"),
        ({"weights": [1, -1]}, "negative"),
        ({"weights": [1, 1e200]}, "at most"),
        ({"weights": [0, 0]}, "every weight is 0"),
        ({"labels": [0, 2]}, "label 2"),
        ({"labels": [0, None]}, "missing"),
        ({"classes": ["a", "a"]}, "distinct"),
        ({"classes": ["a"]}, "distinct"),
        ({"classes": ["a", "b", "c"]}, "3 classes"),
        ({"value_matrix": [[1, 2]]}, "2 rows"),
        ({"best_threshold_for": "roc_auc"}, "choose from"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        estimate(**{"scores": [0.1, 0.9], "assume_calibrated": True} | arguments)


@pytest.mark.parametrize("naming", [{"positive": 0}, {"classes": [1, 0]}])
def test_a_calibrators_classes_cannot_be_renamed(naming):
    scores = np.linspace(0, 1, 200)
    calibrator = SplineCalibrator().fit(scores, np.random.default_rng(0).binomial(1, scores))
    with pytest.raises(InputError, match="calibrator"):
        estimate(scores, calibrator=calibrator, **naming)


@pytest.mark.parametrize("prefix", ["", "score_"])
def test_a_table_with_its_classes_in_another_order_is_refused(prefix):
    rng, classes = np.random.default_rng(0), ["cat", "fox", "wild_cat"]
    table = pd.DataFrame(coarse_scores(rng, classes=3), columns=classes).add_prefix(prefix)
    backwards, labels = table.iloc[:, ::-1], rng.choice(classes, len(table))
    calibrator = SplineCalibrator().fit(table, labels)
    for attempt in (
        lambda: estimate(backwards, calibrator=calibrator),
        lambda: estimate(table, reference_scores=backwards, reference_labels=labels),
        lambda: calibrator.calibrate(backwards),
    ):
        with pytest.raises(InputError, match="reorder them"):
            attempt()
    assert estimate(backwards, classes=classes[::-1], assume_calibrated=True).predictions == len(table)
