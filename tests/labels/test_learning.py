"""Refits, the signs that an estimate is wrong, the diagnosis of labels, and the backtest."""

from concurrent.futures import Future

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import ks_2samp

from benchmarks.bias import NO_LABELS, compare, true_metrics
from core.rows import Rows
from core.spline_fit import fit_rows
from core.spline_settings import SplineSettings
from monitor.calibration.learner import at_once
from monitor.calibration.store import CalibratorStore
from monitor.replay.terminal import show_replay
from tests.harness.calibrators import draft
from tests.simulation import START_MS, by_hour, draw_stream, labels_of, replay_of

SHIFTED = draw_stream(10, 500, shift=-3)
SHORT = draw_stream(3, 300)


def calibrator_of(replay, version=""):
    return replay.model.learner.in_use(version)


def accuracy_error(evaluation):
    return abs(evaluation.findings.estimated["accuracy"].value - evaluation.realized.metrics["accuracy"])


def test_a_refit_is_published_with_its_reason_and_repairs_the_estimate(run, reference):
    replay, (first, *_, last) = run(SHIFTED, labels_of(SHIFTED, 1), reference)
    assert replay.model.learner.refits["published"] >= 1
    assert "held out" in calibrator_of(replay).reason
    assert accuracy_error(last) < 0.03 < 0.06 < accuracy_error(first)


def test_a_refit_is_declined_when_nothing_has_changed(run, reference):
    stream = draw_stream(10, 500)
    replay, _ = run(stream, labels_of(stream, 1), reference)
    assert replay.model.learner.refits["declined"] >= 3
    assert calibrator_of(replay).reason == "fitted on reference.parquet"


def test_refits_can_be_turned_off(run, reference):
    replay, _ = run(SHIFTED, labels_of(SHIFTED, 1), reference, refit=False)
    assert calibrator_of(replay).reason == "fitted on reference.parquet"


@pytest.mark.parametrize("is_pinned", [True, False])
def test_only_a_pinned_calibrator_stays(run, reference, tmp_path, is_pinned):
    store = CalibratorStore(tmp_path / "store")
    calibrator = fit_rows(reference[["score"]].to_numpy(), reference.label.to_numpy(), ("0", "1"))
    store.publish(draft("fraud", "", calibrator, "by hand"))
    if is_pinned:
        store.pin("fraud", "", 1)
    replay, _ = run(SHIFTED, labels_of(SHIFTED, 1), store=store, assume_calibrated=False)
    assert (calibrator_of(replay).reason == "by hand") == is_pinned


def test_a_refit_keeps_the_options_of_the_stored_calibrator(run, reference, tmp_path):
    store = CalibratorStore(tmp_path / "store")
    settings = SplineSettings(monotone=True, n_knots=np.int64(3), added_knots=np.array([0.5]))
    calibrator = fit_rows(reference[["score"]].to_numpy(), reference.label.to_numpy(), ("0", "1"), None, settings)
    store.publish(draft("fraud", "", calibrator, "by hand"))
    latest = calibrator_of(run(SHIFTED, labels_of(SHIFTED, 1), store=store, assume_calibrated=False)[0])
    assert "held out" in latest.reason and latest.calibrator.settings.monotone
    assert len(latest.calibrator.curves[0].knots) == len(calibrator.curves[0].knots) < 8


def test_a_version_with_no_reference_gains_a_calibrator(run, reference):
    stream = SHIFTED.assign(version=np.where(SHIFTED.id < 2000, "old", "new"))
    replay, evaluations = run(stream, labels_of(stream, 1), reference)
    first, *rest = (each for each in evaluations if each.series.version == "new")
    assert (first.status, {each.status for each in rest}) == ("no_calibrator", {"ok"})
    assert accuracy_error(rest[-1]) < 0.04
    assert calibrator_of(replay, "new").reference is None


def test_concept_drift_is_flagged_after_a_change_though_a_refit_follows_it(run, reference):
    stream = draw_stream(20, 500, shift=np.repeat([0, -2], 10))
    replay, evaluations = run(stream, labels_of(stream, 1), reference, refit_every="1h")
    flags = [each.concept_drift for each in evaluations]
    assert flags[:11] == [None] + [False] * 10
    assert all(flags[13:])
    assert replay.model.learner.refits["published"] >= 1


@pytest.mark.parametrize("positive_rate", [0.02, 0.4])
def test_concept_drift_stays_quiet_without_a_change(run, positive_rate):
    stream, reference = (
        draw_stream(30, 500, positive_rate),
        draw_stream(12, 1000, positive_rate, seed=1, first_hour=-12),
    )
    evaluations = run(stream, labels_of(stream, 1), reference).evaluations
    assert {each.concept_drift for each in evaluations[1:]} == {False}


def test_the_gap_is_of_the_calibrator_that_the_rows_met(run):
    stream = SHIFTED[:3000]
    _, second, *_ = run(stream, labels_of(stream, 1)).evaluations
    rows = by_hour(stream)[0]
    expected = np.maximum(rows.score, 1 - rows.score).mean() - true_metrics(rows)["accuracy"]
    assert second.latest_realized.gaps["accuracy"] == pytest.approx(expected, abs=0.002)
    assert second.latest_realized.calibration_error == pytest.approx((rows.score - rows.label).mean(), abs=0.02)


