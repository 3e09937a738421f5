from dataclasses import replace

import numpy as np
import pytest

from core.belief import Belief
from core.bins import BIN_LOGITS, BINS, bin_of, sigmoid
from core.learning import DriftModel, LabelledCounts, Reference

HOUR = 3_600_000
NO_LABELS = LabelledCounts.empty(1)
PROBES = bin_of(np.array([0.1, 0.3, 0.7]))
MIDDLE = PROBES[1]


def believe(model, counts, start_hour, end_hour, histogram=None):
    return model.belief(counts, round(start_hour * HOUR), round(end_hour * HOUR), histogram)


def error(belief):
    return belief.logits[0, PROBES] - BIN_LOGITS[PROBES]


def deviation(belief):
    return np.linalg.norm(belief.factors[0, MIDDLE])


def histogram(rows):
    return np.bincount(bin_of(rows.scores[:, 0]), minlength=BINS)[None].astype(float)


def wandering(seed, size=0.5):
    """A shift that is the sum of a fast and a slow mean-reverting process, in steps of a minute."""
    shifts = 0
    for kicks, minutes in zip(np.random.default_rng(seed).normal(size=(2, 12_000)), (20, 600), strict=True):
        memory = np.exp(-np.arange(5 * minutes) / minutes)
        shifts += size * np.convolve(kicks, memory / np.linalg.norm(memory))[:12_000]
    return lambda logits, hours: logits + shifts[np.floor(hours * 60).astype(int) + 6000]


def test_with_nothing_to_learn_from_the_base_is_believed():
    base = Belief.at_face_value(1)
    belief = believe(DriftModel.fit(base, None, NO_LABELS), NO_LABELS, 0, 1)
    assert np.array_equal(belief.logits, base.logits) and deviation(belief) == 0


def test_still_streams_get_no_allowance_and_labels_shrink_the_doubt(world):
    allowances, shrinkages = [], []
    for seed in range(12):
        still = world(seed=seed)
        (base, reference), counts = still.calibrated(4), still.counts(0, 60)
        model = DriftModel.fit(base, reference, counts)
        allowances.append(np.sqrt(model.classes[0].forecaster.variances.sum()))
        shrinkages.append(deviation(believe(model, counts, 5000, 5001)) / deviation(base))
    assert allowances.count(0) >= 10
    assert np.median(shrinkages) < 0.7


def test_the_allowance_grows_with_time_and_shrinks_with_the_length_of_the_window(world):
    drifting = world(wandering(1))
    (base, reference), counts = drifting.calibrated(), drifting.counts(0, 50)
    model = DriftModel.fit(base, reference, counts)
    by_wait = [deviation(believe(model, counts, hour, hour + 1)) for hour in (49, 50, 55, 500)]
    by_length = [deviation(believe(model, counts, 500, 500 + hours)) for hours in (0.1, 1, 24)]
    assert (np.diff(by_wait) > 0).all() and (np.diff(by_length) < 0).all()
    assert by_wait[0] < 0.15 and 0.4 < by_wait[-1] < 1.2


@pytest.mark.parametrize("move_ms", [0, -(10**10), 10**10, None], ids=["adjacent", "long before", "after", "untimed"])
def test_drift_is_learned_from_the_reference_wherever_it_lies_in_time(world, move_ms):
    drifting = world(wandering(2))
    base, rows = drifting.calibrated()[0], drifting.rows(-16, 0)
    reference = Reference.from_rows(replace(rows, times_ms=None if move_ms is None else rows.times_ms + move_ms))
    assert 0.25 < deviation(believe(DriftModel.fit(base, reference, NO_LABELS), NO_LABELS, 3, 4)) < 1.2


