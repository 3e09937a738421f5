"""Whether a model is reading the present, or old events that say nothing of it."""

import time
from math import inf

from consumers.wall_clock import now_ms
from core.durations import LONG_AGO_MS

_NEAR_MS = 60_000  # to the wall clock: a reader with lag that is this near counts as live
_SETTLING_S = 5.0  # after its time last gained on the wall clock


class Pace:
    def __init__(self, shortest_window_ms: int) -> None:
        self.is_catching_up = self.is_in_the_past = True
        self._near_ms = min(_NEAR_MS, shortest_window_ms)
        self._delay_ms, self._gained_s = 0, -inf

    def follow(self, before_ms: int | None, time_ms: int | None, has_lag: bool) -> None:
        """The model's time has just gone from `before_ms` to `time_ms`."""
        wall_ms = now_ms()
        self.is_catching_up = has_lag and wall_ms - (before_ms or LONG_AGO_MS) > self._near_ms
        self.is_in_the_past = (time_ms is not None and self._is_gaining(wall_ms - time_ms)) or self.is_catching_up

    def _is_gaining(self, delay_ms: int) -> bool:
        """Whether old events are coming quickly. A backlog before Kafka shows as no lag."""
        if not self._delay_ms or self._delay_ms - delay_ms > _NEAR_MS:
            self._delay_ms, self._gained_s = delay_ms, time.monotonic()
        self._delay_ms = max(self._delay_ms, delay_ms)
        return delay_ms > _NEAR_MS and time.monotonic() - self._gained_s < _SETTLING_S
