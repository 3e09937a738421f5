import json

import numpy as np

from core.times import iso_time
from monitor.page.timeline import Timeline, incidents

HOUR_MS = 3_600_000


def at(hour):
    return iso_time(hour * HOUR_MS)


def entry(hour, value=0.9, **more):
    estimated = {"accuracy": {"value": value, "lower": value - 0.01, "upper": value + 0.01}} if value else {}
    return {"end": at(hour), "status": "ok" if value else "no_data", "estimated": estimated} | more


def drawn(entries, window="1h"):
    timeline = Timeline(window)
    for each in entries:
        timeline.add(each)
    return timeline.to_json()


def test_lines_break_where_there_was_no_estimate_or_no_monitor():
    found = drawn([entry(1), entry(2, None), entry(3, None), entry(4, realized={"accuracy": 0.8}), entry(5), entry(9)])
    lines = found["metrics"]["accuracy"]
    assert lines["estimated"]["end"] == [at(1), None, at(4), at(5), None, at(9)]
    assert (lines["realized"]["end"], lines["realized"]["value"]) == ([at(4)], [0.8])
    gaps = [(each["since"], each["until"], each["status"]) for each in found["gaps"]]
    assert gaps == [(at(5), at(9), "not_recorded"), (at(1), at(3), "no_data")]


def test_steps_longer_than_the_window_are_not_gaps():
    assert None not in drawn([entry(1), entry(2), entry(3)], "5m")["metrics"]["accuracy"]["estimated"]["end"]


def test_a_change_of_calibrator_is_marked_once():
    found = drawn([entry(1, calibrator=1), entry(2, None), entry(3, calibrator=1), entry(4, calibrator=2)])
    assert found["calibrators"] == [{"at": at(4), "number": 2}]


def test_a_long_past_stays_small_and_keeps_every_dip():
    values, dips = np.random.default_rng(0).normal(0.9, 0.003, 50_000), np.arange(777, 50_000, 1000)
    values[dips], values[::7] = 0.5, 0
    found = drawn(entry(hour, value, calibrator=hour + 1) for hour, value in enumerate(values.tolist()))
    line = found["metrics"]["accuracy"]["estimated"]
    shown = [end for end, value in zip(line["end"], line["value"], strict=True) if value == 0.5]
    assert shown == [at(hour) for hour in np.flatnonzero(values == 0.5).tolist()]
    assert len(shown) > 40
    assert line["thinned"]
    assert len(json.dumps(found)) < 100_000


def test_values_near_one_keep_their_distance_from_it():
    assert drawn([entry(1, 0.99999912)])["metrics"]["accuracy"]["estimated"]["value"] == [0.99999912]


def test_firings_pair_up_into_incidents():
    def firing(check, hour, fired):
        return {
            "check": check,
            "severity": "critical",
            "reason": "r",
            "at": at(hour),
            "since": at(hour - 1),
            "fired": fired,
        }

    firings = [firing("gone", 1, False), firing("a", 2, True), firing("b", 3, True), firing("a", 4, False)]
    readings = [firing("b", 3, True) | {"firing": True}, firing("old", 1, True) | {"firing": True}]
    found = [(each["check"], each["since"], each.get("until")) for each in incidents(firings, readings)["shown"]]
    assert found == [("b", at(2), None), ("a", at(1), at(4)), ("old", at(0), None)]