@pytest.mark.parametrize("period_ms", [HOUR, HOUR // 12])
def test_forecasts_of_a_wandering_shift_hold_and_beat_the_calibrator(world, period_ms):
    errors, stale_errors, deviations = [], [], []
    for seed in range(6):
        truth = wandering(seed)
        drifting = world(truth, seed)
        (base, reference), counts = drifting.calibrated(), drifting.counts(0, 80, period_ms)
        for hour in range(10, 80, 2):
            known = counts.before(hour * HOUR)
            if hour % 10 == 0:
                model = DriftModel.fit(base, reference, known)
            belief, shift = believe(model, known, hour, hour + 1), truth(0, hour + np.arange(60) / 60).mean()
            errors.append(error(belief)[1] - shift)
            stale_errors.append(error(base)[1] - shift)
            deviations.append(deviation(belief))
    assert 0.89 < np.mean(np.abs(errors) < 1.96 * np.array(deviations)) < 0.99
    assert np.abs(errors).mean() < 0.85 * np.abs(stale_errors).mean()


def test_an_abrupt_change_of_shift_and_slope_is_followed_within_hours(world):
    changing = world(lambda logits, hours: np.where(hours < 30, logits, 0.4 * logits + 1), rate=3000)
    (base, reference), counts = changing.calibrated(), changing.counts(0, 33)
    belief = believe(DriftModel.fit(base, reference, counts), counts, 33, 34)
    assert error(belief) == pytest.approx(1 - 0.6 * BIN_LOGITS[PROBES], abs=0.25)


def test_a_move_of_the_scores_adds_doubt_but_no_correction_without_evidence(world):
    base, reference = world().calibrated()
    model = DriftModel.fit(base, reference, NO_LABELS)
    usual, moved = (histogram(world(score_mean=lambda _, mean=mean: mean).rows(0, 1)) for mean in (-1, 0))
    usual, moved = (believe(model, NO_LABELS, 0, 1, rows) for rows in (usual, moved))
    assert np.array_equal(usual.logits, moved.logits)
    assert deviation(moved) > 3 * deviation(usual)


def test_calibration_that_has_followed_the_scores_is_corrected_with_no_labels(world):
    following = world(lambda logits, hours: logits + 0.7 * np.sin(hours), score_mean=lambda hours: np.sin(hours) - 1)
    model = DriftModel.fit(*following.calibrated(40), NO_LABELS)
    for hour, shift in [(1.5, 0.7), (4.7, -0.7)]:
        belief = believe(model, NO_LABELS, hour - 0.3, hour + 0.3, histogram(following.rows(hour - 0.3, hour + 0.3)))
        assert error(belief)[1] == pytest.approx(shift, abs=0.2)


@pytest.mark.parametrize("shift", [0, 1])
def test_scores_taken_at_face_value_are_corrected_only_where_labels_disagree(world, shift):
    counts = world(lambda logits, hours: logits + shift).counts(0, 10)
    belief = believe(DriftModel.fit(Belief.at_face_value(1), None, counts), counts, 20, 21)
    assert error(belief) == pytest.approx([shift] * 3, abs=0.1 * shift)
    assert deviation(belief) <= 0.1 * shift


@pytest.mark.parametrize("rows", [1, 7, 3000])
@pytest.mark.parametrize("scores", [[0.0], [1.0], [0.5], [0.0, 1.0], [1e-9, 1e-8], [0.1, 0.6, 0.9]])
@pytest.mark.parametrize("label", [0, 1])
def test_degenerate_labels_give_a_finite_belief_that_leans_their_way(scores, rows, label):
    column = np.resize(scores, rows)[:, None]
    counts = LabelledCounts.from_labels(column, np.full(rows, label), np.arange(rows) * 60_000, HOUR)
    belief = believe(DriftModel.fit(Belief.at_face_value(1), None, counts), counts, 50, 51, np.zeros((1, BINS)))
    assert np.isfinite(belief.logits).all() and np.isfinite(belief.factors).all()
    bins = bin_of(column[:, 0])
    assert (sigmoid(belief.logits[0, bins]) - sigmoid(BIN_LOGITS[bins])).mean() * (2 * label - 1) >= -1e-9


def test_each_of_several_classes_is_corrected_by_its_own_labels():
    random = np.random.default_rng(0)
    scores = random.dirichlet([2, 2, 2], 20_000)
    chances = scores * [3, 1, 1]
    labels = (random.random((20_000, 1)) > (chances / chances.sum(axis=1, keepdims=True)).cumsum(axis=1)).sum(axis=1)
    counts = LabelledCounts.from_labels(scores, labels, np.arange(20_000) * 1800, HOUR)
    belief = believe(DriftModel.fit(Belief.at_face_value(3), None, counts), counts, 10, 11)
    shifts = belief.logits[:, MIDDLE] - BIN_LOGITS[MIDDLE]
    assert shifts[0] == pytest.approx(np.log(3), abs=0.1) and (shifts[1:] < -0.4).all()
