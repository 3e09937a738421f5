"""The laws of the windows, and the caps on series."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.rows import Rows
from core.series import OTHER_VERSIONS, Series
from tests.core.streams import assert_same, contents, draw_rows, engine_for, recount, rows_at

START_MS = 1_800_000_000_000
RNGS = st.integers(0, 2**32).map(np.random.default_rng)
KINDS = st.fixed_dictionaries({"classes": st.sampled_from([2, 3]), "weighted": st.booleans()})
STEPS_MS = st.lists(st.sampled_from([0, 1, 999, 5000, 30_000, 60_000, 299_000, 900_000]), min_size=2, max_size=6)


def timeline(rng, steps_ms, kind):
    """Each step's time, and the rows that arrive just before it."""
    every_row = draw_rows(rng, 25 * len(steps_ms), np.repeat(times_ms := START_MS + np.cumsum(steps_ms), 25), **kind)
    return [(now_ms, every_row[25 * n : 25 * (n + 1)]) for n, now_ms in enumerate(times_ms.tolist())]


def play(engine, steps):
    for now_ms, rows in steps:
        engine.add(rows)
        engine.advance(now_ms)
    return engine


def totals(engine):
    return engine.predictions, +engine.late, +engine.series.overflow


def rows_by_series(engine):
    return {series: engine.cells(series, "5m").rows for series in engine.series.ids}


@given(RNGS, KINDS, STEPS_MS)
def test_a_window_equals_a_recount_of_its_rows(rng, kind, steps_ms):
    engine, sent = engine_for(**kind), []
    for now_ms, rows in timeline(rng, steps_ms, kind):
        sent.append(rows)
        play(engine, [(now_ms, rows)])
        assert_same(contents(engine), recount(Rows.joined(sent), now_ms))


@given(RNGS, KINDS, STEPS_MS, st.sampled_from([{}, {"max_versions": 2, "max_segments": 4}]))
def test_any_batching_gives_the_same_result(rng, kind, steps_ms, caps):
    steps, in_pieces = timeline(rng, steps_ms, kind), engine_for(**kind, **caps)
    for now_ms, rows in steps:
        for piece in np.split(np.arange(len(rows)), np.sort(rng.integers(len(rows), size=4))):
            in_pieces.add(rows[piece])
        in_pieces.advance(now_ms)
    whole = play(engine_for(**kind, **caps), steps)
    assert_same(contents(in_pieces), contents(whole))
    assert totals(in_pieces) == totals(whole)


@given(RNGS, KINDS, STEPS_MS, st.booleans())
def test_a_restored_run_equals_an_unbroken_one(rng, kind, steps_ms, stops_before_advancing):
    def restarted(engine):
        fresh = engine_for(**kind, max_segments=5)
        fresh.restore(engine.stored())
        return fresh

    steps, broken = timeline(rng, steps_ms, kind), engine_for(**kind, max_segments=5)
    for now_ms, rows in steps:
        broken.add(rows)
        broken = restarted(broken) if stops_before_advancing else broken
        broken.advance(now_ms)
        broken = restarted(broken)
    unbroken = play(engine_for(**kind, max_segments=5), steps)
    assert_same(contents(broken), contents(unbroken))
    assert totals(broken) == totals(unbroken)


def test_a_row_is_late_only_for_the_windows_that_have_passed_it():
    engine = play(engine_for(), [(START_MS, rows_at(START_MS, ["a"])), (START_MS, rows_at(START_MS - 90_000, ["a"]))])
    assert (engine.rows("1m"), engine.rows("5m"), +engine.late) == (1, 2, {"1m": 1})


def test_windows_never_move_back():
    engine = play(engine_for(), [(START_MS, rows_at(START_MS, ["a"]))])
    engine.advance(START_MS - 3_600_000)
    assert (engine.now_ms, engine.rows("1m")) == (START_MS, 1)


def test_rows_past_the_caps_still_count_in_the_total():
    rows = rows_at(START_MS, ["b", "b", "a", "c"], ["fr", "de", "fr", "fr"])
    engine = play(engine_for(max_versions=1, max_segments=1), [(START_MS, rows)])
    assert rows_by_series(engine) == {Series("b"): 2, Series(OTHER_VERSIONS): 2, Series("b", "country", "fr"): 1}
    assert (engine.rows("5m"), engine.series.overflow) == (4, {"versions": 2, "segments": 3})


def test_an_idle_series_expires_and_its_place_is_taken_afresh():
    later_ms = START_MS + 301_000
    steps = [(START_MS, rows_at(START_MS, ["a", "a", "b"])), (later_ms, rows_at(later_ms, ["b"]))]
    engine = play(engine_for(max_versions=2, max_segments=0), steps)
    assert rows_by_series(engine) == {Series("b"): 1}
    play(engine, [(later_ms, rows_at(later_ms, ["c"]))])
    assert rows_by_series(engine) == {Series("b"): 1, Series("c"): 1}


def test_the_latest_version_stays_when_traffic_stops():
    steps = [(START_MS, rows_at(START_MS, ["old"])), (START_MS + 86_400_000, rows_at(START_MS + 1, ["new"]))]
    assert rows_by_series(play(engine_for(), steps)) == {Series("new"): 0}


@pytest.mark.parametrize("weighted", [False, True])
def test_heavy_traffic_is_counted_like_light(weighted, monkeypatch):
    monkeypatch.setattr("core.pending._HEAVY_KEYS", 0)
    engine, rows = engine_for(weighted=weighted), draw_rows(np.random.default_rng(0), 500, 10**9, weighted=weighted)
    engine.add(rows)
    engine.advance(10**9)
    assert_same(contents(engine), recount(rows, 10**9))
