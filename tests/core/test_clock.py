"""Each step of a timeline is: the newest times just read, the partitions that lag, and the time then expected."""

import numpy as np
import pytest

from core.clock import EventClock

WALL_MS, TICK_MS = 1_000_000, 100

TIMELINES = {
    "time does not start before an event": [({}, [], None), ({}, [], None), ({0: 50}, [], 50)],
    "the newest event sets the time": [({0: 10, 1: 30}, [], 30), ({0: 40}, [], 40)],
    "a lagging partition holds it back": [({0: 10, 1: 900}, [0], 10), ({0: 20}, [0], 20), ({0: 30}, [], 900)],
    "a partition not yet read holds it back": [({0: 900}, [1], None), ({1: 5}, [1], 5)],
    "a quiet partition does not": [({0: 10, 1: 10}, [], 10), ({1: 500}, [1], 500)],
    "it never moves back": [({0: 900}, [], 900), ({0: 5, 1: 6}, [1], 900)],
    "idle, it goes on at the wall clock's pace": [({0: 10}, [], 10), ({}, [], 110), ({}, [], 210)],
    "after a pause it follows events again": [
        ({0: 10}, [], 10),
        ({}, [], 110),
        ({0: 50}, [], 110),
        ({0: 120}, [], 120),
    ],
    "a stalled reader is not an idle topic": [({0: 10}, [0], 10), ({}, [0], 10), ({}, [0], 10)],
    "it never passes the wall clock": [({0: WALL_MS + 60_000}, [], WALL_MS)],
}


@pytest.mark.parametrize("timeline", TIMELINES.values(), ids=TIMELINES)
def test_timeline(timeline):
    clock = EventClock()
    for newest_ms, lagging, expected_ms in timeline:
        clock.observe(newest_ms)
        clock.tick(lagging, TICK_MS, WALL_MS)
        assert clock.now_ms == expected_ms


def test_time_stands_still_while_the_broker_is_unreachable():
    clock = EventClock()
    clock.observe({0: 10})
    for minute in range(5):
        clock.tick([], 0, WALL_MS + minute * 60_000)
    assert clock.now_ms == 10


def test_only_partitions_past_the_time_may_wait():
    clock = EventClock()
    clock.observe({0: 10, 1: 900, 2: 5})
    clock.tick([0, 1], TICK_MS, WALL_MS)
    assert clock.ahead() == {1}


def times_after(batches, quiet_ticks=0):
    """The time after each batch of one partition, and then after a quiet spell."""
    clock, found = EventClock(), []
    for times_ms in batches:
        clock.see(np.zeros(len(times_ms), int), np.array(times_ms), WALL_MS)
        clock.tick([], TICK_MS, WALL_MS)
        found.append(clock.now_ms)
    for _ in range(quiet_ticks):
        clock.tick([], TICK_MS, WALL_MS)
    return found, clock.now_ms


STRAY_MS = 600_000


@pytest.mark.parametrize(
    "batches",
    [
        [[*[10] * 30, STRAY_MS, *[20] * 30]],
        [[10] * 30, [STRAY_MS], [20]],
        [[10] * 30, [STRAY_MS], [STRAY_MS], [20]],
        [[STRAY_MS, 10], [20]],
        [[10] * 30, [WALL_MS * 2], [20]],
    ],
)
def test_stray_events_do_not_move_the_time(batches):
    during, after_quiet = times_after(batches, quiet_ticks=30)
    assert max(during) == 20 and after_quiet == 20 + 30 * TICK_MS


def test_a_leap_is_believed_on_the_word_of_three_events():
    assert times_after([[10], [STRAY_MS], [STRAY_MS + 1], [STRAY_MS + 2]])[0] == [10, 10, 10, STRAY_MS + 2]


def test_a_leap_that_nothing_follows_is_believed_after_a_second():
    assert times_after([[10], [STRAY_MS]], quiet_ticks=10) == ([10, 10], STRAY_MS)


@pytest.mark.parametrize("seed", range(5))
def test_events_that_are_far_apart_and_out_of_order_are_not_strays(seed):
    times_ms = np.random.default_rng(seed).choice(WALL_MS, 100)
    assert times_after([times_ms])[0] == [times_ms.max()]


def test_a_partition_from_the_future_does_not_pull_the_time_later():
    clock = EventClock()
    clock.see(np.zeros(10, int), np.full(10, WALL_MS + 240_000), WALL_MS)
    clock.see(np.ones(10, int), np.full(10, WALL_MS + 5_000), WALL_MS + 9_000)
    clock.tick([], TICK_MS, WALL_MS + 9_000)
    assert clock.now_ms == WALL_MS + 5_000
