"""One model in a running monitor: its feeds, its join, its windows and its checks."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from consumers.kafka.cluster import Partition
from consumers.kafka.fetched import Fetched
from consumers.kafka.source import KafkaSource, Progress
from consumers.records import Reason
from consumers.share import Share
from consumers.wall_clock import now_ms
from consumers.workers.batch import Batch
from core.durations import LONG_AGO_MS, duration_ms
from core.evaluation import Evaluation, Status, Withheld
from core.labels.diagnosis import Diagnosis, LabelStatus, diagnose
from core.labels.ledger import LabelTime
from core.rows import Rows
from core.window import Span
from monitor.calibration.learner import Submit
from monitor.calibration.references import schema_of
from monitor.calibration.store import describe
from monitor.calibration.supply import LiveSupply
from monitor.calibration.watch import CalibratorWatch
from monitor.config import Config
from monitor.custom.latest import LatestCustom
from monitor.decoders import Decoders
from monitor.history.keeper import History
from monitor.model import MonitoredModel
from monitor.running.feed import Feed, feeds_of
from monitor.running.pace import Pace
from monitor.storage.joiner import Joined, Joiner
from monitor.triggers.sender import Sender

log = logging.getLogger(__name__)

_MOST_WAITING_BYTES = 32 << 20
_MOST_EARLY_REJECTS = 1_000_000


class LiveModel:
    def __init__(
        self,
        name: str,
        config: Config,
        watch: CalibratorWatch,
        store_flags: list[str],
        sender: Sender,
        decoders: Decoders,
    ) -> None:
        model = config.models[name].with_settings({"refit": False}) if config.standby else config.models[name]
        self.name, schema, is_joined = name, schema_of(model), model.labels.topic is not None
        self.supply = LiveSupply(name, model, schema, store_flags, watch)
        spans = [Span.sliding(window) for window in model.windows]
        self.model = MonitoredModel(name, model, schema, spans, self.supply, is_joined, is_live=True)
        self.custom = LatestCustom(self.model.custom)
        self.outbox, self._tags = sender.outbox(name, model.tags), model.tags
        self.engine = self.model.engine
        self.feed, self.label_feed = feeds_of(name, config, schema, decoders)
        self.model.faults, self.model.lost = self.feed.faults, lambda: self.feed.bookmark.gaps
        self.joiner: Joiner | None = None
        if self.label_feed:
            self.joiner = Joiner(self.engine, model.segments, model.labels.max_held)
        self.feeds: list[Feed[Any]] = [self.feed, *filter(None, [self.label_feed])]
        self.topics = [feed.topic for feed in self.feeds]
        self.bad_labels = 0, ""  # within predictions: how many, and the fault of one
        self.is_standby, self.has_changed = config.standby, True
        self.is_resting = False  # until something arrives, or its `Rest` is over
        self.pace = Pace(min(map(duration_ms, model.windows)))
        self.last_segments = b""  # their gauges, which the board keeps here

    @property
    def has_unsaved(self) -> bool:
        return self.has_changed or self.outbox.has_unsaved

    @property
    def is_studied(self) -> bool:
        return all(self.engine.version(name).lesson for name in self.model.versions())

    @property
    def awaits_first_study(self) -> bool:
        return self.model.learner.is_starting(self.model.versions())

    @property
    def awaits_custom_metric(self) -> bool:
        runners = (custom.runner for custom in self.model.custom.each)
        lanes = (lane for each in runners for lane in (each.versions, each.segments, each.checks))
        return not all(lane.idle.is_set() for lane in lanes)

    @property
    def has_labels_to_count(self) -> bool:
        return bool(self.joiner and self.joiner.has_lots)

    @property
    def has_period_to_close(self) -> bool:
        """Windows that end with it must be recorded before the join brings them later labels."""
        time_ms, period_ms = self.feed.clock.now_ms, self.engine.period_ms
        if self.joiner is None or time_ms is None:
            return False
        return time_ms // period_ms > (self.engine.now_ms or LONG_AGO_MS) // period_ms

    @property
    def is_join_due(self) -> bool:
        return bool(self.joiner and self.joiner.is_full)

    def record_in(self, history: History, key: str) -> None:
        """`key` names the counts, from which realized values are filled in."""
        self.recorder = history.recorder(self.model, self._tags, {"key": key}, self.label_time)

    def attach(self, source: KafkaSource) -> None:
        for feed in self.feeds:
            feed.attach(source, self.engine.longest_ms, self.feed.topic)
        self.recorder.note_first_offsets(at.offset for at in source.places.of(self.feed.topic).values())

    def take(self, arrival: Fetched | Batch) -> None:
        self.has_changed = True
        labels = self.label_feed
        if labels and self.joiner and arrival.topic == labels.topic and (of_labels := labels.share(arrival)):
            self.joiner.add_labels(of_labels.rows)
            self.is_resting &= _is_of_others(of_labels, labels)
        before_time_began = Counter() if self.feed.clock.newest_ms else self.feed.rejected.copy()
        if arrival.topic == self.feed.topic and (share := self.feed.share(arrival)):
            self._add(share)
            self.is_resting &= _is_of_others(share, self.feed)
            if self.feed.clock.newest_ms:
                self._add_rejects(share, before_time_began)

    def keep_time(self, progress: Mapping[str, Progress], reachable_for_ms: int) -> None:
        clock, has_lag = self.feed.clock, False
        for feed in self.feeds:
            feed.follow(progress[feed.topic])
            has_lag |= bool(progress[feed.topic].behind)
        before_ms = clock.now_ms
        clock.tick(self.feed.lagging, reachable_for_ms, now_ms())
        self.pace.follow(before_ms, clock.now_ms, has_lag)
        if self.joiner and (time_ms := clock.now_ms) is not None:
            period_ms = self.engine.period_ms  # periods mature only at a join
            is_new_period = time_ms // period_ms > self.joiner.joined.time.now_ms // period_ms
            self.has_changed |= len(self.joiner.joined.early) > 0 or is_new_period

    def advance(self, submit: Submit) -> None:
        self.is_resting = False
        if self.joiner:
            self.joiner.apply_lot()
        if (time_ms := self.feed.clock.now_ms) is not None:
            self.recorder.advance(time_ms, self.pace.is_catching_up, partial(self._learn, submit))
        self._learn(submit)

    def judge(self, evaluations: Sequence[Evaluation], are_old: bool) -> bool:
        """Whether a check fired or cleared. An incident among old events may be over, so none opens among them."""
        time_ms = now_ms() if self.engine.now_ms is None else self.engine.now_ms
        firings = self.model.judge(evaluations, time_ms, may_fire=not are_old)
        self.has_changed |= bool(firings)
        for reading, _, has_fired in firings:
            where = describe(self.name, reading.version)
            log.warning(
                "check %r %s for %s: %s", reading.check, "fired" if has_fired else "cleared", where, reading.reason
            )
        self.recorder.add_firings(firings)
        self.outbox.step(self.model.watch.readings, time_ms, are_old)
        return bool(firings)

    def partitions_to_wait(self) -> set[Partition]:
        """What is ahead of the stream's time waits in memory, so a partition may get only so far ahead."""
        clock, waiting = self.feed.clock, set[Partition]()
        if self.is_resting:
            return waiting
        if self.is_join_due:  # the commit that would make room is failing
            return {(feed.topic, number) for feed in self.feeds for number in feed.clock.newest_ms}
        if self.engine.waiting_bytes > _MOST_WAITING_BYTES:
            waiting |= {(self.feed.topic, number) for number in clock.ahead()}
        if self.label_feed and self.joiner and self.joiner.is_far_ahead:
            newest_ms = self.label_feed.clock.newest_ms
            waiting |= {(self.label_feed.topic, n) for n in newest_ms if newest_ms[n] > (clock.now_ms or 0)}
        return waiting

    def rejection(self, window: str) -> Withheld | None:
        if unmatched := self.feed.unmatched:
            return Withheld(Status.NO_DATA, unmatched)
        if self.engine.predictions or not self.feed.rejected:
            return self.model.rejection(window)
        commonest = Reason[self.feed.rejected.most_common(1)[0][0].upper()]
        return self.model.mostly_rejected(self.feed.rejected.total(), 0, commonest)

    def diagnosis(self) -> Diagnosis | None:
        rejected, fault = self.bad_labels
        if self.label_feed and (unmatched := self.label_feed.unmatched):
            return Diagnosis(LabelStatus.WAITING, unmatched)
        if self.label_feed:
            rejected, fault = self.label_feed.rejected.total(), next(reversed(self.label_feed.faults.values()), "")
        return diagnose(self.engine, self.joiner.joined.counts if self.joiner else Counter(), rejected, fault)

    def begin_join(self) -> Callable[[], Joined] | None:
        if self.joiner is None or self.label_feed is None:
            return None
        time_ms, labels = LONG_AGO_MS if self.feed.clock.now_ms is None else self.feed.clock.now_ms, self.label_feed
        all_read_ms = min([time_ms, *(labels.clock.newest_ms.get(number, LONG_AGO_MS) for number in labels.lagging)])
        return self.joiner.begin(time_ms if self.feed.lagging else np.inf, all_read_ms)

    def committed(self, joined: Joined | None) -> None:
        if self.joiner and joined:
            self.joiner.finish(joined)
        triggers = self.outbox.counts
        self.outbox.committed()
        self.is_resting &= joined is None and self.outbox.counts is triggers

    def label_time(self, time_ms: int) -> LabelTime:
        return self.joiner.joined.time if self.joiner else LabelTime(time_ms)

    def _add(self, share: Share[Rows]) -> None:
        if (placed := self.model.add(share.rows)) is not None and self.joiner:
            self.joiner.add_predictions(share.rows, placed)
        if share.bad_labels[0]:
            self.bad_labels = self.bad_labels[0] + share.bad_labels[0], share.bad_labels[1]

    def _add_rejects(self, share: Share[Rows], before_time_began: Counter[str]) -> None:
        """Those that have no good row beside them go with the stream's time."""
        for name, count in before_time_began.items():
            count = min(count, _MOST_EARLY_REJECTS)
            self.engine.add_rejects(np.full(count, self._stream_ms()), np.full(count, Reason[name.upper()]))
        if count := len(share.reject_reasons):
            times_ms = np.full(count, self._stream_ms()) if share.reject_times_ms is None else share.reject_times_ms
            self.engine.add_rejects(times_ms, share.reject_reasons)

    def _learn(self, submit: Submit) -> None:
        self.supply.follow(set(versions := self.model.versions()))
        self.model.learner.step(list(filter(self.supply.is_settled, versions)), time.monotonic_ns() // 10**6, submit)

    def _stream_ms(self) -> int:
        clock = self.feed.clock
        return min(clock.newest_ms.values()) if clock.now_ms is None else clock.now_ms


def _is_of_others(share: Share[Any], feed: Feed[Any]) -> bool:
    """Whether records on a shared topic moved only the feed's offsets and time."""
    return not (share.taken or share.rejections or feed.unmatched)
