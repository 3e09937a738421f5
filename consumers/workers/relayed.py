"""A source whose records come decoded, by way of workers.

Its offsets, lag and gaps are still those of the source topics. A batch counts only if it starts exactly where the
source stands and has a share for every reader. Whatever else a batch shows to be unread, the source reads itself.
"""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace

from confluent_kafka import KafkaError, Message

from consumers.kafka.bookmark import Bookmark
from consumers.kafka.clients import Properties
from consumers.kafka.cluster import Cluster, Partition
from consumers.kafka.fetched import Fetched
from consumers.kafka.places import differ
from consumers.kafka.seeker import Run
from consumers.kafka.source import STALLED_S, WAIT_S, KafkaSource, Progress
from consumers.workers.batch import Batch
from consumers.workers.lane import Lane

log = logging.getLogger(__name__)

_MOST_BYTES = 4 << 20  # of shares, in one poll
_LIVE_S = 3.0


@dataclass
class _Relay:
    """What is known of one source partition's worker."""

    topic_id: str
    own_until: int = 0  # the source reads up to this offset itself
    is_held: bool = False  # its batches wait for that
    heard_s: float = field(default_factory=time.monotonic)
    moved_s: float = field(default_factory=time.monotonic)  # or had nothing to read
    live_s: float = -float("inf")  # when its worker and the lane last both had no backlog
    fault: str = ""


