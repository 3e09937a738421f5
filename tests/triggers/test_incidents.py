"""Timelines of readings, and the triggers that they make."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.triggers.incidents import Incidents
from tests.triggers.readings import reading

MINUTE = 60_000
STEPS = {
    ".": [reading("ok")],
    "p": [reading("pending", value=0.7)],
    "F": [reading()],
    "2": [reading(), reading(check="auc")],
    "B": [reading("ok"), reading(check="auc")],
    "c": [reading(value=0.9)],  # waiting to clear
    "n": [reading("no_data", is_firing=True, value=None)],
    "w": [reading(retrain=False)],
    "d": [reading(check="drift", value=1.0, floor=None)],
    "-": [],
}


def events_of(timeline, catching_up=(), restarts=False):
    """One step a minute, with a cool-down of five."""
    incidents, events = Incidents("m", {"team": "risk"}, 5 * MINUTE), {}
    for minute, step in enumerate(timeline):
        for event in incidents.step(STEPS[step], minute * MINUTE, minute in catching_up):
            events[minute] = json.loads(event.body)
        if restarts:
            stored, incidents = incidents.stored(), Incidents("m", {"team": "risk"}, 5 * MINUTE)
            incidents.restore(stored)
    return events


def drawn(timeline, *options, **named):
    events = events_of(timeline, *options, **named)
    return {minute: event["data"].get("reason", "fired") for minute, event in events.items()}


@pytest.mark.parametrize(
    ("timeline", "expected"),
    [
        (".pFFF..", {2: "fired", 5: "recovered"}),
        ("F2BB2F.", {0: "fired", 6: "recovered"}),
        ("FnnFcc.", {0: "fired", 6: "recovered"}),
        ("F.FF...", {0: "fired", 1: "recovered"}),
        ("F.FFFFF.", {0: "fired", 1: "recovered", 5: "fired", 7: "recovered"}),
        ("F.FFFcc.", {0: "fired", 1: "recovered"}),
        ("F.FFFnnF", {0: "fired", 1: "recovered", 7: "fired"}),
        ("FFFFFF.F", {0: "fired", 6: "recovered", 7: "fired"}),
        ("FF--", {0: "fired", 2: "retired"}),
        ("ww.dd", {3: "fired"}),
    ],
)
def test_one_incident_makes_one_retrain(timeline, expected):
    assert drawn(timeline) == expected


def test_catching_up_triggers_only_for_what_is_still_wrong():
    assert drawn("FF.FFcc.", range(5)) == {}
    assert drawn("FF.FFFF.", range(5)) == {5: "fired", 7: "recovered"}
    assert drawn("F.F.F.F.", range(1, 7)) == {0: "fired", 7: "recovered"}


@given(st.text("".join(STEPS), max_size=40), st.sets(st.integers(0, 40)))
def test_events_pair_up_and_keep_their_distance_across_restarts(timeline, catching_up):
    events = events_of(timeline, catching_up, restarts=True)
    assert drawn(timeline, catching_up, restarts=True) == drawn(timeline, catching_up)
    minutes, in_order = list(events), list(events.values())
    assert all(later - earlier >= 5 for earlier, later in zip(minutes[::2], minutes[2::2], strict=False))
    assert all(each["type"] == "cbpe.retrain.fired" for each in in_order[::2])
    assert all(b["data"]["fired_id"] == a["id"] for a, b in zip(in_order[::2], in_order[1::2], strict=False))


def test_what_the_events_carry():
    fired, cleared = events_of("..F2B.").values()
    assert fired["data"] == {
        "model": "m",
        "version": "v1",
        "checks": [reading().to_json()],
        "evaluation": reading().evaluation.to_json(),
        "calibrator": 4,
        "tags": {"team": "risk"},
        "retrain_on": {"start": "1970-01-01T00:00:00Z", "end": "1970-01-01T00:02:00Z"},
    }
    assert cleared["data"]["checks"] == [reading("ok").to_json(), {"check": "auc"}]
    assert events_of("..F")[2]["id"] != fired["id"]
    assert events_of("Fw")[1]["data"]["reason"] == "reconfigured"


def test_versions_have_incidents_of_their_own():
    incidents = Incidents("m", {}, 5 * MINUTE)
    assert len(incidents.step([reading()], 0, False)) == 1
    events = incidents.step([reading(version="v2")], 1, False)
    assert [(event.key, event.kind) for event in events] == [("m/v1", "cleared"), ("m/v2", "fired")]
