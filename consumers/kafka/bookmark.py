"""How far one reader has come in one topic: in offsets and in event time, and what it has missed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from consumers.kafka.seeker import Position
from consumers.wall_clock import now_ms
from core.bins import Floats, Ints
from core.clock import EventClock
from core.gaps import Gaps


@dataclass(eq=False)
class Bookmark:
    """Readers of one topic share a source, which starts at the earliest of their offsets."""

    topic: str
    topic_id: str = ""
    held: dict[int, Position] | None = None  # by partition, while the source is behind it; None before a first start
    clock: EventClock = field(default_factory=EventClock)
    gaps: Gaps = field(default_factory=Gaps)
    in_batches: tuple[str, int] = "", 0  # the id of the workers' topic, and where to go on in it
    # For a restart to finish with a topic that was made again. Both are by partition.
    unproven: dict[int, list[tuple[Position, int, int]]] = field(default_factory=dict)  # runs since its id was seen
    already_read: dict[int, tuple[int, int]] = field(default_factory=dict)  # a range of offsets, ahead of the position

    def see(self, partitions: Ints, times_ms: Ints | Floats) -> None:
        """Take in the partition and event time of each good row, in the order read."""
        self.clock.see(partitions, times_ms, now_ms())
        self.gaps.see(partitions, times_ms)

    def note_gap(self, number: int) -> None:
        start_ms = max(self.clock.newest_ms.get(number, 0), self.clock.now_ms or 0)
        self.gaps.begin(number, start_ms, now_ms())

    def read_until(self, number: int) -> int:
        """Where it has come further than the source, the offset of the next record that it needs."""
        return self.held[number].offset if self.held and number in self.held else 0

    def positions(self, read: Mapping[int, Position]) -> dict[int, Position]:
        """The reader's own, from the source's."""
        held = (self.held or {}).items()
        self.held = {number: at for number, at in held if number not in read or at.offset > read[number].offset}
        return {**read, **self.held}

    def to_json(self, read: Mapping[int, Position]) -> dict[str, Any]:
        positions = None if self.held is None else self.positions(read)
        return msgspec.to_builtins(replace(self, held=positions), str_keys=True)

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Bookmark":
        return msgspec.convert(document, cls, str_keys=True)