class RelayedSource(KafkaSource):
    def __init__(
        self, properties: Properties, wanted: Mapping[str, set[str]], topic: str, stop: threading.Event, resumes: bool
    ) -> None:
        """`wanted` has the readers' fingerprints, by source topic."""
        super().__init__(properties, wanted, stop, resumes)
        self._lane, self._wanted = Lane(Cluster(properties, [topic], stop, resumes), topic), wanted
        self._relays: dict[Partition, _Relay] = {}
        self._waiting: Collection[Partition] = ()
        self.own_records: Counter[str] = Counter()  # that it has read itself, by topic
        self._mismatched: set[Partition] = set()  # whose latest records were decoded under other settings

    def stored(self, bookmark: Bookmark) -> dict[str, object]:
        if cursors := [cursor for (topic, _), cursor in self._lane.cursors.items() if topic == bookmark.topic]:
            bookmark.in_batches = self._lane.topic_id, min(cursors)
        return super().stored(bookmark)

    def steer(self, waiting: Collection[Partition] = ()) -> None:
        self._waiting, now_s = waiting, time.monotonic()
        super().steer(waiting)
        followed = self._followed()
        for partition, lag in self.lag().items():
            if (relay := self._relays.get(partition)) and (not lag or partition not in followed):
                relay.moved_s, relay.heard_s = now_s, relay.heard_s if partition in followed else now_s

    def poll(self) -> list[Fetched]:
        """The records that it has to read itself."""
        self._read_from(self._readable(self._waiting))
        messages, past = self._within_reach(self._consume(WAIT_S if self._reading else 0))
        batches = self._take(messages)
        self._stop_reading(past)
        for partition in past:
            self.positions[partition] = replace(self.positions[partition], offset=self._relays[partition].own_until)
        for fetched in batches:
            self.own_records[fetched.topic] += len(fetched.messages)
            for number in fetched.numbers:
                self._relays[fetched.topic, number].moved_s = time.monotonic()
        return batches

    def poll_batches(self) -> Iterator[Batch]:
        """Those that hold the very next records. The caller must take each."""
        self._lane.follow(self._followed())
        size = 0
        with closing(self._lane.read(WAIT_S / 10 if self._reading else WAIT_S)) as batches:
            for batch in batches:
                if self._accepts(batch) and batch.records:
                    yield batch
                    if (size := size + sum(map(len, batch.shares.values()))) > _MOST_BYTES:
                        break
        self.is_busy |= size > 0 and not self._lane.is_current

    def progress(self) -> defaultdict[str, Progress]:
        """Batches always trail the source's end a little, which is no backlog."""
        found, now_s = super().progress(), time.monotonic()
        for (topic, number), relay in self._relays.items():
            if relay.fault or now_s - relay.heard_s > STALLED_S:
                found[topic].behind.add(number)
            elif number in found[topic].behind and now_s - relay.live_s < _LIVE_S and not super().staleness(topic):
                found[topic].behind.remove(number)
                found[topic].flowing.add(number)
        return found

    def staleness(self, topic: str) -> str | None:
        return super().staleness(topic) or self.fault_of_workers(topic)

    def fault_of_workers(self, topic: str) -> str | None:
        if fault := self._lane.cluster.fault(self._lane.topic):
            return fault
        for number, relay in ((p[1], relay) for p, relay in self._relays.items() if p[0] == topic):
            if time.monotonic() - relay.heard_s > STALLED_S:
                return self._lane.unreadable or f"no worker reports on {topic}[{number}]"
            if relay.fault or time.monotonic() - relay.moved_s > STALLED_S:
                return f"the worker of {topic}[{number}] does not go on: {relay.fault or 'its records do not arrive'}"
        return None

    def is_mismatched(self, topic: str) -> bool:
        return any(partition[0] == topic for partition in self._mismatched)

    def close(self) -> None:
        self._lane.close()
        super().close()

    def _readable(self, waiting: Collection[Partition]) -> set[Partition]:
        return {p for p in super()._readable(waiting) if self.positions[p].offset < self._relay(p).own_until}

    def _relay(self, partition: Partition) -> _Relay:
        topic_id = self.places.topic_ids.get(partition[0], "")
        if partition not in self._relays or self._relays[partition].topic_id != topic_id:
            self._relays[partition] = _Relay(topic_id)
        return self._relays[partition]

    def _followed(self) -> set[Partition]:
        """The partitions that can take their next batch."""
        self._relays = {partition: self._relay(partition) for partition in self.positions}
        if not self._lane.is_listed():
            return set()
        ready = super()._readable(self._waiting)
        for partition in ready:
            if partition not in self._lane.cursors:
                hints = (bookmark.in_batches for bookmark in self.places.bookmarks[partition[0]])
                self._lane.cursors[partition] = min(at if of == self._lane.topic_id else 0 for of, at in hints)
            self._relays[partition].is_held &= self.positions[partition].offset < self._relays[partition].own_until
        return {partition for partition in ready if not self._relays[partition].is_held}

    def _within_reach(self, messages: list[Message]) -> tuple[list[Message], set[Partition]]:
        """Less what the next batch covers, and the partitions that have got that far."""
        kept, past = [], set[Partition]()
        for message in messages:
            partition, error = (message.topic() or "", message.partition() or 0), message.error()
            has_offset = error is None or error.code() == KafkaError._PARTITION_EOF
            if has_offset and (message.offset() or 0) >= self._relays[partition].own_until:
                past.add(partition)
            else:
                kept.append(message)
        return kept, past

    def _accepts(self, batch: Batch) -> bool:
        partition, relay, offset = (
            batch.partition,
            self._relays[batch.partition],
            self.positions[batch.partition].offset,
        )
        relay.heard_s, relay.fault = time.monotonic(), batch.fault
        if differ(batch.topic_id, relay.topic_id):
            return False
        if batch.is_after_cut:
            relay.own_until = 0
            self.places.note_out_of_range(partition)
            self._lane.hold(partition, sees_again=False)
        elif offset < batch.end.offset and not self._fits(batch, offset):
            relay.own_until = max(relay.own_until, batch.end.offset)
        elif offset < batch.start:
            relay.own_until, relay.is_held = max(relay.own_until, batch.start), True
            self._lane.hold(partition, sees_again=True)
        elif offset <= batch.end.offset:
            self._move_past(batch, relay)
            return offset < batch.end.offset
        return False

    def _fits(self, batch: Batch, offset: int) -> bool:
        """Whether each reader needs all of it or none, and finds its share."""
        if not batch.records:
            return True
        is_alike = self._wanted[batch.topic] <= batch.shares.keys()
        if not batch.is_oversized:
            self._note_settings(batch, is_alike)
        offsets = [offset, *(each.read_until(batch.number) for each in self.places.bookmarks[batch.topic])]
        is_whole = not any(batch.start < each < batch.end.offset for each in offsets)
        return is_alike and is_whole and batch.partition not in self.places.already_read

    def _note_settings(self, batch: Batch, is_alike: bool) -> None:
        if not is_alike and not self.is_mismatched(batch.topic):
            said = "workers decoded %r under other settings than this monitor's, so it decodes those records itself"
            log.warning(f"{said}; run both with the same file and release", batch.topic)
        (self._mismatched.discard if is_alike else self._mismatched.add)(batch.partition)

    def _move_past(self, batch: Batch, relay: _Relay) -> None:
        partition, before = batch.partition, self.positions[batch.partition]
        if before.offset < batch.end.offset:
            relay.moved_s = time.monotonic()
            self._stop_reading({partition})  # or it would go on from before the batch
            self._put_back.pop(partition, None)
            self.positions[partition] = batch.end if batch.first else replace(before, offset=batch.end.offset)
            if batch.first:
                self.places.runs[partition].append(Run(before, batch.first.offset, batch.first.record_time_ms))
        (self._mid_stream.discard if batch.is_at_end else self._mid_stream.add)(partition)
        if not batch.lag and self._lane.is_current:
            relay.live_s = time.monotonic()
