"""The bootstrap's standard errors, against the scatter of scikit-learn's metrics over fresh samples."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from core.belief import Belief
from core.cells import Layout
from core.checks.sampling import resample, spread_of
from core.expectation import expect
from core.learning import Reference
from core.metrics import METRICS
from core.rows import Rows

ORACLES = {
    "accuracy": lambda y, scores, **weights: metrics.accuracy_score(y, scores.argmax(axis=1), **weights),
    "f1": lambda y, scores, **weights: metrics.f1_score(
        y, scores.argmax(axis=1), average="binary" if scores.shape[1] == 2 else "macro", **weights
    ),
    "roc_auc": lambda y, scores, **weights: metrics.roc_auc_score(
        y, scores[:, 1] if scores.shape[1] == 2 else scores, multi_class="ovr", **weights
    ),
}


def sample(rng, classes, rows=800, weighted=False):
    scores = softmax(1.5 * rng.normal(size=(rows, classes)), axis=1)
    labels = (rng.random((rows, 1)) > scores.cumsum(axis=1)).sum(axis=1)
    return scores, labels, rng.exponential(size=rows) if weighted else None


def expected_of(scores, labels, weights=None):
    layout = Layout(scores.shape[1], weighted=weights is not None)
    rows = Rows(scores[:, -layout.scored_classes :], labels=labels, weights=weights)
    return expect(layout.cells(layout.count(rows)), Belief.at_face_value(layout.scored_classes))


@pytest.mark.parametrize(("classes", "weighted"), [(2, False), (2, True), (4, False)])
def test_realized_errors_match_the_scatter_of_fresh_samples(classes, weighted):
    rng = np.random.default_rng(0)
    samples = [sample(rng, classes, weighted=weighted) for _ in range(80)]
    resampled = resample(expected_of(*samples[0]))
    for name, oracle in ORACLES.items():
        scatter = np.std([oracle(labels, scores, sample_weight=weights) for scores, labels, weights in samples])
        assert np.mean(spread_of(METRICS[name], resampled)) == pytest.approx(scatter, rel=0.3), name


def test_an_estimate_varies_only_with_its_scores():
    rng = np.random.default_rng(0)
    samples = [sample(rng, 2)[0] for _ in range(200)]
    scatter = np.std([scores.max(axis=1).mean() for scores in samples])
    spread = spread_of(METRICS["accuracy"], resample(expected_of(samples[0], None)))
    assert np.mean(spread) == pytest.approx(scatter, rel=0.2)


def test_a_few_rows_that_agree_are_not_certain():
    some_flagged = expected_of(np.array([[0.9, 0.1]] * 200 + [[0.2, 0.8]] * 3), np.zeros(203, int))
    assert spread_of(METRICS["precision"], resample(some_flagged)).above > 0.02


@pytest.mark.parametrize("threshold", [0.3, 0.5])
def test_a_stored_reference_gives_its_accuracy_at_any_threshold(threshold):
    scores, labels, _ = sample(np.random.default_rng(1), 2)
    tied = scores[:, 1:].round(1)
    reference = Reference.from_json(Reference.from_rows(Rows(tied, labels=labels)).to_json())
    found = METRICS["accuracy"](expect(reference.cells(Layout(2, threshold))).tally)
    assert found == pytest.approx(metrics.accuracy_score(labels, tied[:, 0] >= threshold))
