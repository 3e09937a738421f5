"""The window ends at which evaluations are recorded."""

from collections.abc import Iterable, Iterator
from math import lcm

from core.durations import HOUR_MS, LONG_AGO_MS
from core.window import Span

MANY_SEGMENTS = 50


def step_ms(span: Span, period_ms: int) -> int:
    """At its multiples the window is whole panes, so it is exact, and whole periods, so it can be realized later."""
    return lcm(span.pane_ms, period_ms)


def segment_step_ms(span: Span, segments: int) -> int:
    return lcm(span.length_ms, HOUR_MS) if segments > MANY_SEGMENTS else span.length_ms


def ends_holding(times_ms: Iterable[int], length_ms: int, every_ms: int) -> Iterator[int]:
    """In order, the multiples of `every_ms` at which a window holds any of these times. Gaps cost nothing.

    >>> list(ends_holding([3, 12, 1000], length_ms=20, every_ms=10))
    [10, 20, 30, 1010, 1020]
    """
    last_ms = LONG_AGO_MS
    for time_ms in sorted(times_ms):
        first_ms = (max(time_ms, last_ms) // every_ms + 1) * every_ms
        for last_ms in range(first_ms, time_ms + length_ms + 1, every_ms):
            yield last_ms
