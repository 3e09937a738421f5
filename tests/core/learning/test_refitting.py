import numpy as np
import pytest

from core.belief import Belief
from core.bins import BIN_LOGITS, bin_of
from core.learning import LabelledCounts, refit

HOUR = 3_600_000
CLASSES = ["0", "1"]
PROBES = bin_of(np.array([0.1, 0.3, 0.7]))


def shifts(result):
    return result.calibrator.belief.logits[0, PROBES] - BIN_LOGITS[PROBES]


def test_a_version_with_no_reference_gains_a_calibrator_once_it_has_enough_labels(world):
    shifted = world(lambda logits, hours: logits - 1)
    for few in (LabelledCounts.empty(1), shifted.counts(0, 0.03)):
        refusal = refit(None, None, few, CLASSES)
        assert refusal.calibrator is None and "20 labels of each class" in refusal.reason
    result = refit(None, None, shifted.counts(0, 8), CLASSES)
    assert shifts(result) == pytest.approx([-1] * 3, abs=0.2)
    assert (result.reason, result.seen_until_ms) == ("first calibrator, from 8,000 labels", 8 * HOUR)


def test_a_good_calibrator_is_seldom_replaced(world):
    worlds = [world(seed=seed) for seed in range(10)]
    results = [refit(*still.calibrated(), still.counts(0, 12), CLASSES) for still in worlds]
    kept = [result for result in results if result.calibrator is None]
    assert len(kept) >= 8
    assert all("no candidate is clearly better" in r.reason and r.seen_until_ms is None for r in kept)


def test_after_a_change_recent_labels_are_favoured(world):
    changing = world(lambda logits, hours: logits + (hours > 40))
    result = refit(*changing.calibrated(), changing.counts(0, 70), CLASSES)
    assert "halving" in result.reason and "\n" not in result.reason
    assert shifts(result) == pytest.approx([1] * 3, abs=0.15)


def test_with_no_change_all_labels_count_alike(world):
    counts = world(lambda logits, hours: logits + 1).counts(0, 30)
    result = refit(Belief.at_face_value(1), None, counts, CLASSES)
    assert "all labels alike" in result.reason and result.calibrator.rows == 30_000


def test_a_candidate_must_predict_the_newest_labels_and_not_just_fit_the_rest(world):
    passing = world(lambda logits, hours: logits + 2 * ((hours > 0) & (hours < 15)))
    assert refit(*passing.calibrated(), passing.counts(0, 20), CLASSES).calibrator is None


def test_labels_that_the_incumbent_has_seen_cannot_judge_it(world):
    counts = world(lambda logits, hours: logits + 1).counts(0, 10)
    result = refit(Belief.at_face_value(1), None, counts, CLASSES, seen_until_ms=10 * HOUR)
    assert result.calibrator is None and "too few new labels" in result.reason
    assert result.seen_until_ms == 10 * HOUR
