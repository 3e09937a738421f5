"""The running monitor. One thread reads, counts, commits and evaluates; others see only immutable snapshots."""

import gc
import logging
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from consumers.kafka import KafkaSource
from monitor.board import Board
from monitor.calibrator_store import CalibratorStore
from monitor.calibrator_watch import CalibratorWatch
from monitor.config import Config
from monitor.health import Sample, committed_counters, health
from monitor.live import LiveModel
from monitor.server import Snapshot, serving
from monitor.state import State

log = logging.getLogger(__name__)

_TICK_S = 0.5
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
        self._waited = self._must_commit = False

    def run(self, stop: threading.Event) -> None:
        with ExitStack() as stack:
            self._start(stack)
            while not stop.is_set():
                self._read()
                if time.monotonic() - self._ticked_s >= _TICK_S or self._must_commit:
                    self._tick()
            self._keep_time(0)
            self._commit(self._models)
            self._source.show_offsets()

    def _start(self, stack: ExitStack) -> None:
        config = self._config
        self._watch = stack.enter_context(closing(CalibratorWatch(self._store)))
        self._models = [LiveModel(name, model, self._watch, self._store_flags) for name, model in config.models.items()]
        self._readers: dict[str, list[LiveModel]] = {}
        for model in self._models:
            for feed in model.feeds:
                self._readers.setdefault(feed.topic, []).append(model)
        self._board = Board(self._models)
        self._studies = ThreadPoolExecutor(1, "study")
        stack.callback(self._studies.shutdown, cancel_futures=True)
        address = stack.enter_context(serving(config.listen, lambda: self.snapshot))
        self._source = stack.enter_context(closing(KafkaSource(config.kafka, self._readers)))
        self._state = stack.enter_context(closing(State(Path(config.state))))
        for model in self._models:
            with self._state.transaction():
                model.restore(self._state)
            model.attach(self._source)
            model.supply.recall_owners(self._store)
            model.supply.place_references()
        self._keep_time(0)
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
                self._must_commit |= bool(model.joiner and model.joiner.is_full)

    def _tick(self) -> None:
        source, now_s = self._source, time.monotonic()
        reachable_for_ms = round((now_s - self._ticked_s) * 1000) if source.cluster.reachable else 0
        self._ticked_s = now_s
        self._keep_time(reachable_for_ms)
        self._commit_if_due()
        for model in self._models:
            model.advance(self._studies.submit)
        self._steer()
        self._board.refresh(is_busy=not self._waited)
        self._waited = False
        samples = (*self._counters, *health(self._models, self._board, source, self._watch))
        self.snapshot = Snapshot(self._board.evaluations, samples, self._board.diagnoses, time.monotonic(), True)

    def _keep_time(self, reachable_for_ms: int) -> None:
        lagging: defaultdict[str, set[int]] = defaultdict(set)
        for topic, number in self._source.lagging():
            lagging[topic].add(number)
        for model in self._models:
            model.keep_time(lagging, reachable_for_ms)

    def _steer(self) -> None:
        """A partition waits only if every model that reads it asks."""
        asked = Counter(partition for model in self._models for partition in model.partitions_to_wait())
        self._source.steer([partition for partition, asks in asked.items() if asks == len(self._readers[partition[0]])])

    def _commit_if_due(self) -> None:
        now_s = time.monotonic()
        if self._source.rewound or now_s - self._committed_s > _IDLE_COMMIT_S:
            self._committed_s = now_s
            self._commit(self._models)
            self._source.rewound.clear()
        elif (self._must_commit or now_s >= self._may_commit_s) and (
            changed := [m for m in self._models if m.has_unsaved_records]
        ):
            self._commit(changed)
        if now_s - self._shown_s > _SHOW_OFFSETS_S:
            self._shown_s = now_s
            self._source.show_offsets()

    def _commit(self, models: list[LiveModel]) -> None:
        started_s = time.monotonic()
        with self._state.transaction():
            self._state.write({model.name: model.stored(self._source) for model in models})
        self._must_commit = False
        self._counters = list(committed_counters(self._models))
        self._may_commit_s = started_s + min((time.monotonic() - started_s) / _COMMITTING_SHARE, _IDLE_COMMIT_S)
