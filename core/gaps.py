"""The stretches of a stream's time from which events were lost before they could be read."""

from dataclasses import dataclass, field
from typing import NamedTuple

from core.bins import Floats, Ints

_MOST_KEPT = 100


class Gap(NamedTuple):
    start_ms: int
    end_ms: int


@dataclass
class Gaps:
    closed: list[Gap] = field(default_factory=list)  # in order of their starts
    open: dict[int, Gap] = field(default_factory=dict)  # by partition; its next event will tell where the gap ends

    def begin(self, partition: int, start_ms: int, wall_ms: int) -> None:
        earlier = self.open.get(partition)
        self.open[partition] = Gap(earlier.start_ms if earlier else start_ms, wall_ms)

    def see(self, partitions: Ints, times_ms: Ints | Floats) -> None:
        for partition, (start_ms, end_ms) in list(self.open.items()):
            if len(following_ms := times_ms[partitions == partition]):
                del self.open[partition]
                self._keep(Gap(start_ms, max(start_ms, min(end_ms, int(following_ms[0])))))

    def within(self, start_ms: int, end_ms: int) -> Gap | None:
        """From the first to the last time in [start, end) from which events may be missing."""
        gaps = [gap for gap in (*self.closed, *self.open.values()) if gap.start_ms < end_ms and gap.end_ms >= start_ms]
        if not gaps:
            return None
        return Gap(max(start_ms, min(gap.start_ms for gap in gaps)), min(end_ms, max(gap.end_ms for gap in gaps)))

    def _keep(self, gap: Gap) -> None:
        self.closed = sorted([*self.closed, gap])
        if len(self.closed) > _MOST_KEPT:
            first, second = self.closed[:2]
            self.closed[:2] = [Gap(first.start_ms, max(first.end_ms, second.end_ms))]
