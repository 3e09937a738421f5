"""Where to read from: at a first start, and when the log is no longer the one that was being read."""

import time
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer

from consumers.kafka.cluster import Partition, offsets_at
from consumers.wall_clock import now_ms


@dataclass(frozen=True)
class Position:
    offset: int  # of the next record
    record_time_ms: int = 0  # of the last one


@dataclass(frozen=True)
class Run:
    """Records of one partition that were read together."""

    before: Position
    first_offset: int
    first_time_ms: int
    read_s: float = field(default_factory=time.monotonic)


class Seeker:
    """Every method asks the broker, and may raise KafkaException."""

    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer

    def at_time(self, partitions: Collection[Partition], time_ms: int) -> dict[Partition, int]:
        """The first offset at or after this time, or else the end."""
        # The ends come first, so that a record that arrives meanwhile is not passed over.
        ends = offsets_at(self._consumer, dict.fromkeys(partitions, OFFSET_END))
        found = offsets_at(self._consumer, dict.fromkeys(partitions, time_ms if time_ms > 0 else OFFSET_BEGINNING))
        return {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}

    def beginnings(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return offsets_at(self._consumer, dict.fromkeys(partitions, OFFSET_BEGINNING))

    def time_of_newest(self, partitions: Collection[Partition]) -> int:
        """A time a little before the newest record, or 0 where there is none or the broker cannot seek by time."""
        wall_ms, age_ms = now_ms(), 60_000
        while age_ms < wall_ms and partitions:
            if max(offsets_at(self._consumer, dict.fromkeys(partitions, wall_ms - age_ms)).values()) >= 0:
                return wall_ms - age_ms
            age_ms *= 2
        return 0

    def after_cut(self, partition: Partition, at: Position) -> Position:
        """Unless the log still has our last record, it has lost its end, and what is newer than that is unread."""
        if at.offset - 1 in self._dated(partition, at.record_time_ms):
            return at
        return Position(self.at_time([partition], at.record_time_ms + 1)[partition], at.record_time_ms)

    def in_new_log(self, partition: Partition, at: Position, runs: Sequence[Run] = ()) -> tuple[Position, range]:
        """Where to start in a topic that was made again, and the offsets in it that have been read already.

        The client moves on to a new topic by itself, at the old offset, so the latest runs may have come from it.
        A topic that has the last record that we read from the old one is a copy, and is read from there.
        """
        crossing = bisect_left(
            runs, True, key=lambda run: run.first_offset in self._dated(partition, run.first_time_ms)
        )
        already_read = range(0)
        if crossing < len(runs):
            at, already_read = runs[crossing].before, range(runs[crossing].first_offset, at.offset)
        if at.record_time_ms > 0 and (copied := self._dated(partition, at.record_time_ms)):
            return Position(at.offset if at.offset - 1 in copied else copied.stop, at.record_time_ms), already_read
        return Position(self.beginnings([partition])[partition]), already_read

    def _dated(self, partition: Partition, time_ms: int) -> range:
        """The offsets of the records that have this very time."""
        return range(self.at_time([partition], time_ms)[partition], self.at_time([partition], time_ms + 1)[partition])
