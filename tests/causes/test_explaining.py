import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

from core.checks.reading import CheckState, Reading
from core.labels.settings import LabelPolicy
from core.metrics import metrics_for
from core.rows import Values
from monitor.triggers.incidents import Incidents
from tests.causes.world import HOUR, Model, draw, in_country, named, reference_of


def explained(before, after, metric="estimated_accuracy", **settings):
    model = Model(reference_of(before), **settings)
    model.take(after)
    return model.explain(metric)


@pytest.mark.parametrize(("classes", "weighted"), [(2, False), (2, True), (4, False), (3, True)])
def test_every_metrics_shares_add_up_to_the_change_in_its_estimate(classes, weighted):
    kind = {"classes": classes, "weighted": weighted}
    model = Model(reference_of(draw(1, 20_000, **kind)), **kind)
    model.take(draw(2, 20_000, weak=in_country("de"), **kind))
    evaluation = model.evaluate()
    for metric in metrics_for(classes):
        found = evaluation.scene.explain(f"estimated_{metric}").to_json()
        assert len(found["fields"]) == 3
        for field in found["fields"]:
            assert field["after"] == pytest.approx(evaluation.findings.estimated[metric].value)
            assert sum(each["mix"] + each["rate"] for each in field["values"]) == pytest.approx(field["change"])
        if metric in ("accuracy", "roc_auc", "f1", "mcc", "log_loss", "average_precision"):
            assert named(found) == [("country", "de")], metric
            assert found["causes"][0]["rate"] == pytest.approx(found["causes"][0]["change"], rel=0.3)


def test_shares_of_accuracy_are_those_of_the_textbook_decomposition():
    before = draw(1, 40_000, weak=in_country("br"))
    after = draw(2, 40_000, weak=lambda c, _: np.isin(c, ["br", "de"]), mix=[0.4, 0.1, 0.1, 0.2, 0.2])
    field = next(each for each in explained(before, after)["fields"] if each["field"] == "country")
    assert field["before"] == pytest.approx(accuracy_score(before.labels, before.scores[:, 0] >= 0.5))
    codes, chances = zip(
        *((r.segments[0].codes, 0.5 + abs(r.scores[:, 0] - 0.5)) for r in (before, after)), strict=True
    )
    traffic = np.array([np.bincount(each) / len(each) for each in codes])
    levels = np.array([np.bincount(c, p) / np.bincount(c) for c, p in zip(codes, chances, strict=True)])
    mix = (traffic[1] - traffic[0]) * (levels.mean(axis=0) - levels.mean(axis=0) @ traffic.mean(axis=0))
    values = sorted(field["values"], key=lambda each: each["value"])
    assert [each["mix"] for each in values] == pytest.approx(mix, abs=2e-4)
    assert [each["rate"] for each in values] == pytest.approx(traffic.mean(axis=0) * (levels[1] - levels[0]), abs=1e-3)


def test_a_weak_segment_that_grows_is_blamed_for_there_being_more_of_it():
    weak = in_country("br")
    found = explained(draw(1, weak=weak), draw(2, weak=weak, mix=[0.6, 0.1, 0.1, 0.1, 0.1]))
    assert named(found) == [("country", "br")]
    assert found["causes"][0]["mix"] < -5 * abs(found["causes"][0]["rate"])
    assert "of the traffic" in found["causes"][0]["reason"]


def test_a_run_of_ranges_is_one_cause():
    (cause,) = explained(draw(1, 20_000), draw(2, 20_000, weak=lambda _, amounts: amounts > 34))["causes"]
    assert (cause["kind"], cause["field"]) == ("feature", "amount")
    assert cause["traffic_after"] == pytest.approx(0.3, abs=0.03)


def test_two_incidents_are_both_named():
    found = explained(draw(1, 20_000), draw(2, 20_000, weak=lambda c, _: np.isin(c, ["br", "jp"])))
    assert sorted(named(found)) == [("country", "br"), ("country", "jp")]


def test_an_input_that_goes_wholly_missing_is_blamed_only_if_the_metric_moves():
    for weak, expected in (None, []), (lambda c, _: c != "", [("amount", "(missing)")]):
        rows = draw(2, weak=weak)
        rows = replace(rows, features=(Values(np.full(len(rows), np.nan)), rows.features[1]))
        assert named(explained(draw(1), rows)) == expected


