"""A stream's own time: that of its newest event, held back by partitions that still have records to read.

While the stream is idle, its time goes on from there at the wall clock's pace. It never moves back, so a wrong clock
must not move it forward: it never passes the wall clock, and it does not leap on the word of one or two events.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from core.bins import Floats, Ints
from core.durations import LONG_AGO_MS

_STEP_MS = 1_000  # any one event may move the time this far
_WITNESSES = 3  # for a longer leap
_REFUTING_EVENTS = 20  # a leap is forgotten once this many events have come after it and stayed behind
_QUIET_MS = 1_000  # or believed, once none has come for this long


@dataclass
class EventClock:
    now_ms: int | None = None
    newest_ms: dict[int, int] = field(default_factory=dict)  # by partition
    idle_ms: int = 0
    leaps_ms: dict[int, list[int]] = field(default_factory=dict)  # not yet believed, by partition

    def see(self, partitions: Ints, times_ms: Ints | Floats, wall_ms: int) -> None:
        """Take in events, which are in the order of their partitions' logs."""
        times = np.minimum(times_ms, wall_ms).astype(np.int64)
        claims_ms = np.full(partitions.max(initial=0) + 1, LONG_AGO_MS)
        np.maximum.at(claims_ms, partitions, times)
        for partition in np.flatnonzero(claims_ms > LONG_AGO_MS).tolist():
            newest_ms, leaps_ms = int(claims_ms[partition]), self.leaps_ms.pop(partition, [])
            if newest_ms > self._known_ms(partition) + _STEP_MS:
                newest_ms = self._believed_ms(partition, np.r_[np.array(leaps_ms, int), times[partitions == partition]])
            self.observe({partition: newest_ms})

    def observe(self, newest_ms: Mapping[int, int]) -> None:
        """Take in times that are beyond doubt."""
        for partition, time_ms in newest_ms.items():
            self.newest_ms[partition] = max(time_ms, self.newest_ms.get(partition, time_ms))
            self.idle_ms = 0

    def tick(self, lagging: Collection[int], reachable_for_ms: int, wall_ms: int) -> None:
        """`reachable_for_ms` is the time since the last tick, or 0 if the source could not be seen meanwhile."""
        if not self.newest_ms or any(partition not in self.newest_ms for partition in lagging):
            return
        if lagging:
            reached_ms = min(self.newest_ms[partition] for partition in lagging)
        else:
            if self.leaps_ms and self.idle_ms >= _QUIET_MS:
                self.observe({partition: max(leaps_ms) for partition, leaps_ms in self.leaps_ms.items()})
                self.leaps_ms = {}
            reached_ms = max(self.newest_ms.values()) + self.idle_ms
            self.idle_ms += reachable_for_ms
        reached_ms = min(reached_ms, wall_ms)
        self.now_ms = reached_ms if self.now_ms is None else max(self.now_ms, reached_ms)

    def ahead(self) -> set[int]:
        """The partitions that can wait without holding time back."""
        return {p for p, newest_ms in self.newest_ms.items() if self.now_ms is None or newest_ms > self.now_ms}

    def _known_ms(self, partition: int) -> int:
        return max(self.newest_ms.get(partition, LONG_AGO_MS), LONG_AGO_MS if self.now_ms is None else self.now_ms)

    def _believed_ms(self, partition: int, times_ms: Ints) -> int:
        """The newest of these that is near enough to the others. Where events are far apart, near is further."""
        known_ms, rank = self._known_ms(partition), len(times_ms) - _WITNESSES
        if rank >= 0:
            witnessed_ms = int(np.partition(times_ms, rank)[rank])
            known_ms = max(known_ms, witnessed_ms + (witnessed_ms - int(times_ms.min())) // 2)
        elif known_ms == LONG_AGO_MS:
            known_ms = int(times_ms.min())
        is_near = times_ms <= known_ms + _STEP_MS
        if leaps_ms := times_ms[-_REFUTING_EVENTS:][~is_near[-_REFUTING_EVENTS:]].tolist():
            self.leaps_ms[partition] = leaps_ms
        return int(times_ms[is_near].max()) if is_near.any() else self.newest_ms.get(partition, known_ms)
