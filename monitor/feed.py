"""One model's reading of one topic: its offsets, its share of each decoded batch, and its time."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, Generic

import msgspec
import numpy as np

from consumers.bookmark import Bookmark
from consumers.checked import Checked, Good
from consumers.decoding.topic import Decoded, Reader
from consumers.fetched import Fetched
from consumers.kafka import KafkaSource, Progress
from consumers.records import Reason
from consumers.schema import Schema
from core.bins import Floats, Ints, Mask
from core.clock import EventClock
from core.labels.join import Labels
from core.rows import Rows
from monitor.config import Config
from monitor.decoders import Decoders, readers_of

log = logging.getLogger(__name__)

_LOG_EVERY_S = 60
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
        self._is_filtering, self._mismatch = bool(reader.schema.fields.conditions), ""
        self._delays_ms: dict[int, int] = {}  # by partition: from the latest good row's event to its record
        self._barren: set[int] = set()  # partitions whose latest batch told no time
        self._logged_s: dict[Reason, float] = {}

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

    def decode(self, fetched: Fetched) -> Checked[Good]:
        """Raises RegistryUnavailable, with nothing changed, where a schema cannot be had yet."""
        decoded, is_new = self._unread(fetched)
        count, passing = len(fetched.messages) if is_new is None else int(np.count_nonzero(is_new)), None
        if len(decoded.taken) + len(decoded.unsure) < count:
            passing = fetched.tails if is_new is None else fetched.tails[is_new[fetched.tails]]
        self._keep_time(decoded.checked, fetched, passing)
        self._note_filtered(decoded, count)
        self._note_rejects(decoded, fetched)
        return decoded.checked

    def rejects(self, fetched: Fetched) -> Iterator[tuple[int, str, str]]:
        """Of the batch just decoded, each bad message's place in it, reason and fault."""
        return ((place, reason.name.lower(), fault) for place, reason, fault in self._unread(fetched)[0].rejects())

    def follow(self, progress: Progress) -> None:
        """A steady flow of bad records has no time of its own, and would hold the stream's back for good."""
        self.lagging = progress.behind | (progress.flowing - self._barren)

    def to_json(self, source: KafkaSource) -> dict[str, Any]:
        counts = {"rejected": self.rejected, "taken": self.taken, "filtered": self.filtered}
        delays_ms = list(self._delays_ms.items())
        return {"topic": self.topic, "bookmark": source.stored(self.bookmark), "delays_ms": delays_ms, **counts}

    def restore(self, document: dict[str, Any]) -> None:
        self.bookmark, self._delays_ms = Bookmark.from_json(document["bookmark"]), dict(document["delays_ms"])
        self.rejected, self.taken, self.filtered = (
            Counter(document["rejected"]),
            document["taken"],
            document["filtered"],
        )

    def _unread(self, fetched: Fetched) -> tuple[Decoded[Good], Mask | None]:
        """Our share, less what we had read before the source went back; and if there is such, which is new."""
        decoded = self._decoders.decode(fetched)[self._reader]
        if not self.bookmark.held:
            return decoded, None
        is_new = fetched.are_from({number: at.offset for number, at in self.bookmark.held.items()})
        return decoded.among(is_new), is_new

    def _keep_time(self, checked: Checked[Good], fetched: Fetched, passing: Ints | None) -> None:
        """`passing` are records that tell how far each partition has come, where some were filtered out."""
        good = slice(None) if len(checked.rows) == len(checked.reasons) else checked.reasons == Reason.NONE
        messages, times_ms = checked.messages[good], checked.times_ms[good]
        partitions = fetched.partitions[messages]
        if self._is_filtering:
            self._note_delays(fetched, partitions, messages, times_ms)
        if passing is not None and self._delays_ms:
            numbers, times = self._as_events(fetched, passing)
            partitions, times_ms = np.concatenate([partitions, numbers]), np.concatenate([times_ms, times])
        self.bookmark.see(partitions, times_ms)
        timed = set(np.bincount(partitions).nonzero()[0].tolist())
        self._barren = self._barren.union(fetched.numbers) - timed

    def _note_delays(self, fetched: Fetched, partitions: Ints, messages: Ints, times_ms: Floats) -> None:
        lasts = np.full(partitions.max(initial=0) + 1, -1)
        lasts[partitions] = np.arange(len(partitions))
        for number, last in enumerate(lasts.tolist()):
            if last >= 0:
                self._delays_ms[number] = max(0, fetched.messages[messages[last]].timestamp()[1] - int(times_ms[last]))

    def _as_events(self, fetched: Fetched, places: Ints) -> tuple[Ints, Any]:
        """Others' messages have only the record's time, and our events may run well behind that."""
        longest_ms, numbers = max(self._delays_ms.values()), fetched.partitions[places]
        return numbers, fetched.times_ms(places) - [self._delays_ms.get(n, longest_ms) for n in numbers.tolist()]

    def _note_filtered(self, decoded: Decoded[Good], count: int) -> None:
        self.taken += len(decoded.taken)
        self.filtered += (filtered := count - len(decoded.taken) - len(decoded.unsure))
        if filtered and not self.taken and self._is_time_to_log(Reason.NONE):
            self._mismatch = decoded.mismatch()
            log.warning("model %r: %s", self.model, self.unmatched)

    def _note_rejects(self, decoded: Decoded[Good], fetched: Fetched) -> None:
        for (place, reason, fault), count in decoded.summary():
            name = reason.name.lower()
            self.rejected[name] += count
            self.faults[reason] = fault
            if self._is_time_to_log(reason):
                where = f"{self.topic} partition {fetched.partitions[place]} offset {fetched.messages[place].offset()}"
                log.warning(
                    "model %r rejected %s as %s (%d so far): %s", self.model, where, name, self.rejected[name], fault
                )

    def _is_time_to_log(self, reason: Reason) -> bool:
        if is_time := time.monotonic() - self._logged_s.get(reason, -np.inf) > _LOG_EVERY_S:
            self._logged_s[reason] = time.monotonic()
        return is_time


def feeds_of(name: str, config: Config, schema: Schema, decoders: Decoders) -> tuple[Feed[Rows], Feed[Labels] | None]:
    """A model's predictions, and its labels if they have a topic. Feeds with the same `decoders` share their work."""
    predictions, *labels = (Feed[Any](name, *each, decoders) for each in readers_of(name, config, schema))
    return predictions, next(iter(labels), None)
