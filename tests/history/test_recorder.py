"""What is recorded, against a recount of the rows and scikit-learn."""

import time
from datetime import datetime
from itertools import count

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from core.durations import duration_ms
from core.rows import UNKNOWN
from core.version import Version
from monitor.history.settings import HistorySettings

MINUTE, HOUR = 60_000, 3_600_000
START = 1_767_225_600_000


def stream(minutes, rows=2000, start=START, seed=0):
    random = np.random.default_rng(seed)
    scores = random.beta(2, 2, rows)
    return np.sort(random.integers(start, start + minutes * MINUTE, rows)), scores, random.binomial(1, scores)


def end_ms(row):
    return round(datetime.fromisoformat(row["end"]).timestamp() * 1000)


def minutes(rows):
    return [(end_ms(row) - START) // MINUTE for row in rows]


def inside(row, times):
    return (times >= end_ms(row) - duration_ms(row["window"])) & (times < end_ms(row))


def assert_realized(rows, times, scores, labels):
    assert rows
    for row in rows:
        truth, given = labels[inside(row, times)], scores[inside(row, times)]
        assert row["realized"]["accuracy"] == pytest.approx(accuracy_score(truth, given >= 0.5))
        assert row["realized"]["roc_auc"] == pytest.approx(roc_auc_score(truth, given), abs=0.004)


@pytest.mark.parametrize("tick_ms", [7_001, 10 * MINUTE])
def test_each_row_is_its_whole_window_however_time_moves(recording, tick_ms):
    (times, scores, _), run = stream(8), recording()
    for now in range(START + tick_ms, START + 8 * MINUTE + tick_ms, tick_ms):
        arrived = (times >= now - tick_ms) & (times < now)
        run.add(times[arrived], scores[arrived])
        run.tick(min(now, START + 8 * MINUTE))

    assert minutes(run.rows(window="1m")) == minutes(run.rows(window="5m")) == list(range(1, 9))
    for row in run.rows():
        given = scores[inside(row, times)]
        assert (row["predictions"], row["tags"], "realized" in row) == (len(given), {"team": "risk"}, False)
        assert row["estimated"]["accuracy"]["value"] == pytest.approx(np.maximum(given, 1 - given).mean(), abs=0.001)


def test_empty_stretches_are_neither_recorded_nor_visited(recording):
    run, years = recording(), 20 * 365 * 24 * 60
    for start in START - years * MINUTE, START:
        run.add(*stream(1, 50, start)[:2])
    run.tick(START + HOUR)

    assert minutes(run.rows(window="5m", since="2026-01-01")) == [1, 2, 3, 4, 5]
    assert run.recorder.skipped == 0


def test_a_window_that_began_before_reading_did_is_left_out(recording):
    run = recording()
    run.recorder.note_first_offsets([0, 1234])
    run.add(*stream(8, start=START + 30_000)[:2])
    run.tick(START + 8 * MINUTE)

    assert minutes(run.rows(window="1m")) == list(range(2, 9))
    assert minutes(run.rows(window="5m")) == [6, 7, 8]


def test_a_window_that_is_added_is_recorded_once_it_is_whole(recording):
    (times, scores, _), first = stream(9), recording(windows=("1m",))
    is_early = times < START + 2 * MINUTE
    first.add(times[is_early], scores[is_early])
    first.tick(START + 2 * MINUTE)

    second = recording(first.stored())
    second.add(times[~is_early], scores[~is_early])
    second.tick(START + 9 * MINUTE)

    assert minutes(second.rows(window="5m")) == [7, 8, 9]


def test_realized_values_follow_the_labels_and_estimates_stay(recording):
    (times, scores, labels), run = stream(8), recording()
    placed = run.add(times, scores)
    run.tick(START + 8 * MINUTE)
    blind = run.rows()

    run.label(placed, labels)
    run.tick(START + HOUR)
    assert_realized(run.rows(), times, scores, labels)

    corrected = np.where(times // MINUTE == START // MINUTE + 2, 1 - labels, labels)
    run.label(placed, corrected, labels)
    run.tick(START + 2 * HOUR)
    rows = run.rows(until=blind[-1]["end"])
    assert_realized(rows, times, scores, corrected)
    assert [{name: row[name] for name in before} for row, before in zip(rows, blind, strict=True)] == blind

    run.label(placed, np.full(len(labels), UNKNOWN), corrected)
    run.tick(START + 3 * HOUR)
    assert run.rows(until=blind[-1]["end"]) == blind


def test_a_change_costs_only_the_windows_that_hold_it(recording, monkeypatch):
    (times, scores, labels), run = stream(30), recording()
    placed = run.add(times, scores)
    run.label(placed, labels)
    run.tick(START + HOUR)
    asked, realized_between = [], Version.realized_between
    monkeypatch.setattr(Version, "realized_between", lambda *given: asked.append(given) or realized_between(*given))

    run.tick(START + 2 * HOUR)
    run.label(placed[500:501], 1 - labels[500:501], labels[500:501])
    run.tick(START + 3 * HOUR)

    assert len(asked) == 1 + 5


def test_labels_that_were_committed_are_filled_in_after_a_crash(recording):
    (times, scores, labels), first = stream(4), recording()
    placed = first.add(times, scores)
    first.tick(START + 4 * MINUTE)
    first.label(placed, labels)
    parts = first.stored()
    assert not any("realized" in row for row in first.rows())

    second = recording(parts)
    second.tick(START + 4 * MINUTE)
    assert_realized(second.rows(), times, scores, labels)


def test_reading_again_adds_and_revises_nothing(recording):
    (times, scores, labels), first = stream(4), recording()
    first.add(times, scores)
    first.tick(START + 4 * MINUTE)
    before = first.rows()

    again = recording(threshold=0.9, meaning={"threshold": 0.9})
    again.label(again.add(times, scores), labels)
    again.tick(START + 4 * MINUTE)

    assert again.rows() == before


def test_a_window_is_not_realized_from_only_its_later_rows(recording):
    (times, scores, labels), run = stream(8), recording(is_joined=False)
    is_early = times < START + 2 * MINUTE
    run.add(times[is_early], scores[is_early])
    run.tick(START + 2 * MINUTE)
    run.add(times[~is_early], scores[~is_early], labels=labels[~is_early].astype(np.int8))
    run.tick(START + 8 * MINUTE)

    realized = [row for row in run.rows(window="5m") if "realized" in row]
    assert minutes(realized) == [7, 8]
    assert_realized(realized, times, scores, labels)


@pytest.mark.parametrize(("segments", "ends"), [(3, [55, 60]), (60, [60])])
def test_segments_are_evaluated_later_as_their_window_was(recording, segments, ends):
    (times, scores, _), run = stream(10, start=START + 50 * MINUTE), recording(segments=("country",), windows=("5m",))
    countries = (np.arange(len(times)) % segments).astype(str)
    run.add(times, scores, countries=countries)
    run.advance(START + 2 * HOUR)
    assert not run.rows(segment="country")

    run.history.step(is_busy=False)

    assert minutes(run.rows(segment="country=2")) == ends
    rows = run.rows(segment="country")
    assert len(rows) == segments * len(ends)
    for row in rows:
        given = scores[inside(row, times) & (countries == row["segment"]["country"])]
        assert row["predictions"] == len(given)
        assert row["estimated"]["accuracy"]["value"] == pytest.approx(np.maximum(given, 1 - given).mean(), abs=0.005)


def slow_clock():
    """On it, each stop at an end takes 20 ms of the allowance."""
    return (0.02 * n for n in count()).__next__


def test_an_old_backlog_is_thinned_evenly(recording):
    run = recording(clock=slow_clock(), windows=("1m",))
    run.add(*stream(600, 10_000)[:2])
    run.advance(START + 600 * MINUTE, is_catching_up=True)

    kept = minutes(run.rows())
    assert len(kept) <= 11 and len(kept) + run.recorder.skipped == 600
    assert kept[-1] > 500 and max(np.diff(kept)) < 250


def test_a_restart_leaves_no_hole_in_the_recent_past(recording):
    parts, now = recording(windows=("1m",)).stored(), int(time.time()) // 60 * MINUTE
    run = recording(parts, clock=slow_clock(), windows=("1m",))
    run.add(*stream(600, 10_000, now - 600 * MINUTE)[:2])
    run.advance(now, is_catching_up=True)

    assert [end_ms(row) for row in run.rows()[-50:]] == list(range(now - 49 * MINUTE, now + 1, MINUTE))


def test_rows_expire_by_their_models_time(recording):
    settings = HistorySettings(retention="10m", segment_retention="3m")
    (times, scores, _), run = stream(30), recording(history=settings, segments=("country",), windows=("1m",))
    run.add(times, scores, countries=["x"] * len(times))
    for minute in range(1, 31):
        run.tick(START + minute * MINUTE)

    assert minutes(run.rows()) == list(range(21, 31))
    assert minutes(run.rows(segment="country")) == [28, 29, 30]
