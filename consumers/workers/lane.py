"""The monitor's reading of the batch topic, with a cursor for each source partition so that any of them can wait."""

import logging
import time
from collections.abc import Collection, Generator

from confluent_kafka import KafkaError, Message, TopicPartition

from consumers.kafka.clients import Properties, close_without_waiting
from consumers.kafka.cluster import Cluster, Partition
from consumers.wall_clock import Throttle
from consumers.workers.batch import LANE, Batch, UnreadableBatch

log = logging.getLogger(__name__)

_MOST_RECORDS = 2_000  # in one read
_OWN: Properties = {"auto.offset.reset": "earliest", "max.partition.fetch.bytes": 16 << 20}  # it has all the traffic


class Lane:
    """Nothing rests on its offsets: a batch that is missed leaves a hole in the source's, where it is noticed."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.cluster, self.topic, self.topic_id = cluster, topic, ""
        self._consumer = cluster.clients.consumer(_OWN)
        self.cursors: dict[Partition, int] = {}  # of the next record that each has yet to see
        self.unreadable = ""  # the latest record, if it was
        self._following: set[Partition] = set()
        self._offset: int | None = None  # the consumer's own
        self._log = Throttle()

    @property
    def is_current(self) -> bool:
        return (self._offset or 0) >= self.cluster.survey.ends.get((self.topic, LANE), 0) - 1  # a marker comes last

    def is_listed(self) -> bool:
        """Also forgets the cursors of a topic that was made again."""
        listing = self.cluster.survey.listings.get(self.topic)
        if listing and listing.topic_id != self.topic_id:
            self.topic_id, self.cursors, self._following, self._offset = listing.topic_id, {}, set(), None
        return listing is not None

    def follow(self, partitions: Collection[Partition]) -> None:
        """Go back or forward to the first record that one of these has not seen."""
        self._following = set(partitions)
        if partitions and (offset := min(map(self.cursors.__getitem__, partitions))) != self._offset:
            self._offset = offset
            self._consumer.assign([TopicPartition(self.topic, LANE, offset)])

    def hold(self, partition: Partition, sees_again: bool) -> None:
        """Give it no more until it is followed again, and then start with the batch just given, or the next."""
        assert self._offset is not None
        self._following.discard(partition)
        self.cursors[partition] = self._offset - sees_again

    def read(self, wait_s: float) -> Generator[Batch, None, None]:
        """Batches that are there, or come within this time. The caller may stop early."""
        deadline_s = time.monotonic() + wait_s
        try:
            for _ in range(_MOST_RECORDS):
                if (message := self._next(max(0, deadline_s - time.monotonic()))) is None:
                    return
                batch, offset = self._opened(message), message.offset() or 0
                if batch and batch.partition in self._following and self.cursors[batch.partition] <= offset:
                    yield batch
        finally:
            self.cursors |= {p: max(self.cursors[p], self._offset or 0) for p in self._following}

    def close(self) -> None:
        self.cluster.close()
        close_without_waiting(self._consumer)

    def _next(self, wait_s: float) -> Message | None:
        if not self._following:
            time.sleep(wait_s)
            return None
        return self._consumer.poll(wait_s)

    def _opened(self, message: Message) -> Batch | None:
        error, offset = message.error(), message.offset() or 0
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            self._warn(f"Kafka: {self.cluster.clients.describe(error)}")
            return None
        if offset < (self._offset or 0):  # the log has lost its end
            self.cursors = {partition: min(cursor, offset) for partition, cursor in self.cursors.items()}
        self._offset = offset + (error is None)
        if error is not None:
            return None
        try:
            batch, self.unreadable = Batch.from_bytes(message.value() or b""), ""
        except UnreadableBatch as fault:
            self.unreadable = f"topic {self.topic!r} has {fault}"
            self._warn(f"{self.unreadable} at offset {offset}; passing over it")
            return None
        return batch

    def _warn(self, said: str) -> None:
        if self._log.allows():
            log.warning("%s", said)
