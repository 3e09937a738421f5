"""Reads every partition of some topics, from explicit offsets. No record is skipped or repeated without a count."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, Message, TopicPartition

from consumers.cluster import Cluster, Partition, Properties, offsets_at
from consumers.fetched import Fetched
from core.errors import InputError

log = logging.getLogger(__name__)

_BATCH = 20_000
_WAIT_S = 0.1
_METADATA_PATIENCE_S = 5.0


@dataclass
class Position:
    offset: int  # of the next record
    record_time_ms: int = 0  # of the last one


@dataclass
class Progress:
    """The partitions of a topic that have not been read to their end."""

    behind: set[int] = field(default_factory=set)  # the end that the last survey found
    flowing: set[int] = field(default_factory=set)  # past that end, with records still coming


class KafkaSource:
    def __init__(self, properties: Properties, topics: Collection[str], stop: threading.Event) -> None:
        self.cluster = Cluster(properties, topics, stop)
        self.positions: dict[Partition, Position] = {}
        self.lost: Counter[str] = Counter()  # records that retention removed before they were read, by topic
        self.rewound: set[Partition] = set()  # for the caller to clear: offsets here have started again
        self.is_busy = False  # the last poll did not have to wait
        self._topics = sorted(topics)
        self._consumer = self.cluster.connect()
        self._reading: set[Partition] = set()
        self._out_of_range: set[Partition] = set()
        self._mid_stream: set[Partition] = set()  # has given a record since it last reached its end
        self._newest_ms: dict[str, int] = {}  # by topic, at start-up
        self._last_error = ""

    def first_positions(self, topic: str, reach_ms: int, leader: str) -> dict[int, Position]:
        """Where a reader with no state starts: this far before the newest records of the topic `leader`."""
        ends = self._ends_of(topic)
        with self._explaining_start(topic):
            if leader not in self._newest_ms:
                self._newest_ms[leader] = self._time_of_newest(self._ends_of(leader))
            start_ms = self._newest_ms[leader] - reach_ms
            found = offsets_at(self._consumer, dict.fromkeys(ends, start_ms if start_ms > 0 else OFFSET_BEGINNING))
        return {number: Position(ends[topic, number] if at < 0 else at) for (_, number), at in found.items()}

    def resumed_positions(self, topic: str, stored: Mapping[int, Position]) -> dict[int, Position]:
        """Where a reader with state goes on. Partitions that were added meanwhile are read whole."""
        added = [partition for partition in self._ends_of(topic) if partition[1] not in stored]
        with self._explaining_start(topic):
            found = offsets_at(self._consumer, dict.fromkeys(added, OFFSET_BEGINNING))
        return {**stored, **{number: Position(at) for (_, number), at in found.items()}}

    def steer(self, waiting: Collection[Partition] = ()) -> None:
        """Read every partition but these, new ones included. Call it a few times a second."""
        if self.cluster.reachable:
            with suppress(KafkaException):  # the next call tries again
                self._place_new_partitions()
                self._recover_offsets()
        wanted = self.positions.keys() - set(waiting) - self._out_of_range
        # Unlike pause and resume, this says at which offset to go on.
        if stopping := self._reading - wanted:
            self._consumer.incremental_unassign([TopicPartition(*partition) for partition in stopping])
        if starting := wanted - self._reading:
            self._consumer.incremental_assign([TopicPartition(*p, self.positions[p].offset) for p in starting])
        self._reading = wanted

    def poll(self) -> list[Fetched]:
        messages = self._consumer.consume(_BATCH, _WAIT_S)
        self.is_busy = len(messages) == _BATCH
        if notices := [message for message in messages if message.error() is not None]:
            messages = [message for message in messages if message.error() is None]
        batches = [self._advance(fetched) for fetched in self._by_topic(messages)]
        for notice in notices:
            self._heed(notice)
        return batches

    def lag(self) -> dict[Partition, int]:
        ends = self.cluster.survey.ends
        return {p: max(0, end - self.positions[p].offset) if p in self.positions else end for p, end in ends.items()}

    def progress(self) -> defaultdict[str, Progress]:
        """By topic. Of one that cannot be read, any partition may have records to come."""
        found, faults = defaultdict[str, Progress](Progress), self.cluster.survey.faults
        for (topic, number), lag in self.lag().items():
            if lag:
                found[topic].behind.add(number)
            elif (topic, number) in self._mid_stream:
                found[topic].flowing.add(number)
        for topic in faults:
            found[topic].behind.update(number for of_topic, number in self.positions if of_topic == topic)
        return found

    def show_offsets(self) -> None:
        """For lag tools only. They are never read back."""
        if self.cluster.reachable and self.positions:
            offsets = [TopicPartition(*partition, at.offset) for partition, at in self.positions.items()]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        """Closing waits for a broker that may be gone, and nothing depends on it."""
        self.cluster.close()
        closing = threading.Thread(target=self._consumer.close, daemon=True)
        closing.start()
        closing.join(2)

    def _ends_of(self, topic: str) -> dict[Partition, int]:
        return {partition: end for partition, end in self.cluster.survey.ends.items() if partition[0] == topic}

    @contextmanager
    def _explaining_start(self, topic: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise InputError(f"cannot find where to start in {topic!r}: {self.cluster.describe(error)}") from None

    def _time_of_newest(self, ends: Mapping[Partition, int]) -> int:
        """A time a little before the newest record, or 0 where there is none or the broker cannot seek by time."""
        now_ms, age_ms = time.time_ns() // 1_000_000, 60_000
        while age_ms < now_ms and any(ends.values()):
            if max(offsets_at(self._consumer, dict.fromkeys(ends, now_ms - age_ms)).values()) >= 0:
                return now_ms - age_ms
            age_ms *= 2
        return 0

    def _by_topic(self, messages: list[Message]) -> Iterator[Fetched]:
        if len(self._topics) == 1:
            yield from [Fetched.of(self._topics[0], messages)] if messages else []
            return
        by_topic: dict[str, list[Message]] = {}
        for topic, run in groupby(messages, Message.topic):
            by_topic.setdefault(str(topic), []).extend(run)
        yield from (Fetched.of(topic, part) for topic, part in by_topic.items())

    def _advance(self, fetched: Fetched) -> Fetched:
        run_ends = np.flatnonzero(np.diff(fetched.partitions, append=-1))
        for number, last in dict(zip(fetched.partitions[run_ends].tolist(), run_ends.tolist(), strict=True)).items():
            record_time_ms = fetched.messages[last].timestamp()[1]
            self.positions[fetched.topic, number] = Position((fetched.messages[last].offset() or 0) + 1, record_time_ms)
            self._mid_stream.add((fetched.topic, number))
        return fetched

    def _heed(self, notice: Message) -> None:
        error, partition, offset = notice.error(), (notice.topic() or "", notice.partition() or 0), notice.offset()
        assert error is not None
        if error.code() == KafkaError._PARTITION_EOF:
            if offset is not None and offset >= self.positions[partition].offset:
                self.positions[partition].offset = offset
                self._mid_stream.discard(partition)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._out_of_range.add(partition)
        elif (said := self.cluster.describe(error)) != self._last_error:
            self._last_error = said
            log.warning("Kafka: %s", said)

    def _place_new_partitions(self) -> None:
        if new := self.cluster.survey.ends.keys() - self.positions.keys():
            for topic in {topic for topic, _ in new}:  # or this consumer would not hear of them for five minutes
                self._consumer.list_topics(topic, _METADATA_PATIENCE_S)
            for partition, offset in offsets_at(self._consumer, dict.fromkeys(new, OFFSET_BEGINNING)).items():
                log.info("reading the new partition %s[%d]", *partition)
                self.positions[partition] = Position(offset)

    def _recover_offsets(self) -> None:
        for partition in (self._out_of_range - self._reading) & self.cluster.survey.ends.keys():
            at, first = self.positions[partition], offsets_at(self._consumer, {partition: OFFSET_BEGINNING})[partition]
            if at.offset < first:
                log.warning("%s[%d]: %d records were deleted before they were read", *partition, first - at.offset)
                self.lost[partition[0]] += first - at.offset
                at.offset = first
            else:
                # The log was cut short or made again. Either way, what is newer than our last record is unread.
                end = offsets_at(self._consumer, {partition: OFFSET_END})[partition]
                newer = offsets_at(self._consumer, {partition: at.record_time_ms + 1})[partition]
                at.offset = end if newer < 0 else newer
                log.warning("%s[%d] no longer has our offset; going on from %d", *partition, at.offset)
                self.rewound.add(partition)
            self._out_of_range.remove(partition)
