"""The running monitor. One thread reads, counts, commits and evaluates; others see only immutable snapshots."""

import gc
import logging
import threading
import time
from contextlib import ExitStack, closing
from itertools import groupby, takewhile
from pathlib import Path

from consumers.kafka import KafkaSource
from monitor.calibrator_store import CalibratorStore
from monitor.calibrator_watch import CalibratorWatch
from monitor.config import Config
from monitor.health import Sample, committed_counters, health
from monitor.live import LiveModel
from monitor.server import Snapshot, serving
from monitor.state import State

log = logging.getLogger(__name__)

_TICK_S = 0.5
_EVALUATING_S = 0.15  # of each tick, at most
_SEGMENTS_WHEN_BUSY_S = 0.02
_COMMITTING_SHARE = 0.05  # of the time, at most
_IDLE_COMMIT_S = 30.0
_SHOW_OFFSETS_S = 5.0


class Service:
    def __init__(self, config: Config, config_path: Path | None = None) -> None:
        self.snapshot = Snapshot()
        self._config = config
        self._store = CalibratorStore(config.calibrator_location)
        self._store_flags = ["--config", str(config_path)] if config_path else ["--store", str(self._store)]
        self._counters: list[Sample] = []
        self._ticked_s = self._committed_s = self._shown_s = self._may_commit_s = time.monotonic()
        self._waited = False

    def run(self, stop: threading.Event) -> None:
        with ExitStack() as stack:
            self._start(stack)
            while not stop.is_set():
                self._read()
                if time.monotonic() - self._ticked_s >= _TICK_S:
                    self._tick()
            self._commit(self._models)
            self._source.show_offsets()

    def _start(self, stack: ExitStack) -> None:
        config = self._config
        self._watch = stack.enter_context(closing(CalibratorWatch(self._store)))
        self._models = [LiveModel(name, model, self._watch, self._store_flags) for name, model in config.models.items()]
        self._readers: dict[str, list[LiveModel]] = {}
        for model in self._models:
            self._readers.setdefault(model.feed.topic, []).append(model)
        address = stack.enter_context(serving(config.listen, lambda: self.snapshot))
        self._source = stack.enter_context(closing(KafkaSource(config.kafka, self._readers)))
        self._state = stack.enter_context(closing(State(Path(config.state))))
        for model in self._models:
            model.restore(self._state.load(model.name))
            model.attach(self._source)
            model.supply.recall_owners(self._store)
            model.supply.place_references()
        self._commit(self._models)
        self._ticked_s = self._may_commit_s = time.monotonic()
        self._tick()
        gc.freeze()
        gc.set_threshold(200_000)  # each batch makes tens of thousands of objects, and no cycles
        log.info("reading %s; metrics are at http://%s/metrics", ", ".join(self._readers), address)

    def _read(self) -> None:
        batches = self._source.poll()
        self._waited |= not self._source.is_busy
        for fetched in batches:
            for model in self._readers[fetched.topic]:
                model.take(fetched)

    def _tick(self) -> None:
        source, now_s = self._source, time.monotonic()
        reachable_for_ms = round((now_s - self._ticked_s) * 1000) if source.cluster.reachable else 0
        self._ticked_s, lagging = now_s, source.lagging()
        waiting = set()
        for topic, readers in self._readers.items():
            for model in readers:
                model.tick({number for name, number in lagging if name == topic}, reachable_for_ms)
            waiting |= {(topic, n) for n in set.intersection(*(model.partitions_to_wait() for model in readers))}
        source.steer(waiting)
        self._commit_if_due()
        self._evaluate()
        evaluations = tuple(evaluation for model in self._models for evaluation in model.evaluations)
        samples = (*self._counters, *health(self._models, source, self._watch))
        self.snapshot = Snapshot(evaluations, samples, time.monotonic(), is_ready=True)

    def _commit_if_due(self) -> None:
        now_s = time.monotonic()
        if self._source.rewound or now_s - self._committed_s > _IDLE_COMMIT_S:
            self._committed_s = now_s
            self._commit(self._models)
            self._source.rewound.clear()
        elif now_s >= self._may_commit_s and (changed := [m for m in self._models if m.has_unsaved_records]):
            self._commit(changed)
        if now_s - self._shown_s > _SHOW_OFFSETS_S:
            self._shown_s = now_s
            self._source.show_offsets()

    def _commit(self, models: list[LiveModel]) -> None:
        started_s = time.monotonic()
        self._state.commit({model.name: model.stored(self._source) for model in models})
        self._counters = list(committed_counters(self._models))
        self._may_commit_s = started_s + min((time.monotonic() - started_s) / _COMMITTING_SHARE, _IDLE_COMMIT_S)

    def _evaluate(self) -> None:
        """Within a budget, so that many series slow their own refreshing and never the reading."""
        due = sorted(((each, model) for model in self._models for each in model.due()), key=lambda pair: pair[0][:2])
        for_segments_s, self._waited = _EVALUATING_S if self._waited else _SEGMENTS_WHEN_BUSY_S, False
        for is_segment, queue in groupby(due, lambda pair: pair[0].is_segment):
            deadline_s = time.monotonic() + (for_segments_s if is_segment else _EVALUATING_S)
            for each, model in takewhile(lambda _: time.monotonic() < deadline_s, queue):  # noqa: B023
                model.evaluate(each.series, each.window)
