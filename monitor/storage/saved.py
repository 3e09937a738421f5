"""A live model as it is stored, and what is kept of it when its settings have changed."""

import json
import logging
import zlib
from typing import Any

import msgspec

from consumers.kafka.source import KafkaSource
from core.errors import InputError
from monitor.running.live import LiveModel
from monitor.storage.slots import MEANING, Slots
from monitor.storage.state import WAY_FORWARD, Parts, State

log = logging.getLogger(__name__)


class SavedModel:
    def __init__(self, live: LiveModel, state: State, slots: Slots) -> None:
        self.live, self._state, fields = live, state, live.model.schema.fields
        self._deciding = {"threshold": live.engine.layout.threshold, "prediction": fields.prediction}
        self._own_label = {"label": fields.label}
        # Without its label topic a state would fall behind what it holds, so it is set aside. One may be added.
        self._meaning = live.feed.meaning | ({"labels.topic": True} if live.joiner else {})
        self.key = slots.for_counts(live.name, self._meaning | self._own_label)
        self._outbox_key = slots.for_outbox(live.name)

    def stored(self, source: KafkaSource) -> dict[str, Parts]:
        """All but the join's parts, which come from the job that `begin_join` gives for the same commit."""
        self._count_latest()
        live, engine = self.live, self.live.engine
        # Until a prediction has carried a label, it makes no difference where one would be.
        meaning = self._meaning | (self._own_label if engine.expects_labels and not live.joiner else {})
        summary = {
            "deciding": self._deciding,
            "owners": live.supply.owners,
            "feeds": [feed.to_json(source) for feed in live.feeds],
            "breakdowns": self._breakdowns(),
        }
        parts = {MEANING: json.dumps(meaning).encode(), "model": json.dumps(summary).encode()}
        parts |= {
            "segments": live.last_segments,
            "checks": live.model.watch.stored(),
            **engine.stored(),
            **live.recorder.stored(),
        }
        live.has_changed = False
        return {self.key: parts, self._outbox_key: live.outbox.stored()}

    def restore(self) -> None:
        parts, of_outbox = self._state.load(self.key), self._state.load(self._outbox_key)
        try:
            self.live.outbox.restore(of_outbox, keeps_incidents=not self.live.is_standby)
            if parts:
                self._restore(parts)
        except (ValueError, KeyError, TypeError, zlib.error, msgspec.DecodeError) as error:
            said = f"the state of model {self.live.name!r} in {self._state.folder} is damaged ({error!r})"
            raise InputError(f"{said}. {WAY_FORWARD}") from None
        with self._state.explaining("read"):
            self.open_tables()

    def open_tables(self) -> None:
        if self.live.joiner:
            self.live.joiner.open(self._state.database, self.key)

    def _count_latest(self) -> None:
        if self.live.joiner:
            self.live.joiner.apply_all()
        self.live.engine.review(self.live.label_time(self.live.engine.now_ms or 0))

    def _restore(self, parts: dict[str, bytes]) -> None:
        live, summary = self.live, dict[str, Any](json.loads(parts["model"]))
        live.supply.owners = summary["owners"]
        for feed, document in zip(live.feeds, summary["feeds"], strict=False):
            if document["topic"] == feed.topic:
                feed.restore(document)
        if changed := [name for name, value in summary["deciding"].items() if self._deciding[name] != value]:
            said = "model %r has a new `%s`, so its windows and checks start afresh; held predictions and labels stay"
            log.warning(said, live.name, changed[0])
        for added in (each for each in self._breakdowns() if each not in summary["breakdowns"]):
            log.warning("model %r has the new %s, which starts empty; all else is kept", live.name, added)
        live.model.watch.restore(parts["checks"], keeps_any=not changed)
        live.engine.restore(parts, keeps_decisions=not changed)
        live.last_segments = b"" if changed else parts["segments"]
        live.recorder.restore(parts)
        if live.joiner:
            live.joiner.restore(parts)

    def _breakdowns(self) -> list[str]:
        windows = [f"window of {each.span.length_ms // 1000:,} s" for each in self.live.engine.windows.values()]
        return windows + [f"segment {name!r}" for name in self.live.model.schema.segments]
