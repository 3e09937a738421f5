"""Each step of a timeline is: the newest times just read, the partitions that lag, and the time then expected."""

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
    "a fast producer leads the wall clock by ten seconds at most": [({0: WALL_MS + 60_000}, [], WALL_MS + 10_000)],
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
