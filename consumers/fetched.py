"""A batch of Kafka records, as the decoder takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from operator import itemgetter

import numpy as np
from confluent_kafka import Message

from core.bins import Ints


@dataclass(frozen=True, eq=False)
class Fetched:
    """Records of one topic, in offset order within each partition."""

    topic: str
    messages: list[Message]
    partitions: Ints

    @classmethod
    def of(cls, topic: str, messages: list[Message]) -> "Fetched":
        return cls(topic, messages, np.fromiter(map(Message.partition, messages), np.int64, len(messages)))

    def from_offsets(self, offsets: Mapping[int, int]) -> "Fetched":
        """Less the records before these offsets, which are by partition."""
        found, kept = np.fromiter(map(Message.offset, self.messages), np.int64), np.ones(len(self.messages), bool)
        for partition, offset in offsets.items():
            kept &= (self.partitions != partition) | (found >= offset)
        return Fetched(self.topic, list(compress(self.messages, kept)), self.partitions[kept])

    def values(self) -> list[bytes | None]:
        return [message.value() for message in self.messages]

    def keys(self) -> list[bytes | None]:
        return list(map(Message.key, self.messages))

    def times_ms(self) -> Ints:
        return np.fromiter(map(itemgetter(1), map(Message.timestamp, self.messages)), np.int64)
