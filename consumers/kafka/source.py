"""Reads every partition of some topics, from explicit offsets. No record is skipped or repeated without a count."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from consumers.kafka.bookmark import Bookmark
from consumers.kafka.clients import FIXED_FOR_CONSUMERS, Properties, close_without_waiting
from consumers.kafka.cluster import Cluster, Partition
from consumers.kafka.fetched import Fetched
from consumers.kafka.places import Places
from consumers.kafka.seeker import Position, Run
from core.errors import InputError

log = logging.getLogger(__name__)

_BATCH, _MOST_BATCH = 20_000, 100_000
_BATCH_PER_READER = 100  # each reader has a cost for a batch, however few of its records are its own
WAIT_S = 0.1
_RETRY_S = 1.0
STALLED_S = 10.0


@dataclass
class Progress:
    """The partitions of a topic that have not been read to their end."""

    behind: set[int] = field(default_factory=set)  # the end that the last survey found
    flowing: set[int] = field(default_factory=set)  # past that end, with records still coming


class KafkaSource:
    def __init__(
        self, properties: Properties, topics: Collection[str], stop: threading.Event, is_resuming: bool = False
    ) -> None:
        """A source that `is_resuming` from stored state starts even if Kafka is down."""
        for key in sorted(key for key, value in FIXED_FOR_CONSUMERS.items() if properties.get(key, value) != value):
            log.warning("the [kafka] setting %s is not used: exact counts depend on the monitor's own", key)
        self.cluster = Cluster(properties, topics, stop, is_resuming)
        self._consumer = self.cluster.clients.consumer()
        self.places = Places(self.cluster, self._consumer)
        self.positions, self.lost = self.places.positions, self.places.lost
        self.rewound = self.places.rewound  # for the caller to clear: offsets here have started again
        self.is_busy = False  # the last poll did not have to wait
        self._topics, self._is_resuming = sorted(topics), is_resuming
        self._reading: set[Partition] = set()
        self._mid_stream: set[Partition] = set()  # has given a record since it last reached its end
        self._put_back: dict[Partition, str] = {}  # and not yet read again, with the reason
        self._retry_s: dict[str, float] = {}  # by topic
        self._heard_s: dict[str, float] = {}  # when each topic last gave something, or had nothing to give
        self._last_error = ""
        self._readers = Counter[str]()  # by topic

    def attach(self, bookmark: Bookmark, reach_ms: int, leader: str) -> None:
        """Read for this reader too, before the first `steer`. With no state, it starts `reach_ms` back in `leader`."""
        self.places.unplaced[bookmark] = reach_ms, leader
        self._readers[bookmark.topic] += 1
        try:
            self.places.place(bookmark)
        except KafkaException as error:
            if not self._is_resuming:
                cause = self.cluster.clients.describe(error)
                raise InputError(f"cannot find where to start in {bookmark.topic!r}: {cause}") from None

    def stored(self, bookmark: Bookmark) -> dict[str, object]:
        """What `Bookmark.from_json` takes."""
        return self.places.stored(bookmark)

    def steer(self, waiting: Collection[Partition] = ()) -> None:
        """Read every partition but these, new ones included. Call it a few times a second."""
        self._stop_reading({*self.places.out_of_range})
        self._stop_reading(self.places.mend())
        self._read_from(self._readable(waiting))
        owing = {partition[0] for partition, lag in self.lag().items() if lag and partition in self._reading}
        self._heard_s = {topic: self._heard_s.get(topic, time.monotonic()) for topic in owing}

    def poll(self) -> list[Fetched]:
        return self._take(self._consume(WAIT_S))

    def put_back(self, fetched: Fetched, reason: str) -> None:
        """Read a batch of the last poll again, a little later. No reader may have taken it."""
        topic = fetched.topic
        for number in np.unique(fetched.partitions).tolist():
            self.positions[topic, number] = self.places.runs[topic, number].pop().before
            self._put_back[topic, number] = reason
        self._retry_s[topic] = time.monotonic() + _RETRY_S
        self._stop_reading({partition for partition in self._reading if partition[0] == topic})

    def lag(self) -> dict[Partition, int]:
        ends = self.cluster.survey.ends
        return {p: max(0, end - self.positions[p].offset) if p in self.positions else end for p, end in ends.items()}

    def progress(self) -> defaultdict[str, Progress]:
        """By topic. Of one that cannot be read, any partition may have records to come."""
        found, places = defaultdict[str, Progress](Progress), self.places
        for (topic, number), lag in self.lag().items():
            if lag or (topic, number) in self._put_back or (topic, number) in places.out_of_range:
                found[topic].behind.add(number)
            elif (topic, number) in self._mid_stream:
                found[topic].flowing.add(number)
        for topic in {*self.cluster.survey.faults, *places.outdated_topics()}:
            found[topic].behind.update(places.of(topic))
        for bookmark in places.unplaced:
            found[bookmark.topic].behind.update(bookmark.held or [0])
        return found

    def staleness(self, topic: str) -> str | None:
        """Why what was read from this topic may be out of date, if it may."""
        if fault := self.cluster.fault(topic):
            return fault
        if topic in self._unplaced_topics():
            return f"topic {topic!r}: where to start has not been found yet"
        if time.monotonic() - self._heard_s.get(topic, np.inf) > STALLED_S:
            return f"topic {topic!r} has records that do not arrive" + (self._last_error and f": {self._last_error}")
        return next((reason for partition, reason in self._put_back.items() if partition[0] == topic), None)

    def show_offsets(self) -> None:
        """For lag tools only. They are never read back."""
        if self.cluster.reachable and self.positions:
            offsets = [TopicPartition(*partition, at.offset) for partition, at in self.positions.items()]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        self.cluster.close()
        close_without_waiting(self._consumer)

    def _readable(self, waiting: Collection[Partition]) -> set[Partition]:
        now_s = time.monotonic()
        resting = {topic for topic, until_s in self._retry_s.items() if until_s > now_s} | self._unplaced_topics()
        return {p for p in self.positions if p[0] not in resting} - set(waiting) - self.places.out_of_range.keys()

    def _read_from(self, wanted: set[Partition]) -> None:
        self._stop_reading(self._reading - wanted)
        # Unlike pause and resume, this says at which offset to go on.
        if starting := wanted - self._reading:
            self._consumer.incremental_assign([TopicPartition(*p, self.positions[p].offset) for p in starting])
        self._reading = wanted

    def _consume(self, wait_s: float) -> list[Message]:
        wanted = min(_BATCH_PER_READER * max(self._readers.values(), default=0), _MOST_BATCH)
        messages = self._consumer.consume(max(wanted, _BATCH), wait_s)
        self.is_busy = len(messages) >= _BATCH
        return messages

    def _take(self, messages: list[Message]) -> list[Fetched]:
        if notices := list(filter(Message.error, messages)):
            messages = [message for message in messages if message.error() is None]
        batches = [self._advance(fetched) for fetched in self._by_topic(messages)]
        for notice in notices:
            self._heed(notice)
        return [fetched for fetched in batches if fetched.messages]

    def _unplaced_topics(self) -> set[str]:
        return {bookmark.topic for bookmark in self.places.unplaced}

    def _stop_reading(self, partitions: set[Partition]) -> None:
        """What was fetched from them and not yet polled is dropped."""
        if stopping := partitions & self._reading:
            self._consumer.incremental_unassign([TopicPartition(*partition) for partition in stopping])
            self._reading = self._reading - stopping

    def _by_topic(self, messages: list[Message]) -> Iterator[Fetched]:
        if len(self._topics) == 1:
            yield from [Fetched.of(self._topics[0], messages)] if messages else []
            return
        by_topic: dict[str, list[Message]] = {}
        for topic, run in groupby(messages, Message.topic):
            by_topic.setdefault(str(topic), []).extend(run)
        yield from (Fetched.of(topic, part) for topic, part in by_topic.items())

    def _advance(self, fetched: Fetched) -> Fetched:
        topic, numbers, messages = fetched.topic, fetched.partitions, fetched.messages
        starts, ends = np.flatnonzero(np.diff(numbers, prepend=-1))[::-1], np.flatnonzero(np.diff(numbers, append=-1))
        firsts = dict(zip(numbers[starts].tolist(), starts.tolist(), strict=True))
        for number, end in dict(zip(numbers[ends].tolist(), ends.tolist(), strict=True)).items():
            partition, first, last = (topic, number), messages[firsts[number]], messages[end]
            self.places.runs[partition].append(
                Run(self.positions[partition], first.offset() or 0, first.timestamp()[1])
            )
            self.positions[partition] = Position((last.offset() or 0) + 1, last.timestamp()[1])
            self._mid_stream.add(partition)
            self._put_back.pop(partition, None)
        self._heard_s.pop(topic, None)
        return self.places.without_repeats(fetched)

    def _heed(self, notice: Message) -> None:
        error, partition, offset = notice.error(), (notice.topic() or "", notice.partition() or 0), notice.offset()
        assert error is not None
        if error.code() == KafkaError._PARTITION_EOF:
            if offset is not None and offset >= self.positions[partition].offset:
                self.positions[partition] = replace(self.positions[partition], offset=offset)
                self._mid_stream.discard(partition)
                self._put_back.pop(partition, None)
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            self.places.note_out_of_range(partition)
        elif (said := self.cluster.clients.describe(error)) != self._last_error:
            self._last_error = said
            log.warning("Kafka: %s", said)
