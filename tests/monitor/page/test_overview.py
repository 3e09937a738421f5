"""Which models are called healthy."""

from dataclasses import replace

import pytest

from core.checks.reading import CheckState, Reading
from core.evaluation import Evaluation, Status, Withheld
from core.labels.diagnosis import Diagnosis, LabelStatus
from core.series import Series
from monitor.page.overview import overview
from monitor.running.health import Sample
from monitor.running.snapshot import Snapshot

WELL = Evaluation("m", Series("1"), "5m", 0, 100)
EMPTY = replace(WELL, predictions=0, withheld=Withheld(Status.NO_DATA, "empty"))
BLIND = replace(WELL, withheld=Withheld(Status.NO_CALIBRATOR, "no calibrator"))
OK = Reading("m", "1", "floor", "estimated_accuracy", "critical", True, CheckState.OK, "it is fine")
FIRING = replace(OK, state=CheckState.FIRING, is_firing=True, reason="it fell")


def seen(age_s=0, **changes):
    return overview(replace(Snapshot((WELL,), readings=(OK,), is_ready=True), **changes), age_s)


@pytest.mark.parametrize(
    ("changes", "health", "why"),
    [
        ({}, "healthy", "passes"),
        ({"readings": (OK, FIRING)}, "critical", "it fell"),
        ({"readings": (replace(FIRING, severity="warning"),)}, "warning", "it fell"),
        ({"readings": (replace(FIRING, state=CheckState.NO_DATA),), "evaluations": (EMPTY,)}, "critical", "it fell"),
        ({"readings": (replace(OK, state=CheckState.PENDING, reason="low"),)}, "pending", "low"),
        ({"readings": (OK, replace(OK, state=CheckState.NO_DATA, reason="few rows"))}, "partly_checked", "few rows"),
        ({"readings": (replace(OK, state=CheckState.CANNOT_ESTIMATE, reason="odd"),)}, "cannot_estimate", "odd"),
        ({"readings": ()}, "partly_checked", "No check"),
        ({"evaluations": (replace(WELL, window="1h"), EMPTY)}, "no_data", "last 5m"),
        ({"evaluations": (BLIND,)}, "cannot_estimate", "no calibrator"),
        ({"evaluations": (replace(WELL, gap="records were lost"),)}, "partly_checked", "were lost"),
        ({"diagnoses": {"m": Diagnosis(LabelStatus.UNMATCHED, "ids differ")}}, "partly_checked", "ids differ"),
        ({"samples": (Sample("cbpe_stale", {"model": "m"}, 1),)}, "stale", "cannot be read"),
        ({"samples": (Sample("cbpe_stale", {"model": "other"}, 1),)}, "healthy", "passes"),
        ({"samples": (Sample("cbpe_event_time_delay_seconds", {"model": "m"}, 3600),)}, "stale", "60 minutes"),
        ({"age_s": 90}, "stale", "stuck"),
    ],
)
def test_health_and_its_first_reason(changes, health, why):
    (model,) = seen(**changes)["models"]
    assert model["health"] == health
    assert why in model["versions"][0]["reasons"][0]["text"]


def test_the_monitors_own_problems_are_named():
    assert seen(samples=(Sample("cbpe_kafka_up", {}, 1),))["problems"] == []
    samples = Sample("cbpe_kafka_up", {}, 0), Sample("cbpe_trigger_outbox_age_seconds", {}, 1200)
    starting, kafka, trigger = seen(samples=samples, is_ready=False)["problems"]
    assert "starting" in starting
    assert "Kafka" in kafka
    assert "20 minutes" in trigger


def test_a_retired_version_does_not_count_against_its_model():
    (model,) = seen(evaluations=(replace(EMPTY, series=Series("0")), WELL))["models"]
    assert model["health"] == "healthy"
    assert [(each["version"], each["health"]) for each in model["versions"]] == [("1", "healthy"), ("0", "retired")]


def test_a_critical_checks_window_is_shown_before_a_warnings():
    readings = replace(FIRING, severity="warning", window="5m"), replace(FIRING, window="1h")
    (model,) = seen(evaluations=(WELL, replace(WELL, window="1h")), readings=readings)["models"]
    assert model["versions"][0]["window"] == "1h"


def test_the_worst_come_first_with_the_window_in_breach():
    evaluations = WELL, replace(WELL, model="z"), replace(WELL, model="z", window="1h")
    unevaluated = Sample("cbpe_predictions_total", {"model": "new"}, 0)
    readings = OK, replace(FIRING, model="z", window="1h")
    models = seen(evaluations=evaluations, readings=readings, samples=(unevaluated,))["models"]
    assert [(each["model"], each["health"]) for each in models] == [
        ("z", "critical"),
        ("new", "no_data"),
        ("m", "healthy"),
    ]
    assert models[0]["versions"][0]["window"] == "1h"
