"""Which labels are used, and what they show."""

import numpy as np
import pandas as pd
import pytest

from core.labels.policy import complete
from tests.oracles import binary_metrics, multiclass_metrics
from tests.simulation import HOUR_MS, START_MS, by_hour, draw_stream, labels_of, replay_of

STREAM = draw_stream(4, 600).round({"score": 2})  # no two scores share a bin, so ranks are exact


def truth(rows, weights=None):
    return without_losses(binary_metrics(rows.label.to_numpy(), rows.score.to_numpy(), weights))


def without_losses(metrics):
    """Those are taken at the middle of each bin."""
    return {name: value for name, value in metrics.items() if name not in ("brier_score", "log_loss")}


def assert_realized(realized, expected, tolerance=1e-9):
    assert {name: realized.metrics[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def width(evaluation):
    accuracy = evaluation.findings.estimated["accuracy"]
    return accuracy.upper - accuracy.lower


@pytest.mark.parametrize("weighted", [False, True])
def test_realized_metrics_equal_scikit_learns_after_corrections(run, weighted):
    stream = STREAM.assign(weight=np.random.default_rng(0).exponential(size=len(STREAM)))
    mistaken = labels_of(stream.assign(label=1 - stream.label)[::3], 0.5)
    fields = {"weight": "weight"} if weighted else {}
    evaluations = run(stream, pd.concat([labels_of(stream, 1), mistaken]), predictions=fields).evaluations
    for evaluation, rows in zip(evaluations, by_hour(stream), strict=True):
        assert_realized(evaluation.realized, truth(rows, rows.weight if weighted else None))
    assert [each.latest_realized and each.latest_realized.end_ms for each in evaluations] == [
        None,
        *(each.end_ms for each in evaluations[:-1]),
    ]
    assert evaluations[-1].latest_realized.metrics == pytest.approx(evaluations[-2].realized.metrics)


def test_multiclass_labels_are_realized_and_repair_the_estimate(run):
    rng, stream = np.random.default_rng(0), draw_stream(8, 600).drop(columns="score")
    scores = (rng.multinomial(17, rng.dirichlet([1, 1, 1], len(stream))) + 1) / 20
    stream[["score_a", "score_b", "score_c"]] = scores
    classes = rng.multinomial(1, scores**3 / (scores**3).sum(axis=1, keepdims=True)).argmax(axis=1)
    stream["label"] = np.array(["a", "b", "c"])[classes]
    first, *_, last = run(stream, labels_of(stream, 1)).evaluations
    expected = without_losses(multiclass_metrics(classes[-600:], scores[-600:]))
    assert_realized(last.realized, expected)
    assert first.findings.estimated["accuracy"].value < expected["accuracy"] - 0.1
    assert last.findings.estimated["accuracy"].value == pytest.approx(expected["accuracy"], abs=0.04)


@pytest.mark.parametrize(
    ("rows", "negatives", "positives", "is_complete"),
    [
        (10_000, 9900, 100, True),
        (10_000, 9896, 100, True),
        (10_000, 9850, 50, False),  # 99% labelled, yet most positives may be missing
        (10_000, 4950, 4950, True),
        (10_000, 9990, 0, False),
        (5, 5, 0, True),
        (5, 4, 0, False),
    ],
)
def test_a_period_is_complete_when_the_missing_cannot_matter_to_the_rarer_class(
    rows, negatives, positives, is_complete
):
    assert complete(np.array([rows], float), np.array([[negatives, positives]], float)).tolist() == [is_complete]


def test_small_periods_do_not_finish_first_for_lacking_the_slower_class():
    positives = np.random.default_rng(0).binomial(10, 0.05, 300)
    labelled = np.c_[10 - positives, positives * (np.arange(300) < 200)].astype(float)
    is_complete = complete(np.full(300, 10.0), labelled)
    assert is_complete[:200].all()
    assert not is_complete[210:].any()


def test_labels_of_incomplete_periods_change_no_estimate(run, reference):
    only_positives = labels_of(STREAM, 0)[STREAM.label == 1]
    blind = run(STREAM.drop(columns="label"), None, reference).evaluations
    for found, expected in zip(run(STREAM, only_positives, reference).evaluations, blind, strict=True):
        assert found.findings.estimated == expected.findings.estimated
        assert found.realized is found.latest_realized is None
        assert 0.2 < found.labelled_share < 0.4


def test_labels_that_never_quite_all_come_are_used_past_their_maturity(run):
    labels = labels_of(STREAM, 0.1).sample(frac=0.9, random_state=0)
    assert not any(each.latest_realized for each in run(STREAM, labels).evaluations)
    *young, mature, _ = run(STREAM, labels, policy={"maturity": "2h"}).evaluations
    assert not any(each.latest_realized for each in young)
    rows = by_hour(STREAM[STREAM.id.isin(labels.id)])[0]
    assert_realized(mature.latest_realized, truth(rows))
    assert mature.latest_realized.labelled_share == len(rows) / 600


def test_a_few_labels_that_never_come_need_no_setting(run):
    labelled = STREAM[STREAM.id % 200 > 0]
    for evaluation, rows in zip(run(STREAM, labels_of(labelled, 1)).evaluations, by_hour(labelled), strict=True):
        assert_realized(evaluation.realized, truth(rows))


@pytest.mark.parametrize(("label_field", "dropped"), [("label", []), ("", []), ("label", ["label"])])
def test_with_positives_only_no_label_by_maturity_means_negative(run, label_field, dropped):
    labels = labels_of(STREAM, 0.5)[STREAM.label == 1].drop(columns=dropped)
    policy = {"positives_only": True, "maturity": "1h", "label": label_field}
    first, second, *_, last = run(STREAM, labels, policy=policy).evaluations
    assert first.latest_realized is last.realized is None
    assert_realized(second.latest_realized, truth(by_hour(STREAM)[0]))


def test_with_positives_only_a_feed_that_matches_nothing_does_not_make_every_row_negative(run):
    labels = labels_of(STREAM, 0.5).assign(id=STREAM.id + 10_000, label=1)
    evaluations = run(STREAM, labels, policy={"positives_only": True, "maturity": "1h"}).evaluations
    assert not any(each.realized or each.latest_realized for each in evaluations)


def test_replay_holds_an_evaluation_only_until_its_labels_are_in(tmp_path):
    replay, steps = replay_of(tmp_path, STREAM, labels_of(STREAM, 1)), []
    replay.read()
    assert next(replay.evaluations(steps.append)).realized.labelled_share == 1
    assert len(steps) <= 2


def test_a_horizon_shorter_than_a_step_loses_no_label(run):
    evaluations = run(STREAM, labels_of(STREAM, 0.25), every="45m", policy={"horizon": "20m"}).evaluations
    for each in evaluations:
        assert_realized(each.realized, truth(STREAM[STREAM.timestamp.between(each.end_ms - HOUR_MS, each.end_ms - 1)]))


def test_labels_sampled_by_score_are_reweighted(run):
    stream = draw_stream(1, 40_000)
    sample = stream[np.random.default_rng(1).random(len(stream)) < np.where(stream.score > 0.7, 0.8, 0.1)]
    (evaluation,) = run(stream, labels_of(sample, 1), policy={"sampling": "by_score"}).evaluations
    expected = {name: truth(stream)[name] for name in ("accuracy", "recall", "precision", "roc_auc", "positive_rate")}
    assert truth(sample)["recall"] > expected["recall"] + 0.1
    assert_realized(evaluation.realized, expected, tolerance=0.02)


def test_small_windows_sampled_by_score_are_unbiased_too(run):
    stream = draw_stream(100, 300)
    sample = stream[np.random.default_rng(1).random(len(stream)) < np.where(stream.score >= 0.5, 0.6, 0.25)]
    evaluations = run(stream, labels_of(sample, 100), policy={"sampling": "by_score"}).evaluations
    recalls = [each.realized.metrics["recall"] for each in evaluations]
    assert truth(sample)["recall"] > truth(stream)["recall"] + 0.07
    assert np.mean(recalls) == pytest.approx(truth(stream)["recall"], abs=0.03)


@pytest.mark.parametrize("policy", [{"sampling": "by_score"}, {"maturity": "1s"}])
def test_labels_of_flagged_rows_alone_show_only_precision(run, policy):
    first, *_ = run(STREAM, labels_of(STREAM, 1)[STREAM.score >= 0.5], policy=policy).evaluations
    assert first.realized.metrics == pytest.approx({"precision": truth(by_hour(STREAM)[0])["precision"]})


def test_an_estimate_closes_in_on_the_realized_value_as_its_own_labels_come(run, reference):
    stream, widths = by_hour(STREAM)[0], []
    for share in 0.05, 0.5, 0.9, 1:
        labels = labels_of(stream.sample(frac=share, random_state=0), 0)
        (evaluation,) = run(stream, labels, reference, policy={"sampling": "random"}).evaluations
        widths.append(width(evaluation))
    assert widths[0] > widths[1] > widths[2] > widths[3] == 0
    assert {name: evaluation.findings.estimated[name].value for name in truth(stream)} == pytest.approx(truth(stream))


def test_labels_within_predictions_are_used(run):
    for evaluation, rows in zip(run(STREAM).evaluations, by_hour(STREAM), strict=True):
        assert evaluation.findings.estimated["f1"] == pytest.approx([truth(rows)["f1"]] * 3)
        assert_realized(evaluation.latest_realized, truth(rows))


@pytest.mark.parametrize("servers_threshold", [0.5, 0.3])
def test_a_label_field_that_echoes_the_decision_is_not_the_truth(run, servers_threshold):
    replay, evaluations = run(STREAM.assign(label=(STREAM.score >= servers_threshold).astype(int)))
    for found, blind in zip(evaluations, run(STREAM.drop(columns="label")).evaluations, strict=True):
        assert found.findings.estimated == blind.findings.estimated
        assert found.realized is found.latest_realized is None
    assert replay.diagnosis().status == "echo"


@pytest.mark.parametrize("policy", [{}, {"sampling": "random"}, {"positives_only": True, "maturity": "1h"}])
def test_changing_later_labels_changes_no_earlier_estimate(run, reference, policy):
    rng, stream, cut_ms = np.random.default_rng(0), draw_stream(8, 300, shift=1), START_MS + 6 * HOUR_MS
    labels = labels_of(stream, rng.uniform(0, 1.5, len(stream)))
    earlier, later = labels[labels.timestamp < cut_ms], labels[labels.timestamp >= cut_ms]
    corrections = earlier[::2].assign(label=1 - earlier.label, timestamp=cut_ms)
    changed = pd.concat([earlier, later[::2].assign(label=1), corrections, corrections[::2].assign(label=None)])

    def as_said_at_the_time(labels):
        documents = (each.to_json() for each in run(stream, labels, reference, policy=policy).evaluations)
        return [{key: value for key, value in each.items() if not key.startswith("realized")} for each in documents]

    one, other = as_said_at_the_time(labels), as_said_at_the_time(changed)
    assert one[:6] == other[:6]
    assert one[6]["estimated"] != other[6]["estimated"]
