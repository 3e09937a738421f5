"""One model's reading of one topic: its offsets, its share of each decoded batch, and its time."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any, Generic

import msgspec
import numpy as np

from consumers.checked import Good
from consumers.decoding.topic import Decoded, Reader
from consumers.kafka.bookmark import Bookmark
from consumers.kafka.fetched import Fetched
from consumers.kafka.source import KafkaSource, Progress
from consumers.records import Reason
from consumers.schema import Schema
from consumers.share import Passing, Rejection, Share, named_rejects, share_of
from consumers.wall_clock import Throttle
from consumers.workers.batch import Batch, fingerprint, unpacked
from core.bins import Ints, Mask
from core.clock import EventClock
from core.labels.join import Labels
from core.rows import Rows
from monitor.config import Config
from monitor.decoders import Decoders, readers_of

log = logging.getLogger(__name__)

_MEANINGFUL = "preset", "within", "score", "scale", "score_classes", "timestamp", "timezone", "version", "weight"


class Feed(Generic[Good]):
    def __init__(self, model: str, topic: str, reader: Reader, decoders: Decoders) -> None:
        self.model, self.topic, self._reader, self._decoders = model, topic, reader, decoders
        decoders.add(topic, reader)
        self.bookmark = Bookmark(topic)
        self.lagging: set[int] = set()
        self.rejected: Counter[str] = Counter()
        self.faults: dict[Reason, str] = {}  # the latest example of each kind of rejected record
        self.taken = self.filtered = 0  # messages that passed the filter, and that it left out
        self.fingerprint, self._mismatch = fingerprint(reader), ""
        self._delays_ms: dict[int, int] = {}  # by partition: from the latest good row's event to its record
        self._barren: set[int] = set()  # partitions whose latest batch told no time
        self._log = Throttle()

    @property
    def clock(self) -> EventClock:
        return self.bookmark.clock

    @property
    def meaning(self) -> dict[str, Any]:
        """Counts made under other values of these would mean something else."""
        schema = self._reader.schema
        settings = {name: getattr(schema.fields, name) for name in _MEANINGFUL} | {"filter": schema.fields.conditions}
        settings |= {"topic": self.topic, "positive": schema.positive, "classes": schema.classes}
        return msgspec.json.decode(msgspec.json.encode(settings))

    @property
    def unmatched(self) -> str | None:
        """Why nothing is read, while the filter has left out every message."""
        if self.taken or not self._mismatch:
            return None
        advice = "see `filter`, and `served_as` for the name that messages give the model"
        return f"all {self.filtered} messages of {self.topic} were filtered out: {self._mismatch}; {advice}"

    def attach(self, source: KafkaSource, reach_ms: int, leader: str) -> None:
        source.attach(self.bookmark, reach_ms, leader)

    def decode(self, fetched: Fetched) -> Share[Good]:
        """Raises RegistryUnavailable, with nothing changed, where a schema cannot be had yet."""
        decoded, is_new = self._unread(fetched)
        explains = not self.taken and not len(decoded.taken) and self._log.allows(Reason.NONE)
        return self._noted(share_of(self._reader, decoded, fetched, is_new, explains), fetched.numbers)

    def share(self, arrival: Fetched | Batch) -> Share[Good] | None:
        """None for a worker's batch of records that we had read before the source went back."""
        if isinstance(arrival, Fetched):
            return self.decode(arrival)
        if self.bookmark.read_until(arrival.number) >= arrival.end.offset:
            return None
        return self._noted(unpacked(arrival.shares[self.fingerprint], self._reader), [arrival.number])

    def rejects(self, fetched: Fetched) -> Iterator[tuple[int, str, str]]:
        """Of the batch just decoded."""
        return named_rejects(self._unread(fetched)[0])

    def follow(self, progress: Progress) -> None:
        """A steady flow of bad records has no time of its own, and would hold the stream's back for good."""
        self.lagging = progress.behind | (progress.flowing - self._barren)

    def to_json(self, source: KafkaSource) -> dict[str, Any]:
        counts = {"rejected": self.rejected, "taken": self.taken, "filtered": self.filtered}
        delays_ms = list(self._delays_ms.items())
        return {"topic": self.topic, "bookmark": source.stored(self.bookmark), "delays_ms": delays_ms, **counts}

    def restore(self, document: dict[str, Any]) -> None:
        self.bookmark, self._delays_ms = Bookmark.from_json(document["bookmark"]), dict(document["delays_ms"])
        self.rejected = Counter(document["rejected"])
        self.taken, self.filtered = document["taken"], document["filtered"]

    def _unread(self, fetched: Fetched) -> tuple[Decoded[Good], Mask | None]:
        """Our share, less what we had read before the source went back; and if there is such, which is new."""
        decoded = self._decoders.decode(fetched)[self._reader]
        if not self.bookmark.held:
            return decoded, None
        is_new = fetched.are_from({number: at.offset for number, at in self.bookmark.held.items()})
        return decoded.among(is_new), is_new

    def _noted(self, share: Share[Good], numbers: list[int]) -> Share[Good]:
        """`numbers` are those of the partitions that gave records."""
        self._keep_time(share, numbers)
        self.taken, self.filtered = self.taken + share.taken, self.filtered + share.filtered
        if share.mismatch and not self.taken:
            self._mismatch = share.mismatch
            log.warning("model %r: %s", self.model, self.unmatched)
        for rejection in share.rejections:
            self._note_rejection(rejection)
        return share

    def _keep_time(self, share: Share[Good], numbers: list[int]) -> None:
        partitions, times_ms = share.partitions, share.rows.times_ms
        assert times_ms is not None
        self._delays_ms |= share.delays_ms
        if share.passing is not None and self._delays_ms:
            partitions = np.concatenate([partitions, share.passing.partitions])
            times_ms = np.concatenate([times_ms, self._as_events_ms(share.passing)])
        self.bookmark.see(partitions, times_ms)
        timed = set(np.bincount(partitions).nonzero()[0].tolist())
        self._barren = self._barren.union(numbers) - timed

    def _as_events_ms(self, passing: Passing) -> Ints:
        """Others' messages have only the record's time, and our events may run well behind that."""
        longest_ms = max(self._delays_ms.values())
        delays_ms = [self._delays_ms.get(number, longest_ms) for number in passing.partitions.tolist()]
        return passing.times_ms - np.array(delays_ms, np.int64)

    def _note_rejection(self, rejection: Rejection) -> None:
        name = rejection.reason.name.lower()
        self.rejected[name] += rejection.records
        self.faults[rejection.reason] = rejection.fault
        if self._log.allows(rejection.reason):
            where = f"{self.topic} partition {rejection.partition} offset {rejection.offset}"
            said = "model %r rejected %s as %s (%d so far): %s"
            log.warning(said, self.model, where, name, self.rejected[name], rejection.fault)


def feeds_of(name: str, config: Config, schema: Schema, decoders: Decoders) -> tuple[Feed[Rows], Feed[Labels] | None]:
    """A model's predictions, and its labels if they have a topic. Feeds with the same `decoders` share their work."""
    predictions, *labels = (Feed[Any](name, *each, decoders) for each in readers_of(name, config, schema))
    return predictions, next(iter(labels), None)
