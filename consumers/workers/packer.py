"""A stretch of records to batches that each fit in one Kafka record."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from confluent_kafka import Message
from msgspec import Raw
from msgspec.structs import replace

from consumers.decoding.topic import Decoded, Reader
from consumers.kafka.dead_letters import Reject
from consumers.kafka.fetched import Fetched
from consumers.kafka.seeker import Position
from consumers.share import Share, named_rejects, share_of
from consumers.wall_clock import Throttle
from consumers.workers.batch import Batch, fingerprint, packed
from consumers.workers.member import Stretch
from core.bins import bin_of

Decode = Callable[[Fetched], dict[Reader, Decoded[Any]]]

_MOST_RECORDS = 50_000
_FILL = 0.8  # of the size limit, aimed for


@dataclass(eq=False)
class Parcel:
    """A batch, with the dead letters that go with it."""

    data: bytes
    letters: list[tuple[str, Fetched, list[Reject]]] = field(default_factory=list)  # with the model of each


class Packer:
    def __init__(self, readers: Mapping[str, Sequence[Reader]], decode: Decode, keeps_letters: bool) -> None:
        self._decode, self._keeps_letters = decode, keeps_letters
        self._fingerprints = {reader: fingerprint(reader) for of_topic in readers.values() for reader in of_topic}
        self._records_at_once = dict.fromkeys(readers, _MOST_RECORDS)
        self._explaining = Throttle()

    def pack(self, stretch: Stretch, lag: int, most_bytes: int) -> Iterator[Parcel]:
        """Raises RegistryUnavailable where a schema cannot be had yet."""
        (topic, number), messages, end = stretch.partition, stretch.messages, stretch.end
        blank = Batch(topic, stretch.topic_id, number, stretch.start.offset, end, lag, stretch.is_at_end)
        blank = replace(blank, fault=stretch.fault)
        if stretch.is_after_cut:
            yield Parcel(replace(blank, end=stretch.start, is_after_cut=True).to_bytes())
        if not messages:
            yield Parcel(blank.to_bytes())
        while messages:
            part, rest = messages[: self._records_at_once[topic]], messages[self._records_at_once[topic] :]
            until = _position(part[-1], 1) if rest else end
            of_part = replace(blank, end=until, lag=lag + len(rest), is_at_end=blank.is_at_end and not rest)
            if parcel := self._parcel(of_part, part, most_bytes):
                yield parcel
                messages, blank = rest, replace(blank, start=until.offset)

    def _parcel(self, blank: Batch, messages: list[Message], most_bytes: int) -> Parcel | None:
        """None if they are too many. Either way, the next try is sized by this one."""
        count = len(messages)
        decoded = self._decode(fetched := Fetched(blank.topic, messages, np.full(count, blank.number)))
        batch = replace(blank, records=count, first=_position(messages[0]), shares=self._shares(decoded, fetched))
        data = batch.to_bytes()
        fitting = min(_MOST_RECORDS, max(1, int(_FILL * most_bytes * count / len(data))))
        is_too_big = len(data) > most_bytes
        if is_too_big or fitting > self._records_at_once[blank.topic]:
            self._records_at_once[blank.topic] = fitting
        if is_too_big:  # the monitor reads a lone record that is, and sends its letters
            return None if count > 1 else Parcel(replace(batch, shares={}, is_oversized=True).to_bytes())
        if not self._keeps_letters:
            return Parcel(data)
        return Parcel(data, [(reader.model, fetched, list(named_rejects(each))) for reader, each in decoded.items()])

    def _shares(self, decoded: dict[Reader, Decoded[Any]], fetched: Fetched) -> dict[str, Raw]:
        distinct = {self._fingerprints[reader]: (reader, each) for reader, each in decoded.items()}
        return {key: packed(self._share(reader, each, fetched)) for key, (reader, each) in distinct.items()}

    def _share(self, reader: Reader, decoded: Decoded[Any], fetched: Fetched) -> Share[Any]:
        """With bins, which spares the one engine that work."""
        share = share_of(reader, decoded, fetched, explains=not len(decoded.taken) and self._explaining.allows(reader))
        if reader.of_labels:
            return share
        return dataclasses.replace(share, rows=dataclasses.replace(share.rows, bins=bin_of(share.rows.scores)))


def _position(message: Message, after: int = 0) -> Position:
    return Position((message.offset() or 0) + after, message.timestamp()[1])
