"""Against scikit-learn on the rows themselves, through `estimate`."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics as oracle

from monitor import InputError, estimate


def cost(fp, fn):
    return 2 * fp + 25 * fn


def mean_gap(y_true, y_score, sample_weight):
    return np.average(abs(y_true - y_score), weights=sample_weight)


def jaccard(y_true, y_pred, sample_weight):
    return sample_weight @ (y_true & y_pred) / (sample_weight @ (y_true | y_pred))


def stream(rows, seed=0):
    scores = (rng := np.random.default_rng(seed)).beta(1, 2, rows)
    return scores, (rng.random(rows) < scores).astype(int), rng.uniform(0.5, 2, rows)


def test_each_form_gives_what_scikit_learn_gives_for_the_rows():
    scores, labels, weights = stream(3000)
    decisions, kappa, f2 = scores >= 0.4, oracle.cohen_kappa_score, partial(oracle.fbeta_score, beta=2)
    metrics = {"cost": cost, "misses": lambda matrix: matrix[1][0], "kappa": kappa, "f2": f2, "gap": mean_gap}
    metrics["square"] = lambda a, b, sample_weight: np.average((a - b) ** 2, weights=sample_weight), "probabilities"
    found = estimate(scores, assume_calibrated=True, threshold=0.4, labels=labels, weights=weights, metrics=metrics)
    _, fp, fn, _ = oracle.confusion_matrix(labels, decisions, sample_weight=weights).ravel()
    of_decisions = {"kappa": kappa, "f2": f2}
    expected = {name: each(labels, decisions, sample_weight=weights) for name, each in of_decisions.items()}
    for name, value in (expected | {"cost": cost(fp, fn), "misses": fn}).items():
        assert found.realized[name] == pytest.approx(value, rel=1e-9)
    assert found.realized["gap"] == pytest.approx(mean_gap(labels, scores, weights), abs=1e-4)
    assert found.realized["square"] == pytest.approx(
        oracle.brier_score_loss(labels, scores, sample_weight=weights), abs=1e-4
    )
    both = np.repeat([1, 0], len(scores)), np.tile(decisions, 2)
    expected_kappa = kappa(*both, sample_weight=np.r_[weights * scores, weights * (1 - scores)])
    assert found.estimated["kappa"].value == pytest.approx(expected_kappa, abs=1e-3)


def test_a_copy_of_a_built_in_metric_gets_its_value_interval_and_best_threshold():
    metrics = {"own_f1": lambda tp, fp, fn: 2 * tp / (2 * tp + fp + fn), "auc": oracle.roc_auc_score}
    found = estimate(stream(2000)[0], assume_calibrated=True, metrics=metrics, best_threshold_for=["f1", "own_f1"])
    assert found.estimated["own_f1"] == pytest.approx(found.estimated["f1"], abs=1e-12)
    assert found.best_thresholds["own_f1"] == pytest.approx(found.best_thresholds["f1"])
    assert found.estimated["auc"].value == pytest.approx(found.estimated["roc_auc"].value, abs=1e-9)
    assert found.estimated["auc"] == pytest.approx(found.estimated["roc_auc"], abs=0.006)


def test_multiclass_takes_all_decisions_at_once_and_the_rest_class_by_class():
    scores = (rng := np.random.default_rng(0)).dirichlet([1, 1, 2], 1500)
    labels, decisions = rng.multinomial(1, scores).argmax(axis=1), scores.argmax(axis=1)
    kappa = partial(oracle.cohen_kappa_score, weights="quadratic")
    metrics = {"kappa": kappa, "jaccard": lambda tp, fp, fn: tp / (tp + fp + fn), "gap": mean_gap}
    found = estimate(scores, assume_calibrated=True, labels=labels, metrics=metrics)
    assert found.realized["kappa"] == pytest.approx(kappa(labels, decisions))
    assert found.realized["jaccard"] == pytest.approx(oracle.jaccard_score(labels, decisions, average="macro"))
    assert found.realized["gap"] == pytest.approx(abs(np.eye(3)[labels] - scores).mean(), abs=1e-4)
    assert all(
        found.estimated[name].lower < found.estimated[name].value < found.estimated[name].upper for name in metrics
    )


def test_intervals_cover_what_the_labels_show():
    metrics, covered = {"cost": cost, "jaccard": jaccard, "gap": mean_gap}, []
    for seed in range(20):
        scores = stream(400, seed)[0]
        found, decisions = estimate(scores, assume_calibrated=True, metrics=metrics).estimated, scores >= 0.5
        labels = np.random.default_rng([seed, 1]).random((300, len(scores))) < scores
        truths = {
            "cost": cost((~labels & decisions).sum(axis=1), (labels & ~decisions).sum(axis=1)),
            "jaccard": oracle.jaccard_score(labels.T, np.tile(decisions, (300, 1)).T, average=None),
            "gap": abs(labels - scores).mean(axis=1),
        }
        covered.append([((found[n].lower <= truth) & (truth <= found[n].upper)).mean() for n, truth in truths.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.02)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda tp: {}["rate"], "its function raised KeyError: 'rate'"),
        (lambda tp: None, "its function returned NoneType, not one number"),
        (lambda tp: "0.5", "its function returned str, not one number"),
        (lambda confusion: confusion, "its function returned ndarray, not one number"),
        (lambda tp: tp / 0, "it is undefined for these rows"),
        (lambda tp: 1 / 0, "it is undefined for these rows"),
        (lambda tp: 10**400, "it is undefined for these rows"),
        (lambda tp: np.nan if tp % 1 == 0 else tp, "it is undefined for these rows"),
    ],
)
def test_a_bad_function_costs_only_itself(function, reason):
    found = estimate(stream(50)[0], assume_calibrated=True, metrics={"bad": function, "cost": cost})
    assert found.absent == {"bad": reason} and reason in repr(found)
    assert "bad" not in found.estimated and {"cost", "accuracy"} <= found.estimated.keys()


@pytest.mark.parametrize(
    ("name", "function", "cause"),
    [
        ("Cost", cost, "lower-case"),
        ("f1", cost, "built-in"),
        ("labelled_ratio", cost, "built-in"),
        ("f1_lower", cost, "must not end in `lower`"),
        ("error_count", cost, "must not end in `count`"),
        ("cost", 7, "not a function"),
        ("cost", lambda a, b: 0, "set `takes`"),
        ("cost", lambda y_true, y_pred: 0, "unexpected keyword argument 'sample_weight'"),
        ("cost", oracle.fbeta_score, "missing a required.* argument: 'beta'"),
        ("cost", (cost, "rows"), "not 'rows'"),
    ],
)
def test_a_metric_that_cannot_be_used_is_refused(name, function, cause):
    with pytest.raises(InputError, match=f"custom metric '{name}': .*{cause}"):
        estimate([0.2, 0.9], assume_calibrated=True, metrics={name: function})
