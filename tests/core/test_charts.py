import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score

from core.bins import BINS, bin_of
from core.cells import Layout
from core.charts import BREAK, ScoreAxis, reliability_of_histograms, reliability_of_labels, spaced, thinned
from core.curves import curves
from core.expectation import expect
from core.rows import Rows

RANDOM = np.random.default_rng(0)
PLAIN, RARE = RANDOM.beta(2, 3, 20_000), expit(RANDOM.normal(-11.5, 1, 20_000))


def histogram(scores):
    return np.bincount(bin_of(scores), minlength=BINS).astype(float)


def labelled(scores, labels, weights=None):
    layout = Layout(2, weighted=weights is not None)
    return layout.cells(layout.count(Rows(scores[:, None], labels=labels, weights=weights)))


@pytest.mark.parametrize(
    ("scores", "is_log_odds"), [(PLAIN, False), (RARE, True), (1 - RARE, True), (np.r_[RARE, np.zeros(500)], True)]
)
def test_bars_spread_the_scores_out_and_equal_a_recount(scores, is_log_odds):
    axis = ScoreAxis.showing(histogram(scores))
    shares = axis.shares(histogram(scores))
    assert axis.is_log_odds == is_log_odds
    assert shares == pytest.approx(np.histogram(scores, np.r_[0, axis.edges[1:-1], 1])[0] / len(scores), abs=0.002)
    assert shares.max() < 0.1


@pytest.mark.parametrize("score", [0, 1e-9, 0.5, 1])
def test_one_score_alone_has_an_axis(score):
    counts = histogram(np.full(3, float(score)))
    axis = ScoreAxis.showing(counts)
    assert (np.diff(axis.edges) > 0).all()
    assert axis.shares(counts).sum() == pytest.approx(1)


def test_reliability_equals_a_recount_with_wilson_intervals():
    scores = RANDOM.choice([0.05, 0.33, 0.37, 0.85], 2000)
    labels, axis = RANDOM.binomial(1, scores**2), ScoreAxis.showing(histogram(scores))
    found = reliability_of_labels(axis, labelled(np.r_[scores, 0.65], np.r_[labels, 1]), 0)  # one row is too few
    bands = [scores < 0.1, (scores > 0.3) & (scores < 0.4), scores > 0.8]
    intervals = [binomtest(labels[band].sum(), band.sum()).proportion_ci(method="wilson") for band in bands]
    assert found.score == pytest.approx([scores[band].mean() for band in bands], abs=0.001)
    assert found.rate == pytest.approx([labels[band].mean() for band in bands])
    assert np.c_[found.lower, found.upper] == pytest.approx(np.array(intervals), abs=1e-5)
    sides = histogram(scores[labels == 1]), histogram(scores[labels == 0])
    assert np.array(reliability_of_histograms(axis, *sides)) == pytest.approx(np.array(found))


def test_weights_move_the_rate_but_make_it_no_surer():
    scores, labels = np.full(100, 0.55), np.arange(100) % 2
    axis = ScoreAxis.showing(histogram(PLAIN))
    plain, heavy, uneven = (
        reliability_of_labels(axis, labelled(scores, labels, weights), 0)
        for weights in (None, np.full(100, 50.0), 1.0 + 2 * labels)
    )
    assert np.array(heavy) == pytest.approx(np.array(plain))
    assert uneven.rate == pytest.approx([0.75])


def test_spaced_curves_keep_their_ends_and_true_thresholds():
    labels = RANDOM.binomial(1, PLAIN)
    whole = curves(expect(labelled(PLAIN, labels)))
    few = spaced(whole, 50)
    assert 40 < len(few.thresholds) <= 50 < len(whole.thresholds)
    assert (few.thresholds[[0, -1]] == whole.thresholds[[0, -1]]).all()
    assert np.diff(few.recall).max() < 0.1
    for at in 5, 25, 40:
        flagged = few.thresholds[at] <= PLAIN
        expected = recall_score(labels, flagged), precision_score(labels, flagged)
        assert (few.recall[at], few.precision[at]) == pytest.approx(expected)


@given(st.lists(st.floats(0, 1) | st.just(np.nan), max_size=200), st.integers(1, 8))
def test_thinning_keeps_the_extremes_and_never_bridges_a_gap(values, stretches):
    values = np.array(values, float)
    kept = thinned(np.arange(len(values), dtype=float), values[None], stretches)
    points, known = kept[kept != BREAK], np.flatnonzero(~np.isnan(values))
    assert len(points) <= 4 * stretches + 2
    assert (np.diff(points) > 0).all()
    if len(known):
        assert (points[[0, -1]] == known[[0, -1]]).all()
        assert (values[points].min(), values[points].max()) == (np.nanmin(values), np.nanmax(values))
    for before, after, is_broken in zip(points, points[1:], np.diff(np.flatnonzero(kept != BREAK)) > 1, strict=False):
        assert np.isnan(values[before:after]).any() == is_broken
