"""The running monitor. One thread reads, counts and evaluates; the others get only what is immutable."""

import gc
import logging
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path

from consumers.cluster import Partition
from consumers.kafka import KafkaSource
from monitor.backup import BackupDesk
from monitor.board import Board
from monitor.calibrator_store import CalibratorStore
from monitor.calibrator_watch import CalibratorWatch
from monitor.committer import Committer
from monitor.config import Config
from monitor.health import Sample, health, of_couriers
from monitor.history.keeper import History
from monitor.live import LiveModel
from monitor.server import serving
from monitor.slots import Slots
from monitor.snapshot import Snapshot
from monitor.state import State
from monitor.triggers.sender import Sender
from monitor.triggers.settings import TriggerSettings

log = logging.getLogger(__name__)

_TICK_S = 0.5
_BUSY_TICK_S = 1.0  # while records are waiting, reading comes first
_COMMIT_PATIENCE_S = 0.1  # so that, with time to spare, counters and gauges show the same records
_SHOW_OFFSETS_S = 5.0
_STUDY_PATIENCE_S = 2.0


class Service:
    def __init__(self, config: Config, config_path: Path | None = None) -> None:
        self.snapshot = Snapshot()
        self.address = ""  # where it serves, once it does
        self._config = config
        self._store = CalibratorStore(config.calibrator_location)
        self._store_flags = ["--config", str(config_path)] if config_path else ["--store", str(self._store)]
        self._ticked_s = self._shown_s = time.monotonic()
        self._is_busy = False  # no poll since the last tick has had to wait

    def run(self, stop: threading.Event) -> None:
        with suppress(InterruptedError), ExitStack() as stack:
            self._start(stack, stop)
            while not stop.is_set():
                self._read()
                if time.monotonic() - self._ticked_s >= (_BUSY_TICK_S if self._is_busy else _TICK_S):
                    self._tick()
            self._keep_time(0)
            self._sender.close()
            self._committer.commit_last()
            self._source.show_offsets()

    def _start(self, stack: ExitStack, stop: threading.Event) -> None:
        config = self._config
        self._watch = stack.enter_context(closing(CalibratorWatch(self._store)))
        self._sender = Sender(TriggerSettings() if config.standby else config.triggers, config.kafka)
        stack.callback(self._sender.close)
        self._models = [LiveModel(name, config, self._watch, self._store_flags, self._sender) for name in config.models]
        self._board = Board(self._models)
        self._readers: defaultdict[str, list[LiveModel]] = defaultdict(list)
        for model in self._models:
            for feed in model.feeds:
                self._readers[feed.topic].append(model)
        self._studies = ThreadPoolExecutor(1, "study")
        stack.callback(self._studies.shutdown, cancel_futures=True)
        self.address = stack.enter_context(serving(config.listen, lambda: self.snapshot, Path(config.state)))
        self._state = state = stack.enter_context(closing(State(Path(config.state))))
        self._history = stack.enter_context(closing(History(state.folder, config.history)))
        self._backups, slots = BackupDesk(state), Slots(state)
        for model in self._models:
            model.restore(state, slots, self._history)
        self._source = stack.enter_context(closing(KafkaSource(config.kafka, self._readers, stop)))
        barriers = [lambda: self._history.writer.flush]
        self._committer = stack.enter_context(closing(Committer(state, self._source, self._models, barriers)))
        for model in self._models:
            model.attach(self._source)
            model.supply.recall_owners(self._store)
            model.supply.place_references()
        self._keep_time(0)
        self._committer.commit_all(slots.settle)
        self._await_studies()
        self._ticked_s = time.monotonic()
        self._tick()
        gc.freeze()
        gc.set_threshold(200_000)  # each batch makes tens of thousands of objects, and no cycles
        sys.setswitchinterval(0.0005)  # the other threads need the interpreter often, and only for moments
        log.info(
            "reading %s; the page is at http://%s/, and metrics at /metrics", ", ".join(self._readers), self.address
        )

    def _await_studies(self) -> None:
        """A restored version has no gauges until it is studied, and the first scrape should find them."""
        deadline_s = time.monotonic() + _STUDY_PATIENCE_S
        while not all(model.is_studied for model in self._models) and time.monotonic() < deadline_s:
            for model in self._models:
                model.advance(self._studies.submit)
            time.sleep(0.02)

    def _read(self) -> None:
        batches = self._source.poll()
        self._is_busy &= self._source.is_busy
        is_join_due = False
        for fetched in batches:
            for model in self._readers[fetched.topic]:
                model.take(fetched)
                is_join_due |= bool(model.joiner and model.joiner.is_full)
        if is_join_due:  # only between polls do the offsets agree with what every model has taken
            self._keep_time(0)
            self._committer.step()
            self._steer()

    def _tick(self) -> None:
        source, now_s = self._source, time.monotonic()
        self._keep_time(round((now_s - self._ticked_s) * 1000) if source.cluster.reachable else 0)
        self._ticked_s = now_s
        self._committer.step(0 if self._is_busy else _COMMIT_PATIENCE_S)
        for model in self._models:
            model.advance(self._studies.submit)
        self._steer()
        self._history.step(self._is_busy)
        self._backups.step()
        self._board.refresh(self._is_busy)
        self._is_busy = True
        evaluations = self._board.by_model()
        for model in self._models:
            model.judge(evaluations[model])
        readings = tuple(reading for model in self._models for reading in model.model.watch.readings)
        samples = (
            *chain(*self._committer.counters.values()),
            *health(self._models, self._board, source, self._watch),
            *self._own_health(),
        )
        self.snapshot = Snapshot(self._board.evaluations, samples, self._board.diagnoses, readings, is_ready=True)
        if now_s - self._shown_s > _SHOW_OFFSETS_S:
            self._shown_s = now_s
            source.show_offsets()

    def _own_health(self) -> Iterator[Sample]:
        yield Sample("cbpe_standby", {}, self._config.standby)
        yield Sample("cbpe_state_up", {}, self._state.fault is None)
        yield Sample("cbpe_history_up", {}, self._history.writer.is_up)
        yield Sample("cbpe_history_dropped_total", {}, self._history.writer.dropped)
        yield from of_couriers(self._sender.couriers)

    def _keep_time(self, reachable_for_ms: int) -> None:
        progress = self._source.progress()
        for model in self._models:
            model.keep_time(progress, reachable_for_ms)

    def _steer(self) -> None:
        self._source.steer(may_wait((model.topics, model.partitions_to_wait()) for model in self._models))


def may_wait(requests: Iterable[tuple[Collection[str], set[Partition]]]) -> set[Partition]:
    """From each model's topics and what it asks to pause. One that asks needs its other partitions, to make room."""
    asking = [(topics, asked) for topics, asked in requests if asked]
    wished = {partition for _, asked in asking for partition in asked}
    return {each for each in wished if all(each in asked for topics, asked in asking if each[0] in topics)}