def test_neither_drift_nor_an_even_change_is_blamed():
    rows = draw(2, 40_000, weak=lambda c, _: c != "", mix=[0.6, 0.1, 0.1, 0.1, 0.1])
    found = explained(draw(1, 40_000), replace(rows, features=(Values(rows.features[0].numbers * 3), rows.features[1])))
    assert found["fields"][0]["change"] < -0.1
    assert named(found) == []
    assert "beyond chance" in found["reason"]


@pytest.mark.parametrize(("classes", "weighted", "count"), [(2, False, 300), (2, True, 3000), (3, False, 1000)])
def test_with_no_incident_a_cause_is_seldom_named(classes, weighted, count):
    kind = {"classes": classes, "weighted": weighted, "mix": [0.005, 0.015, 0.08, 0.3, 0.6]}
    pairs = ((draw(seed, count, **kind), draw(100 + seed, 3000, **kind)) for seed in range(20))
    assert sum(bool(explained(*pair, classes=classes, weighted=weighted)["causes"]) for pair in pairs) <= 1


def test_the_reference_is_decided_by_the_models_threshold():
    found = explained(draw(1, 20_000), draw(2, 20_000, weak=in_country("de")), "estimated_precision", threshold=0.2)
    assert named(found) == [("country", "de")]
    assert found["causes"][0]["share"] == pytest.approx(found["causes"][0]["change"], rel=0.25)


def test_fields_that_the_reference_lacks_are_compared_with_an_earlier_window():
    model = Model(reference_of(draw(1), segments=(), features=("amount",)))
    model.take(draw(2))
    assert [each["field"] for each in model.explain()["fields"]] == ["amount"]
    model.take(draw(3, hour=1, weak=in_country("fr")))
    found = model.explain()
    assert {f["field"]: f["against"] for f in found["fields"]} == {
        "amount": "reference",
        "country": "earlier",
        "device": "earlier",
    }
    assert named(found) == [("country", "fr")]


def test_a_long_incident_is_compared_with_a_window_from_before_it_even_after_a_restart():
    model = Model()
    for hour in range(30):
        model.take(draw(hour, 1500, hour, weak=in_country("fr") if hour >= 10 else None))
    restored = Model()
    restored.engine.restore(model.engine.stored())
    restored.engine.advance(model.engine.now_ms)
    assert len(restored.engine.version("").traces.earlier) <= 6
    assert named(restored.explain()) == []
    assert named(restored.explain(since_ms=11 * HOUR)) == [("country", "fr")]
    assert restored.explain(since_ms=11 * HOUR) == model.explain(since_ms=11 * HOUR)


@pytest.mark.parametrize("has_reference", [True, False])
def test_late_labels_name_the_segment_that_scores_cannot(has_reference):
    model = Model(reference_of(draw(0, 20_000)) if has_reference else None, labels=LabelPolicy(is_joined=True))
    hours = [draw(1, 20_000), draw(2, 20_000, 1, misfit="jp"), draw(3, 500, 5)]
    placed = list(map(model.take, hours))
    assert "no realized" in model.explain("realized_accuracy")["reason"]
    for rows, where in zip(hours[:2], placed, strict=False):
        model.label(where, rows.labels)
    found = model.explain("realized_recall")
    assert named(found) == [("country", "jp")]
    assert found["causes"][0]["from_labels"]
    assert found["causes"][0]["after"] == pytest.approx(model.evaluate().latest_realized.metrics["recall"])


def test_a_trigger_has_the_causes_of_the_metric_whose_check_fired():
    model = Model(reference_of(draw(1)))
    model.take(draw(2, weak=in_country("de")))
    about = "fraud", "", "ranking", "estimated_roc_auc", "critical", True, CheckState.FIRING, "it fell", True, 0
    reading = Reading(*about, value=0.8, floor=0.9, evaluation=model.evaluate())
    (event,) = Incidents("fraud", {}, 0).step([reading], HOUR, is_catching_up=False)
    (cause,) = json.loads(event.body)["data"]["causes"]
    assert (cause["value"], cause["metric"]) == ("de", "estimated_roc_auc")


def test_a_value_that_replaces_another_names_the_others_share_too():
    before, weak = draw(1, mix=[1, 0, 0, 0, 0]), in_country("de")
    (replaced,) = explained(before, draw(2, weak=weak, mix=[0, 1, 0, 0, 0]))["causes"]
    assert replaced["reason"].endswith(f"became rarer account for {replaced['change'] - replaced['share']:+.3g}")
    (joined,) = explained(before, draw(2, weak=weak, mix=[0.8, 0.2, 0, 0, 0]))["causes"]
    assert joined["reason"].endswith("of the traffic")
