"""One model in a running monitor: its feeds, its join and its windows, and how they are stored."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from consumers.cluster import Partition
from consumers.fetched import Fetched
from consumers.kafka import KafkaSource, Progress
from consumers.validation import Reason, filled_times
from core.checks.reading import Firing
from core.durations import LONG_AGO_MS, duration_ms
from core.evaluation import Evaluation, Withheld
from core.labels.concept_drift import primed_detector
from core.labels.diagnosis import Diagnosis, diagnose
from core.labels.ledger import LabelTime
from core.window import Span
from monitor.calibrator_store import describe, now_ms
from monitor.calibrator_watch import CalibratorWatch
from monitor.config import Config
from monitor.feed import Feed, feeds_of
from monitor.held import table_names
from monitor.joiner import Joined, Joiner
from monitor.learner import Submit
from monitor.model import MonitoredModel
from monitor.references import schema_of
from monitor.state import State
from monitor.supply import LiveSupply

log = logging.getLogger(__name__)

_MOST_WAITING_BYTES = 32 << 20
_MOST_EARLY_REJECTS = 1_000_000
_NEAR_MS = 60_000  # to the wall clock: a reader with lag that is this near counts as live


class LiveModel:
    def __init__(self, name: str, config: Config, watch: CalibratorWatch, store_flags: list[str]) -> None:
        model = config.models[name]
        self.name, schema, is_joined = name, schema_of(model), model.labels.topic is not None
        self.supply = LiveSupply(name, model, schema, store_flags, watch)
        self.model = MonitoredModel(
            name, model, schema, [Span.sliding(w) for w in model.windows], self.supply, is_joined
        )
        self.engine = self.model.engine
        self.feed, self.label_feed = feeds_of(name, config, schema)
        self.model.faults = self.feed.faults
        self.joiner: Joiner | None = None
        if self.label_feed:
            self.joiner = Joiner(name, self.engine, model.segments, model.labels.max_held)
            primed_detector()  # its import would otherwise hold up reading later
        self.feeds: list[Feed[Any]] = [self.feed, *filter(None, [self.label_feed])]
        self.topics = [feed.topic for feed in self.feeds]
        self.bad_labels = 0, ""  # within predictions: how many, and the fault of one
        self.has_unsaved_records = True
        self.is_catching_up = True
        self._near_ms = min(_NEAR_MS, *map(duration_ms, model.windows))
        # Counts made under other values of these would mean something else.
        self._meaning = {
            "topic": self.feed.topic,
            "threshold": model.threshold,
            "positive": schema.positive,
            "classes": list(schema.classes),
            **{f: getattr(schema.fields, f) for f in ("score", "timestamp", "version", "weight", "prediction")},
        }

    @property
    def is_studied(self) -> bool:
        return all(self.engine.version(name).lesson for name in self.model.versions())

    def attach(self, source: KafkaSource) -> None:
        for feed in self.feeds:
            feed.attach(source, self.engine.longest_ms, self.feed.topic)

    def take(self, fetched: Fetched) -> None:
        self.has_unsaved_records = True
        if self.label_feed and self.joiner and fetched.topic == self.label_feed.topic:
            self.joiner.add_labels(self.label_feed.decode(fetched).rows)
            return
        before_time_began = Counter() if self.feed.clock.newest_ms else self.feed.rejected.copy()
        checked = self.feed.decode(fetched)
        for name, count in before_time_began.items() if self.feed.clock.newest_ms else ():
            count = min(count, _MOST_EARLY_REJECTS)
            self.engine.add_rejects(np.full(count, self._stream_ms()), np.full(count, Reason[name.upper()]))
        if (placed := self.model.add(checked.rows)) is not None and self.joiner:
            self.joiner.add_predictions(checked.rows, placed)
        if checked.bad_labels[0]:
            self.bad_labels = self.bad_labels[0] + checked.bad_labels[0], checked.bad_labels[1]
        if self.feed.clock.newest_ms and (bad := checked.reasons != Reason.NONE).any():
            # A rejected record's own time is not to be trusted; it goes with the stream's.
            times_ms = filled_times(np.where(bad, np.nan, checked.times_ms), self._stream_ms())
            self.engine.add_rejects(times_ms[bad], checked.reasons[bad])

    def keep_time(self, progress: Mapping[str, Progress], reachable_for_ms: int) -> None:
        for feed in self.feeds:
            feed.follow(progress[feed.topic])
        delay_ms = now_ms() - (self.feed.clock.now_ms or LONG_AGO_MS)
        self.is_catching_up = delay_ms > self._near_ms and any(progress[topic].behind for topic in self.topics)
        self.feed.clock.tick(self.feed.lagging, reachable_for_ms, now_ms())
        if self.joiner and (time_ms := self.feed.clock.now_ms) is not None:
            period_ms = self.engine.period_ms  # periods mature only at a join
            is_new_period = time_ms // period_ms > self.joiner.joined.time.now_ms // period_ms
            self.has_unsaved_records |= len(self.joiner.joined.early) > 0 or is_new_period

    def advance(self, submit: Submit) -> None:
        if (time_ms := self.feed.clock.now_ms) is not None:
            self.engine.advance(time_ms, self._label_time(time_ms))
        self.supply.follow(set(versions := self.model.versions()))
        self.model.learner.step(list(filter(self.supply.is_settled, versions)), time.monotonic_ns() // 10**6, submit)

    def judge(self, evaluations: Sequence[Evaluation]) -> list[Firing]:
        """An incident among old events may be over, so none opens until reading has caught up."""
        time_ms = now_ms() if self.engine.now_ms is None else self.engine.now_ms
        firings = self.model.judge(evaluations, time_ms, may_fire=not self.is_catching_up)
        self.has_unsaved_records |= bool(firings)
        for reading, _, has_fired in firings:
            where = describe(self.name, reading.version)
            log.warning(
                "check %r %s for %s: %s", reading.check, "fired" if has_fired else "cleared", where, reading.reason
            )
        return firings

    def partitions_to_wait(self) -> set[Partition]:
        """What is ahead of the stream's time waits in memory, so a partition may get only so far ahead."""
        clock, waiting = self.feed.clock, set[Partition]()
        if sum(window.waiting_bytes for window in self.engine.windows.values()) > _MOST_WAITING_BYTES:
            waiting |= {(self.feed.topic, number) for number in clock.ahead()}
        if self.label_feed and self.joiner and self.joiner.is_far_ahead:
            newest_ms = self.label_feed.clock.newest_ms
            waiting |= {(self.label_feed.topic, n) for n in newest_ms if newest_ms[n] > (clock.now_ms or 0)}
        return waiting

    def rejection(self, window: str) -> Withheld | None:
        if self.engine.predictions or not self.feed.rejected:
            return self.model.rejection(window)
        commonest = Reason[self.feed.rejected.most_common(1)[0][0].upper()]
        return self.model.mostly_rejected(self.feed.rejected.total(), 0, commonest)

    def diagnosis(self) -> Diagnosis | None:
        rejected, fault = self.bad_labels
        if self.label_feed:
            rejected, fault = self.label_feed.rejected.total(), next(reversed(self.label_feed.faults.values()), "")
        return diagnose(self.engine, self.joiner.joined.counts if self.joiner else Counter(), rejected, fault)

    def stored(self, source: KafkaSource) -> dict[str, bytes]:
        """All but the join's parts, which come from the job that `begin_join` gives for the same commit."""
        self.engine.review(self._label_time(self.engine.now_ms or 0))
        feeds = [feed.to_json(source) for feed in self.feeds]
        # Until a prediction has carried a label, it makes no difference where one would be.
        own_label = {"label": self.model.schema.fields.label} if self.engine.expects_labels and not self.joiner else {}
        summary = json.dumps(
            {"meaning": self._meaning | own_label, "owners": self.supply.owners, "feeds": feeds}
        ).encode()
        self.has_unsaved_records = False
        return {"model": summary, "checks": self.model.watch.stored(), **self.engine.stored()}

    def begin_join(self) -> Callable[[], Joined] | None:
        if self.joiner is None or self.label_feed is None:
            return None
        time_ms, labels = LONG_AGO_MS if self.feed.clock.now_ms is None else self.feed.clock.now_ms, self.label_feed
        all_read_ms = min([time_ms, *(labels.clock.newest_ms.get(number, LONG_AGO_MS) for number in labels.lagging)])
        return self.joiner.begin(time_ms if self.feed.lagging else np.inf, all_read_ms)

    def take_joined(self, joined: Joined) -> None:
        assert self.joiner is not None
        self.joiner.finish(joined)

    def restore(self, state: State) -> None:
        """Call it within the state's transaction."""
        if parts := state.load(self.name):
            self._restore(parts, state)
        if self.joiner:
            self.joiner.open(state.database)

    def _restore(self, parts: dict[str, bytes], state: State) -> None:
        summary: dict[str, Any] = json.loads(parts["model"])
        self.supply.owners = summary["owners"]
        meaning = self._meaning | {"label": self.model.schema.fields.label}
        if changed := [setting for setting, value in summary["meaning"].items() if meaning[setting] != value]:
            log.warning("model %r has a new `%s`, so it starts afresh from its topics", self.name, changed[0])
            for table in table_names(self.name):
                state.database.execute(f"drop table if exists {table}")
            return
        for feed, document in zip(self.feeds, summary["feeds"], strict=False):
            if document["topic"] == feed.topic:
                feed.restore(document)
        self.engine.restore(parts)
        self.model.watch.restore(parts["checks"])
        if self.joiner:
            self.joiner.restore(parts)

    def _label_time(self, time_ms: int) -> LabelTime:
        return self.joiner.joined.time if self.joiner else LabelTime(time_ms)

    def _stream_ms(self) -> int:
        clock = self.feed.clock
        return min(clock.newest_ms.values()) if clock.now_ms is None else clock.now_ms
