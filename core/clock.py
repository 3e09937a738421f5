"""A stream's own time: that of its newest event, held back by partitions that still have records to read.

While the stream is idle, its time goes on from there at the wall clock's pace. It never moves back.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_LEAD_MS = 10_000  # a producer whose clock is further ahead waits, so that it does not push the others' rows out


@dataclass
class EventClock:
    now_ms: int | None = None
    newest_ms: dict[int, int] = field(default_factory=dict)  # by partition
    idle_ms: int = 0

    def observe(self, newest_ms: Mapping[int, int]) -> None:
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
            reached_ms = max(self.newest_ms.values()) + self.idle_ms
            self.idle_ms += reachable_for_ms
        reached_ms = min(reached_ms, wall_ms + _LEAD_MS)
        self.now_ms = reached_ms if self.now_ms is None else max(self.now_ms, reached_ms)

    def ahead(self) -> set[int]:
        """The partitions that can wait without holding time back."""
        return {p for p, newest_ms in self.newest_ms.items() if self.now_ms is None or newest_ms > self.now_ms}
