"""One model's reading of one topic: its offsets, its decoding and its time."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Generic

import numpy as np

from consumers.fetched import Fetched
from consumers.files import without
from consumers.json_decoder import JsonDecoder
from consumers.kafka import KafkaSource, Position, Progress
from consumers.schema import Schema
from consumers.validation import Checked, Envelope, Good, Reason, Records, check, check_labels
from core.clock import EventClock
from core.durations import LONG_AGO_MS
from core.errors import InputError
from core.labels.join import Labels
from core.rows import Rows
from monitor.config import Config
from monitor.references import label_schema

log = logging.getLogger(__name__)

_MOST_AHEAD_MS = 300_000
_LOG_EVERY_S = 60


class Feed(Generic[Good]):
    def __init__(
        self,
        model: str,
        topic: str,
        decoder: JsonDecoder,
        schema: Schema,
        check: Callable[[Records, Schema, Envelope], Checked[Good]],
    ) -> None:
        self.model, self.topic, self._decoder, self._schema = model, topic, decoder, schema
        self._check: Callable[[Records, Schema, Envelope], Checked[Good]] = check
        self.lagging: set[int] = set()
        self.clock = EventClock()
        self.rejected: Counter[str] = Counter()
        self.faults: dict[Reason, str] = {}  # the latest example of each kind of rejected record
        self._stored: dict[int, Position] | None = None  # by partition; kept while the source is still behind it
        self._barren: set[int] = set()  # partitions whose latest batch was all rejected
        self._logged_s: dict[Reason, float] = {}

    def attach(self, source: KafkaSource, reach_ms: int, leader: str) -> None:
        """Models may share a topic. The source starts at the earliest of their offsets."""
        if self._stored is None:
            self._stored = source.first_positions(self.topic, reach_ms, leader)
        else:
            self._stored = source.resumed_positions(self.topic, self._stored)
        for number, at in self._stored.items():
            known = source.positions.get((self.topic, number))
            if known is None or at.offset < known.offset:
                source.positions[self.topic, number] = Position(at.offset, at.record_time_ms)

    def decode(self, fetched: Fetched) -> Checked[Good]:
        if self._stored:
            fetched = fetched.from_offsets({number: at.offset for number, at in self._stored.items()})
        envelope = Envelope(fetched.times_ms, fetched.keys, time.time() * 1000 + _MOST_AHEAD_MS)
        checked = self._check(self._decoder.decode(fetched.values()), self._schema, envelope)
        newest_ms = np.full(fetched.partitions.max(initial=0) + 1, -np.inf)
        np.maximum.at(newest_ms, fetched.partitions, np.where(checked.reasons, LONG_AGO_MS, checked.times_ms))
        good = {int(p): int(newest_ms[p]) for p in np.flatnonzero(newest_ms > LONG_AGO_MS)}
        self.clock.observe(good)
        self._barren = self._barren.difference(good).union(np.flatnonzero(newest_ms == LONG_AGO_MS).tolist())
        self._note_rejects(checked, fetched)
        return checked

    def follow(self, progress: Progress) -> None:
        """A steady flow of bad records has no time of its own, and would hold the stream's back for good."""
        self.lagging = progress.behind | (progress.flowing - self._barren)

    def positions(self, source: KafkaSource) -> dict[int, Position]:
        read = {number: at for (topic, number), at in source.positions.items() if topic == self.topic}
        self._stored = {
            number: at
            for number, at in (self._stored or {}).items()
            if at.offset > read[number].offset and (self.topic, number) not in source.rewound
        }
        return read | self._stored

    def to_json(self, source: KafkaSource) -> dict[str, Any]:
        positions = {number: [at.offset, at.record_time_ms] for number, at in self.positions(source).items()}
        return {"topic": self.topic, "positions": positions, "clock": vars(self.clock), "rejected": self.rejected}

    def restore(self, document: dict[str, Any]) -> None:
        self._stored = {int(number): Position(*at) for number, at in document["positions"].items()}
        newest_ms = {int(number): time_ms for number, time_ms in document["clock"]["newest_ms"].items()}
        self.clock = EventClock(**document["clock"] | {"newest_ms": newest_ms})
        self.rejected = Counter(document["rejected"])

    def _note_rejects(self, checked: Checked[Good], fetched: Fetched) -> None:
        for reason, (index, fault) in checked.examples.items():
            name = reason.name.lower()
            self.rejected[name] += int(np.count_nonzero(checked.reasons == reason))
            self.faults[reason] = fault
            if time.monotonic() - self._logged_s.get(reason, -np.inf) > _LOG_EVERY_S:
                self._logged_s[reason] = time.monotonic()
                where = f"{self.topic} partition {fetched.partitions[index]} offset {fetched.messages[index].offset()}"
                log.warning(
                    "model %r rejected %s as %s (%d so far): %s", self.model, where, name, self.rejected[name], fault
                )


def feeds_of(name: str, config: Config, schema: Schema) -> tuple[Feed[Rows], Feed[Labels] | None]:
    """A model's predictions, and its labels if they have a topic."""
    model = config.models[name]
    if model.predictions.topic is None:
        raise InputError(f"model {name!r} has no topic: set `topic` under [models.{name}.predictions]")
    of_labels, schema = label_schema(model, schema), schema if model.labels.topic else without(schema, "id")
    decoder = JsonDecoder(schema.paths, schema.score_paths, [schema.fields.label])
    predictions = Feed(name, model.predictions.topic, decoder, schema, check)
    if model.labels.topic is None:
        return predictions, None
    return predictions, Feed(name, model.labels.topic, JsonDecoder(of_labels.label_paths), of_labels, check_labels)
