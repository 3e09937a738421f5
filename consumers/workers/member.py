"""A worker's place in the consumer group: which partitions it has, and where in each it goes on."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from consumers.kafka.clients import Properties, close_without_waiting
from consumers.kafka.cluster import Cluster, Partition
from consumers.kafka.places import Places, differ
from consumers.kafka.seeker import Position, Seeker

log = logging.getLogger(__name__)

Reach = tuple[int, str]  # with no offsets, reading starts this many ms before the newest records of this topic

_POLL, _WAIT_S = 20_000, 0.05
_MOST_RECORDS, _GATHER_S = 200_000, 0.2  # for one transaction
_RETRY_S = 1.0
_OFFSETS_PATIENCE_S = 2.0
_OWN: Properties = {
    "group.protocol": "classic",
    "partition.assignment.strategy": "roundrobin",  # every rebalance then starts from the committed offsets
    "topic.metadata.refresh.interval.ms": 5_000,  # by default, a new partition goes unread for five minutes
}


@dataclass(eq=False)
class Stretch:
    """What has been read from one partition since the last transaction."""

    partition: Partition
    topic_id: str
    start: Position
    end_offset: int
    messages: list[Message] = field(default_factory=list)
    is_at_end: bool = False
    is_after_cut: bool = False
    fault: str = ""

    @property
    def end(self) -> Position:
        time_ms = self.messages[-1].timestamp()[1] if self.messages else self.start.record_time_ms
        return Position(self.end_offset, time_ms)


class Member:
    def __init__(self, cluster: Cluster, group: str, reaches: Mapping[str, Collection[Reach]]) -> None:
        self._cluster, self._reaches = cluster, reaches
        self.consumer = cluster.clients.consumer({**_OWN, "group.id": group})
        self._seeker = Seeker(self.consumer)
        self.owned: list[Partition] | None = None  # None while it is not in the group
        self.stretches: dict[Partition, Stretch] = {}
        self._topic_ids: dict[str, str] | None = None  # under which it was placed, if it is
        self._out_of_range: set[Partition] = set()
        self._resting_until_s: dict[Partition, float] = {}
        self._last_error = ""
        self.consumer.subscribe(list(reaches), self._on_assign, self._on_revoke)

    def read(self) -> list[Stretch]:
        """Raises KafkaException while its offsets cannot be had."""
        deadline_s, count = time.monotonic() + _GATHER_S, 0
        while count < _MOST_RECORDS and time.monotonic() < deadline_s:
            count += len(messages := self.consumer.consume(_POLL, _WAIT_S))
            self._gather(messages)
        if self.owned and self._topic_ids != self._listed_ids():
            self._place()
        elif any(until_s < time.monotonic() for until_s in self._resting_until_s.values()):
            self._resting_until_s.clear()
            self._assign()
        return list(self.stretches.values())

    def put_back(self, stretch: Stretch, fault: str) -> None:
        """Read it again a little later."""
        stretch.messages, stretch.end_offset, stretch.fault = [], stretch.start.offset, fault
        self._resting_until_s[stretch.partition] = time.monotonic() + _RETRY_S
        self._assign()

    def offsets(self) -> list[TopicPartition]:
        return [
            TopicPartition(*p, each.end_offset, msgspec.json.encode([each.topic_id, each.end.record_time_ms]).decode())
            for p, each in self.stretches.items()
        ]

    def lag(self, partition: Partition, offset: int) -> int:
        return max(0, self._cluster.survey.ends.get(partition, 0) - offset)

    def committed(self) -> None:
        self.stretches = {
            partition: replace(each, start=each.end, messages=[], is_after_cut=False)
            for partition, each in self.stretches.items()
        }

    def forget(self) -> None:
        """Go back to the group's offsets."""
        self.stretches, self._topic_ids = {}, None

    def close(self) -> None:
        close_without_waiting(self.consumer)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])  # nothing can be retried within this call, so offsets are found after it
        self.owned = sorted((each.topic, each.partition) for each in partitions)
        self.forget()
        log.info("has %s", ", ".join(f"{topic}[{number}]" for topic, number in self.owned) or "no partition")

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.owned = None
        self.forget()

    def _listed_ids(self) -> dict[str, str]:
        return {topic: listing.topic_id for topic, listing in self._cluster.survey.listings.items()}

    def _place(self) -> None:
        self.forget()
        ids, places = self._listed_ids(), Places(self._cluster, self.consumer)
        asked = [TopicPartition(*partition) for partition in self.owned or () if partition[0] in ids]
        stored = self.consumer.committed(asked, _OFFSETS_PATIENCE_S) if asked else []
        beginnings = self._seeker.beginnings([(each.topic, each.partition) for each in stored])
        firsts = {t: self._firsts(t, places) for t in {each.topic for each in stored if each.offset < 0}}
        stretches = [self._resumed(each, ids[each.topic], beginnings, firsts) for each in stored]
        self.stretches, self._topic_ids = {each.partition: each for each in stretches}, ids
        self._resting_until_s.clear()
        self._out_of_range.clear()
        self._assign()

    def _firsts(self, topic: str, places: Places) -> dict[int, int]:
        found = [places.first_positions(topic, *reach) for reach in self._reaches[topic]]
        return {number: min(each[number].offset for each in found if number in each) for number in found[0]}

    def _resumed(
        self, stored: TopicPartition, topic_id: str, beginnings: dict[Partition, int], firsts: dict[str, dict[int, int]]
    ) -> Stretch:
        """The monitor sees any leap in offsets, and itself reads, or counts as lost, what lies between."""
        if stored.error:
            raise KafkaException(stored.error)
        partition, (stored_id, time_ms) = (stored.topic, stored.partition), _noted(stored)
        at, first, is_cut = Position(stored.offset, time_ms), beginnings[partition], False
        if stored.offset < 0:
            at = Position(firsts[stored.topic].get(stored.partition, first))
        elif differ(stored_id, topic_id):
            log.warning("%s[%d] was made again; reading the new one", *partition)
            at = Position(first)
        elif stored.offset < first:
            log.warning("%s[%d]: %d records were deleted before they were read", *partition, first - stored.offset)
            at = Position(first, time_ms)
        elif partition in self._out_of_range:
            at = self._seeker.after_cut(partition, at)
            is_cut = at.offset != stored.offset
        return Stretch(partition, topic_id, at, at.offset, is_after_cut=is_cut)

    def _assign(self) -> None:
        wanted = (each for each in self.stretches.values() if each.partition not in self._resting_until_s)
        self.consumer.assign([TopicPartition(*each.partition, each.end_offset) for each in wanted])

    def _gather(self, messages: list[Message]) -> None:
        if notices := [message for message in messages if message.error() is not None]:
            messages = [message for message in messages if message.error() is None]
        for topic, of_topic in groupby(messages if self.stretches else (), Message.topic):
            for number, run in groupby(of_topic, Message.partition):
                stretch = self.stretches[topic or "", number or 0]
                stretch.messages.extend(run)
                stretch.end_offset = (stretch.messages[-1].offset() or 0) + 1
                stretch.is_at_end, stretch.fault = False, ""
        for notice in notices:
            self._heed(notice)

    def _heed(self, notice: Message) -> None:
        error, partition = notice.error(), (notice.topic() or "", notice.partition() or 0)
        assert error is not None
        if error.code() == KafkaError._PARTITION_EOF:
            if (stretch := self.stretches.get(partition)) and (offset := notice.offset() or 0) >= stretch.end_offset:
                stretch.end_offset, stretch.is_at_end = offset, True
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            self._out_of_range.add(partition)
            self._cluster.doubt(partition[0])
            self.forget()
        elif (said := self._cluster.clients.describe(error)) != self._last_error:
            self._last_error = said
            log.warning("Kafka: %s", said)


def _noted(stored: TopicPartition) -> tuple[str, int]:
    """The topic's id and the last record's time. Offsets that were set by hand have neither."""
    try:
        return msgspec.json.decode(stored.metadata or "", type=tuple[str, int])
    except msgspec.DecodeError:
        return "", 0
