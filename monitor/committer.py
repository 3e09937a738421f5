"""Commits the models' state in the background, one commit at a time, so that reading goes on meanwhile."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from consumers.kafka import KafkaSource
from monitor.health import Sample, committed_counters
from monitor.joiner import Joined
from monitor.live import LiveModel
from monitor.state import State

_SHARE_OF_TIME = 0.1  # at most, unless the join's buffer is full
_AT_LEAST_EVERY_S = 30.0


class Committer:
    def __init__(self, state: State, source: KafkaSource, models: Sequence[LiveModel]) -> None:
        self._state, self._source, self._models = state, source, models
        self._thread = ThreadPoolExecutor(1, "commit")
        self._running: Future[dict[LiveModel, Joined]] | None = None
        self._counters_to_be: dict[LiveModel, list[Sample]] = {}
        self.counters: dict[LiveModel, list[Sample]] = {}  # as committed
        self._rests_until_s = self._all_committed_s = time.monotonic()

    def step(self, patience_s: float = 0.0) -> None:
        """Take in a commit that has ended, and start one if it is due. A quick one is waited for."""
        is_urgent = bool(self._source.rewound) or any(live.joiner and live.joiner.is_full for live in self._models)
        if self._running and not (is_urgent or self._running.done()):
            return
        self.wait()
        if self._source.rewound or time.monotonic() - self._all_committed_s > _AT_LEAST_EVERY_S:
            self._all_committed_s = time.monotonic()
            self._start(self._models)
        elif is_urgent or time.monotonic() >= self._rests_until_s:
            self._start([live for live in self._models if live.has_unsaved_records])
        if self._running and wait([self._running], patience_s).done:
            self.wait()

    def commit_all(self) -> None:
        self.wait()
        self._start(self._models)
        self.wait()

    def wait(self) -> None:
        running, self._running = self._running, None
        if running:
            for live, joined in running.result().items():
                live.take_joined(joined)
            self.counters |= self._counters_to_be

    def close(self) -> None:
        self._thread.shutdown()

    def _start(self, models: Sequence[LiveModel]) -> None:
        if models:
            started_s = time.monotonic()
            parts = {live: live.stored(self._source) for live in models}
            jobs = {live: job for live in models if (job := live.begin_join())}
            self._counters_to_be = {live: list(committed_counters(live)) for live in models}
            self._source.rewound.clear()
            self._running = self._thread.submit(self._commit, parts, jobs, started_s)

    def _commit(
        self, parts: dict[LiveModel, dict[str, bytes]], jobs: dict[LiveModel, Callable[[], Joined]], started_s: float
    ) -> dict[LiveModel, Joined]:
        with self._state.transaction():
            joined = {live: job() for live, job in jobs.items()}
            for live, outcome in joined.items():
                parts[live] |= outcome.stored()
            self._state.write({live.name: of_model for live, of_model in parts.items()})
        self._rests_until_s = started_s + (time.monotonic() - started_s) / _SHARE_OF_TIME
        return joined
