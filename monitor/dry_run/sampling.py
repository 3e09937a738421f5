"""Reads ranges of offsets, within limits of time and size. It joins no group, commits nothing and seeks no time."""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from consumers.kafka.clients import Clients, Properties
from consumers.kafka.cluster import PATIENCE_S, Cluster, offsets_at
from consumers.kafka.fetched import Fetched
from core.errors import InputError

Ranges = Mapping[int, range]  # offsets, by partition

MOST_BYTES = 64 << 20
_FIRST_STEP = 64  # records, until their size is known
_CONSUMER = {"fetch.wait.max.ms": 10, "queued.max.messages.kbytes": 16 << 10}


class KafkaFault(Exception):
    """The settings are well formed, but Kafka does not give what they name."""


@dataclass(frozen=True)
class Limits:
    records: int
    searched: int
    seconds: float


@dataclass(frozen=True, eq=False)
class Sample:
    fetched: Fetched  # oldest first
    held: Ranges  # all that the topic has
    limit: str  # which one cut it short, if any


class Sampler:
    def __init__(self, properties: Properties, topics: Collection[str]) -> None:
        self._clients = Clients(properties)
        self._consumer = self._clients.consumer(_CONSUMER)
        try:  # as if resuming, so that one missing topic does not hide the others
            self._cluster = cluster = Cluster(properties, topics, threading.Event(), is_resuming=True)
        except InputError as error:
            raise KafkaFault(error) from None
        deadline_s = time.monotonic() + PATIENCE_S
        while not (cluster.reachable or cluster.clients.hang_up()) and time.monotonic() < deadline_s:
            time.sleep(0.05)
        self._survey, outage = cluster.survey, None if cluster.reachable else cluster.fault("")
        self.faults = self._survey.faults  # by topic
        cluster.close()
        if outage:
            raise KafkaFault(outage)

    def newest(self, topic: str, limits: Limits) -> Sample:
        """Steps back from the end, as offsets may have holes and records may be large."""
        held, deadline_s = self._held(topic), time.monotonic() + limits.seconds
        unread, messages, step, size, limit = dict(held), list[Message](), _FIRST_STEP, 0, ""
        while len(messages) < limits.records and count_of(unread) and not limit:
            ranges = _last(unread, step)
            messages[:0] = found = self.read(topic, ranges, deadline_s, MOST_BYTES - size)[0]
            unread = {number: range(each.start, ranges[number].start) for number, each in unread.items()}
            size += size_of(found)
            limit = "size" if size >= MOST_BYTES else "time" if time.monotonic() > deadline_s else ""
            wanted = min(limits.records - len(messages), (MOST_BYTES - size) * len(messages) // max(size, 1) + 1)
            step = min(wanted * count_of(ranges) // len(found), 64 * step) if found else 8 * step
        messages.sort(key=lambda each: (each.timestamp()[1], each.offset()))
        return Sample(
            Fetched.of(topic, messages[-limits.records :]), held, limit if len(messages) < limits.records else ""
        )

    def read(
        self, topic: str, ranges: Ranges, deadline_s: float, most_bytes: int = MOST_BYTES
    ) -> tuple[list[Message], bool]:
        """The records, and whether they are all that the ranges hold."""
        ends, found, size = {number: each.stop for number, each in ranges.items() if each}, [], 0
        self._consumer.incremental_assign([TopicPartition(topic, number, ranges[number].start) for number in ends])
        try:
            while ends and size < most_bytes and time.monotonic() < deadline_s:
                for message in self._consumer.consume(2000, 0.02):
                    if size < most_bytes and self._is_wanted(message, ends):
                        found.append(message)
                        size += len(message)
            return found, not ends
        finally:
            self._consumer.incremental_unassign([TopicPartition(topic, number) for number in ends])

    def close(self) -> None:
        self._consumer.close()

    def _is_wanted(self, message: Message, ends: dict[int, int]) -> bool:
        """A partition leaves `ends` once it is read. Retention may overtake a range, which ends it too."""
        number, offset, error = message.partition() or 0, message.offset() or 0, message.error()
        if error and error.code() not in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
            if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
                return False
            raise KafkaFault(f"cannot read from Kafka: {self._clients.describe(error)}")
        if (end := ends.get(number)) is None:
            return False
        if error or offset + 1 >= end:
            del ends[number]
            self._consumer.incremental_unassign([TopicPartition(str(message.topic()), number)])
        return not error and offset < end

    def _held(self, topic: str) -> Ranges:
        partitions = [(topic, number) for number in self._survey.listings[topic].partitions]
        try:
            starts = offsets_at(self._consumer, dict.fromkeys(partitions, OFFSET_BEGINNING))
        except KafkaException as error:
            raise KafkaFault(f"cannot read topic {topic!r}: {self._clients.describe(error)}") from None
        return {each[1]: range(starts[each], max(starts[each], self._survey.ends[each])) for each in partitions}


def count_of(ranges: Ranges) -> int:
    return sum(map(len, ranges.values()))


def size_of(messages: list[Message]) -> int:
    return sum(map(len, messages))


def _last(unread: Ranges, count: int) -> Ranges:
    """An equal share from each partition. What a short one lacks, the others make up."""
    ranges = {}
    for place, (number, offsets) in enumerate(sorted(unread.items(), key=lambda item: len(item[1]))):
        share = min(len(offsets), -(-count // (len(unread) - place)))
        ranges[number], count = range(offsets.stop - share, offsets.stop), count - share
    return ranges
