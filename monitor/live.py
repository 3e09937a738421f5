"""One model in a running monitor: its feed, its windows, and the latest evaluation of each."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from consumers.files import without
from consumers.kafka import Fetched, KafkaSource
from consumers.validation import Reason, filled_times
from core.errors import InputError
from core.evaluation import Evaluation, Status, Withheld
from core.series import Series
from core.window import Span
from monitor.calibrator_store import describe
from monitor.calibrator_watch import CalibratorWatch
from monitor.config import Model
from monitor.feed import Feed
from monitor.model import MonitoredModel
from monitor.references import schema_of
from monitor.supply import LiveSupply

log = logging.getLogger(__name__)

_SEGMENTS_EVERY_S = 2.0
_MOST_WAITING_BYTES = 32 << 20


class Due(NamedTuple):
    """An evaluation to make. Whole versions sort before segments, and the stalest first."""

    is_segment: bool
    last_made_s: float
    series: Series
    window: str


class _Made(NamedTuple):
    evaluation: Evaluation
    inputs: tuple[object, ...]
    at_s: float


class LiveModel:
    def __init__(self, name: str, model: Model, watch: CalibratorWatch, store_flags: list[str]) -> None:
        if model.predictions.topic is None:
            raise InputError(f"model {name!r} has no topic: set `topic` under [models.{name}.predictions]")
        self.name, schema = name, schema_of(model)
        self.supply = LiveSupply(name, model, schema, store_flags, watch)
        self.feed = Feed(name, model.predictions.topic, without(schema, "label"))
        self.model = MonitoredModel(name, model, schema, [Span.sliding(w) for w in model.windows], self.supply)
        self.model.faults, self.engine = self.feed.faults, self.model.engine
        self.has_unsaved_records = True
        fields = schema.fields
        # Counts made under other values of these would mean something else.
        self._meaning = {
            "topic": self.feed.topic,
            "threshold": model.threshold,
            "classes": list(schema.classes),
            **{field: getattr(fields, field) for field in ("score", "timestamp", "version", "weight", "prediction")},
        }
        self._made: dict[tuple[Series, str], _Made] = {}
        self._revisions = {window: (0, self.engine.windows[window].total) for window in self.engine.windows}
        self._rejections: dict[str, Withheld | None] = dict.fromkeys(self.engine.windows)

    @property
    def evaluations(self) -> list[Evaluation]:
        return [made.evaluation for made in self._made.values()]

    def attach(self, source: KafkaSource) -> None:
        self.feed.attach(source, max(window.span.length_ms for window in self.engine.windows.values()))

    def take(self, fetched: Fetched) -> None:
        checked = self.feed.decode(fetched)
        self.model.add(checked.rows)
        self.has_unsaved_records = True
        if self.feed.clock.newest_ms and len(checked.rows) < len(checked.reasons):
            # A rejected record's own time is not to be trusted; it goes with the stream's.
            times_ms = filled_times(
                np.where(checked.reasons == Reason.NONE, checked.times_ms, np.nan), self._stream_ms()
            )
            bad = checked.reasons != Reason.NONE
            self.engine.add_rejects(times_ms[bad], checked.reasons[bad])

    def tick(self, lagging: set[int], reachable_for_ms: int) -> None:
        self.feed.clock.tick(lagging, reachable_for_ms, time.time_ns() // 1_000_000)
        if self.feed.clock.now_ms is not None:
            self.engine.advance(self.feed.clock.now_ms)
        self.supply.follow({series.version for series in self.model.series()})
        for name, window in self.engine.windows.items():
            revision, total = self._revisions[name]
            self._revisions[name] = revision + (total is not window.total), window.total
            self._rejections[name] = self._rejection(name)

    def partitions_to_wait(self) -> set[int]:
        """Rows ahead of the stream's time wait in memory, so a partition may get only so far ahead."""
        waiting_bytes = sum(window.waiting_bytes for window in self.engine.windows.values())
        return self.feed.clock.ahead() if waiting_bytes > _MOST_WAITING_BYTES else set()

    def due(self) -> Iterator[Due]:
        now_s, existing = time.monotonic(), self.model.series()
        for key in self._made.keys() - {(series, window) for series in existing for window in self.engine.windows}:
            del self._made[key]
        for series in filter(lambda series: self.supply.is_settled(series.version), existing):
            for window in self.engine.windows:
                made = self._made.get((series, window))
                if made is None:
                    yield Due(bool(series.segment), -np.inf, series, window)
                elif series.segment and now_s - made.at_s < _SEGMENTS_EVERY_S:
                    continue
                elif made.inputs != self._inputs(series, window):
                    yield Due(bool(series.segment), made.at_s, series, window)

    def evaluate(self, series: Series, window: str) -> None:
        inputs, before = self._inputs(series, window), self._made.get((series, window))
        evaluation = self.model.evaluate(series, window, self._rejections[window])
        if self.engine.now_ms is None:
            evaluation = replace(evaluation, end_ms=time.time_ns() // 1_000_000)
        self._made[series, window] = _Made(evaluation, inputs, time.monotonic())
        is_news = evaluation.status not in (Status.NO_DATA, before and before.evaluation.status)
        if evaluation.withheld and is_news and not series.segment and window == next(iter(self.engine.windows)):
            log.warning("%s is not estimated: %s", describe(self.name, series.version), evaluation.withheld.reason)

    def stored(self, source: KafkaSource) -> dict[str, bytes]:
        summary = {"meaning": self._meaning, "owners": self.supply.owners, "feed": self.feed.to_json(source)}
        self.has_unsaved_records = False
        return {"model": json.dumps(summary).encode(), **self.engine.stored()}

    def restore(self, parts: dict[str, bytes]) -> None:
        if not parts:
            return
        summary: dict[str, Any] = json.loads(parts["model"])
        self.supply.owners = summary["owners"]
        if changed := [setting for setting, value in self._meaning.items() if summary["meaning"][setting] != value]:
            log.warning(
                "model %r has a new `%s`, so its windows are filled again from the topic", self.name, changed[0]
            )
            return
        self.feed.restore(summary["feed"])
        self.engine.restore(parts)

    def _stream_ms(self) -> int:
        clock = self.feed.clock
        return min(clock.newest_ms.values()) if clock.now_ms is None else clock.now_ms

    def _inputs(self, series: Series, window: str) -> tuple[object, ...]:
        return self._revisions[window][0], id(self.supply.get(series.version)), self._rejections[window]

    def _rejection(self, window: str) -> Withheld | None:
        if self.engine.predictions or not self.feed.rejected:
            return self.model.rejection(window)
        commonest = Reason[self.feed.rejected.most_common(1)[0][0].upper()]
        return self.model.mostly_rejected(self.feed.rejected.total(), 0, commonest)
