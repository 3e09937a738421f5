"""A batch of Kafka records, as the decoder takes it. What is asked of every record is worked out once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from consumers.lists import ints, joined
from core.bins import Ints, Mask


@dataclass(frozen=True, eq=False)
class Fetched:
    """Records of one topic, in offset order within each partition."""

    topic: str
    messages: list[Message]
    partitions: Ints

    @classmethod
    def of(cls, topic: str, messages: list[Message]) -> "Fetched":
        return cls(topic, messages, ints(map(Message.partition, messages)))

    def are_from(self, offsets: Mapping[int, int]) -> Mask:
        """Which records are not before these offsets, which are by partition."""
        firsts = np.array([offsets.get(number, 0) for number in range(self.partitions.max(initial=0) + 1)])
        return self._offsets >= firsts[self.partitions]

    def values(self) -> list[bytes | None]:
        return list(map(Message.value, self.messages))

    def keys(self) -> list[bytes | None]:
        return self._keys

    def times_ms(self, places: Ints) -> Ints:
        if len(places) > len(self.messages) // 4:
            return self._times_ms[places]
        return np.array([self.messages[place].timestamp()[1] for place in places.tolist()], np.int64)

    def headers(self) -> list[Any]:
        return self._headers

    def header(self, name: str, places: Sequence[int]) -> list[Any] | None:
        """Of the records at these places, which are in order, or None if none of them has it."""
        is_all = len(places) == len(self.messages)
        found: list[Any] = self._headers if is_all else [self.messages[place].headers() for place in places]
        if name not in map(itemgetter(0), joined(filter(None, found))):
            return None
        return [pairs and dict(pairs).get(name) for pairs in found]

    @cached_property
    def tails(self) -> Ints:
        """The places of the last few records of each partition."""
        return np.concatenate([np.zeros(0, int), *(np.flatnonzero(self.partitions == n)[-3:] for n in self.numbers)])

    @cached_property
    def numbers(self) -> list[int]:
        """Of the partitions that have records here."""
        return np.bincount(self.partitions).nonzero()[0].tolist()

    @cached_property
    def _headers(self) -> list[Any]:
        return list(map(Message.headers, self.messages))

    @cached_property
    def _keys(self) -> list[bytes | None]:
        return list(map(Message.key, self.messages))

    @cached_property
    def _offsets(self) -> Ints:
        return ints(map(Message.offset, self.messages))

    @cached_property
    def _times_ms(self) -> Ints:
        return ints([time_ms for _, time_ms in map(Message.timestamp, self.messages)])