def test_score_drift_is_the_kolmogorov_smirnov_distance(run, reference):
    stream = SHORT.drop(columns="label").assign(score=expit(logit(SHORT.score) + SHORT.id // 300))
    for evaluation, rows in zip(run(stream, None, reference).evaluations, by_hour(stream), strict=True):
        assert evaluation.score_drift == pytest.approx(ks_2samp(rows.score, reference.score).statistic, abs=0.005)


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        (0.37, "constant"),
        (SHORT.score.round(), "hard 0s and 1s"),
        (SHORT.score / 1e9, "outside"),
        (np.maximum(SHORT.score, 1 - SHORT.score), "winning"),
    ],
)
def test_broken_scores_are_withheld_for_as_long_as_they_last(run, reference, scores, cause):
    stream = SHORT.drop(columns="label").assign(score=SHORT.score.mask(SHORT.id // 300 == 1, scores))
    before, broken, after = run(stream, None, reference).evaluations
    assert (before.status, broken.status, after.status) == ("ok", "broken_scores", "ok")
    assert cause in broken.withheld.reason
    assert not broken.findings.estimated


def test_scores_that_were_always_nearly_constant_are_not_broken(run):
    stream = draw_stream(12, 1000, 0.002)
    stream["score"] = stream.score.mask(stream.score < 0.3, 0.001)
    (evaluation,) = run(stream[-1000:].drop(columns="label"), None, stream[:-1000]).evaluations
    assert (stream[-1000:].score == 0.001).mean() >= 0.99
    assert evaluation.status == "ok"


LABELS = labels_of(SHORT, 0.1)


@pytest.mark.parametrize(
    ("labels", "policy", "status", "advice"),
    [
        (LABELS, {}, "ok", ""),
        (LABELS[:5].assign(id=-1), {}, "waiting", "yet"),
        (LABELS.assign(id=LABELS.id + 10_000), {}, "unmatched", "same `id`"),
        (LABELS, {"horizon": "1m"}, "unmatched", "`horizon`"),
        (LABELS.assign(timestamp=["2026-01-01T01:00"] * 10 + ["soon"] * 890), {}, "rejected", "soon"),
        (LABELS.assign(label=np.nan), {}, "rejected", "null"),
        (LABELS[::2], {}, "incomplete", "`sampling"),
        (LABELS[::2], {"maturity": "1d"}, "incomplete", "not reached `maturity`"),
        (LABELS[::2], {"sampling": "random"}, "ok", ""),
    ],
)
def test_the_diagnosis_says_why_labels_are_not_used(run, labels, policy, status, advice):
    diagnosis = run(SHORT, labels, policy=policy).replay.diagnosis()
    assert diagnosis.status == status
    assert advice in diagnosis.reason


def test_there_is_no_diagnosis_with_no_sign_of_labels(run):
    assert run(SHORT.drop(columns="label")).replay.diagnosis() is None


def test_the_backtest_equals_a_recomputation(run, reference):
    stream, reference = SHIFTED.round({"score": 2}), reference.round({"score": 2})
    replay, evaluations = run(stream, labels_of(stream, 2), reference)
    results = list(replay.backtest.results())
    assert {result.metric for result in results} == {"accuracy", "roc_auc", "f1"}
    truths = list(map(true_metrics, by_hour(stream)))
    for result in results:
        truth, at_first = np.array([each[result.metric] for each in truths]), true_metrics(reference)[result.metric]
        value, lower, upper = np.array([each.findings.estimated[result.metric] for each in evaluations]).T
        error, *naive = (
            abs(guess - truth).mean() for guess in (value, at_first, np.r_[at_first, at_first, truth[:-2]])
        )
        held = np.mean((lower - 1e-9 <= truth) & (truth <= upper + 1e-9))
        assert result[2:] == pytest.approx((10, error, held, *naive, bool(error < min(naive))))


def test_replay_ends_with_the_backtest(tmp_path, reference, capsys):
    show_replay(replay := replay_of(tmp_path, SHORT, labels_of(SHORT, 1), reference), None)
    output, (*_, last) = capsys.readouterr().out, replay.backtest.results()
    assert "900 received, 900 matched" in output
    assert output.splitlines()[-1].split()[:5] == ["1h", last.metric, "3", f"{last.coverage:.0%}", f"{last.error:.4f}"]


@pytest.mark.parametrize(("drifts", "positive_rate"), [(False, 0.3), (True, 0.03)])
def test_biased_labels_are_no_worse_than_none(tmp_path, drifts, positive_rate):
    outcomes = compare(tmp_path, drifts, positive_rate, per_hour=400, hours=24, seeds=1)
    blind = outcomes.pop(NO_LABELS)
    assert len(outcomes) == 3
    assert all(outcome.is_no_worse_than(blind) for outcome in outcomes.values()), (blind, outcomes)


def test_a_study_that_fails_is_tried_again_later_and_stops_nothing(tmp_path, caplog):
    replay, failed = replay_of(tmp_path, draw_stream(1, 100)), Future()
    replay.read()
    replay.model.add(Rows(np.full((1, 1), 0.5), np.array([START_MS])))
    learner, version = replay.model.learner, replay.model.engine.version("")
    failed.set_exception(np.linalg.LinAlgError("singular"))

    assert not learner.step([""], 0, lambda study: failed)
    assert "singular" in caplog.text
    assert not learner.step([""], 1000, at_once)
    assert learner.step([""], 60_000, at_once)
    assert version.lesson.drift is not None
