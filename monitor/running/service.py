"""The running monitor. One thread reads, counts and evaluates; the others get only what is immutable."""

import gc
import logging
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path

from core.labels.concept_drift import primed_detector
from monitor.calibration.store import CalibratorStore
from monitor.calibration.watch import CalibratorWatch
from monitor.config import Config
from monitor.decoders import Decoders
from monitor.history.keeper import History
from monitor.running.health import Sample, health, of_couriers, of_dead_letters
from monitor.running.intake import Intake
from monitor.running.live import LiveModel
from monitor.running.rounds import Rounds
from monitor.running.snapshot import Snapshot
from monitor.storage.backup import BackupDesk
from monitor.storage.committer import Committer
from monitor.storage.saved import SavedModel
from monitor.storage.slots import Slots
from monitor.storage.state import State
from monitor.triggers.sender import Sender
from monitor.triggers.settings import TriggerSettings
from monitor.web.server import serving

log = logging.getLogger(__name__)

_TICK_S = 0.5
_QUICK_TICK_S = 0.1  # a new version needs up to three: for the store, for its study and for its gauges
_IDLE_REFRESH_S = 0.9  # while every model rests, every other tick only keeps time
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
        self._ticked_s = self._shown_s = self._reading_since_s = time.monotonic()
        self._is_busy = False  # no poll since the last tick has had to wait

    def run(self, stop: threading.Event) -> None:
        with suppress(InterruptedError), ExitStack() as stack:
            self._start(stack, stop)
            while not stop.is_set():
                self._read()
                if self._is_tick_due():
                    self._tick()
                    self._reading_since_s = time.monotonic()
            self._intake.keep_time(0)
            self._sender.close()
            self._close_periods()
            self._committer.commit_last()
            self._intake.source.show_offsets()

    def _start(self, stack: ExitStack, stop: threading.Event) -> None:
        if any(model.labels.topic for model in self._config.models.values()):  # its import takes seconds
            threading.Thread(target=primed_detector, name="import", daemon=True).start()
        self._make_models(stack)
        self.address = stack.enter_context(
            serving(self._config.listen, lambda: self.snapshot, Path(self._config.state))
        )
        self._resume(stack, stop)
        self._await_studies()
        self._rounds = Rounds(self._models, self._studies.submit)
        self._ticked_s = time.monotonic()
        self._tick()
        gc.freeze()
        gc.set_threshold(200_000)  # each batch makes tens of thousands of objects, and no cycles
        sys.setswitchinterval(0.0005)  # the other threads need the interpreter often, and only for moments
        topics = ", ".join(self._intake.readers)
        log.info("reading %s; the page is at http://%s/, and metrics at /metrics", topics, self.address)

    def _make_models(self, stack: ExitStack) -> None:
        config = self._config
        self._watch = stack.enter_context(closing(CalibratorWatch(self._store, publishes=not config.standby)))
        triggers = TriggerSettings() if config.standby else config.triggers
        self._sender, self._decoders = stack.enter_context(closing(Sender(triggers, config.kafka))), Decoders(config)
        shared = config, self._watch, self._store_flags, self._sender, self._decoders
        self._models = [LiveModel(name, *shared) for name in config.models]
        self._studies = ThreadPoolExecutor(1, "study")
        stack.callback(self._studies.shutdown, cancel_futures=True)

    def _resume(self, stack: ExitStack, stop: threading.Event) -> None:
        self._state = state = stack.enter_context(closing(State(Path(self._config.state))))
        self._history = stack.enter_context(closing(History(state.folder, self._config.history)))
        self._backups, slots = BackupDesk(state), Slots(state)
        saved = [SavedModel(model, state, slots) for model in self._models]
        for each in saved:
            each.live.record_in(self._history, each.key)
            each.restore()
        self._intake = stack.enter_context(closing(Intake(self._config, self._models, stop)))
        flushes = [lambda: self._history.writer.flush]
        committer = Committer(state, self._intake.source, saved, flushes, self._intake.letters)
        self._committer = stack.enter_context(closing(committer))
        self._intake.attach()
        for model in self._models:
            model.supply.recall_owners(self._store)
            model.supply.place_references()
        self._committer.commit_all(slots.settle)

    def _await_studies(self) -> None:
        """A restored version has no gauges until it is studied, and the first scrape should find them."""
        deadline_s = time.monotonic() + _STUDY_PATIENCE_S
        while not all(model.is_studied for model in self._models) and time.monotonic() < deadline_s:
            for model in self._models:
                model.advance(self._studies.submit)
            time.sleep(0.02)

    def _read(self) -> None:
        if self._intake.read():  # only between polls do the offsets agree with what every model has taken
            self._intake.keep_time(0)
            self._commit()
            self._intake.steer()
        self._is_busy &= self._intake.source.is_busy

    def _is_tick_due(self) -> bool:
        """However long ticks take, a backlog is read for some time between them."""
        since_start_s, since_end_s = time.monotonic() - self._ticked_s, time.monotonic() - self._reading_since_s
        if self._rounds.awaits_first_study:
            return since_end_s >= _QUICK_TICK_S
        if not self._is_busy:
            return since_start_s >= _TICK_S
        # Fast traffic fills every poll, even of a reader that keeps up.
        return since_end_s >= _TICK_S and (since_start_s >= _BUSY_TICK_S or not any(self._intake.source.lag().values()))

    def _tick(self) -> None:
        source, now_s = self._intake.source, time.monotonic()
        self._intake.keep_time(round((now_s - self._ticked_s) * 1000) if source.cluster.reachable else 0)
        self._ticked_s = now_s
        is_idle = all(model.is_resting for model in self._models)
        if not is_idle or now_s - self.snapshot.taken_s >= _IDLE_REFRESH_S:
            self._refresh()
        self._is_busy = True
        if now_s - self._shown_s > _SHOW_OFFSETS_S:
            self._shown_s = now_s
            source.show_offsets()

    def _refresh(self) -> None:
        if self._is_busy:  # the windows move first, so that no pane is packed that they have already passed
            self._rounds.go(is_busy=True)
            self._commit()
        else:
            self._commit(_COMMIT_PATIENCE_S)
            self._rounds.go(is_busy=False)
        self._intake.steer()
        self._history.step(self._is_busy)
        self._backups.step()
        self._publish()

    def _commit(self, patience_s: float = 0.0) -> None:
        self._close_periods()
        self._committer.step(patience_s)

    def _close_periods(self) -> None:
        for model in self._models:
            if model.has_period_to_close:
                model.advance(self._studies.submit)

    def _publish(self) -> None:
        rounds = self._rounds
        samples = (
            *chain(*self._committer.counters.values()),
            *health(self._models, self._intake.source, self._watch),
            *rounds.samples,
            *self._own_health(),
        )
        self.snapshot = Snapshot(rounds.evaluations, samples, rounds.diagnoses, rounds.readings, is_ready=True)

    def _own_health(self) -> Iterator[Sample]:
        yield Sample("cbpe_standby", {}, self._config.standby)
        yield Sample("cbpe_state_up", {}, self._state.fault is None)
        yield Sample("cbpe_history_up", {}, self._history.writer.is_up)
        yield Sample("cbpe_history_dropped_total", {}, self._history.writer.dropped)
        if self._decoders.registry.is_configured:
            yield Sample("cbpe_registry_up", {}, not self._decoders.registry.fault)
        if letters := self._intake.letters:
            yield from of_dead_letters(letters, self._config.models)
        yield from of_couriers(self._sender.couriers)
