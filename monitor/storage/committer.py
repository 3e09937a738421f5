"""Commits the models' state in the background, one commit at a time, so that reading goes on meanwhile."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from consumers.kafka.dead_letters import DeadLetters
from consumers.kafka.source import KafkaSource
from monitor.running.health import Sample, committed_counters
from monitor.running.live import LiveModel
from monitor.storage.joiner import Joined
from monitor.storage.saved import SavedModel
from monitor.storage.state import Parts, State

_SHARE_OF_TIME = 0.08  # at most, unless the join's buffer is full
_SHARE_IN_A_BACKLOG = 0.03  # most of what is stored then has left the windows a moment later
_AT_LEAST_EVERY_S = 30.0
_LETTERS = "dead_letters"  # the key of those that have not left yet, and the name of their part

Barrier = Callable[[], Callable[[], None]]  # gives a call that waits until what is under way elsewhere is stored


class Committer:
    def __init__(
        self,
        state: State,
        source: KafkaSource,
        saved: Sequence[SavedModel],
        barriers: Sequence[Barrier],
        letters: DeadLetters | None = None,
    ) -> None:
        self._state, self._source, self._barriers, self._letters = state, source, barriers, letters
        if letters and (parts := state.load(_LETTERS)):
            letters.restore(parts[_LETTERS])
        self._saved = {each.live: each for each in saved}
        self._models = list(self._saved)
        self._thread, self._giving_up = ThreadPoolExecutor(1, "commit"), threading.Event()
        self._running: Future[dict[LiveModel, Joined]] | None = None
        self._counters_to_be: dict[LiveModel, list[Sample]] = {}
        self.counters: dict[LiveModel, list[Sample]] = {}  # as committed
        self._latest_s = 0.0, 0.0  # when the last commit began, and how long it took
        self._was_busy, self._taken = False, 0
        self._all_committed_s = self._finished_s = time.monotonic()

    def step(self, patience_s: float = 0.0) -> None:
        """Take in a commit that has ended, and start one if it is due. A quick one is waited for."""
        is_urgent = bool(self._source.rewound) or any(live.is_join_due for live in self._models)
        if self._running and not ((is_urgent or self._running.done()) and self._finish()):
            return
        is_urgent |= any(live.outbox.awaits_commit for live in self._models)
        if not is_urgent and self._gives_way_to_labels:
            return
        if self._source.rewound or time.monotonic() - self._all_committed_s > _AT_LEAST_EVERY_S:
            self._all_committed_s = time.monotonic()
            self._start(self._models)
        elif is_urgent or self._has_rested or (self._was_busy and self._has_burst_ended()):
            self._start([live for live in self._models if live.has_unsaved])
        if self._running and wait([self._running], patience_s).done:
            self._finish()

    def commit_all(self, first: Callable[[], None] = lambda: None) -> None:
        """Returns when it is done, or has failed and is being tried again. `first` is more work for that commit."""
        if self._finish():
            self._start(self._models, first)
            self._finish()
            self._latest_s = 0.0, 0.0  # a first commit is slow, and says nothing of the next

    def commit_last(self) -> None:
        """One more try. If it fails, the next run reads those records again."""
        self._giving_up.set()
        wait(filter(None, [self._running]))
        self.commit_all()
        wait(filter(None, [self._running]))
        self._finish()

    def close(self) -> None:
        self._giving_up.set()
        self._thread.shutdown()

    @property
    def _gives_way_to_labels(self) -> bool:
        """A commit would count all that are left of the last one's, while the gauges stood still."""
        is_recent = time.monotonic() - self._finished_s < _AT_LEAST_EVERY_S
        return is_recent and any(live.has_labels_to_count for live in self._models)

    @property
    def _has_rested(self) -> bool:
        share = _SHARE_IN_A_BACKLOG if all(live.pace.is_catching_up for live in self._models) else _SHARE_OF_TIME
        started_s, took_s = self._latest_s
        return time.monotonic() >= started_s + took_s / share

    def _has_burst_ended(self) -> bool:
        """Its last labels are then joined at once, as there is no reading for a commit to slow."""
        before, self._taken = self._taken, sum(feed.taken for live in self._models for feed in live.feeds)
        return self._taken == before and not self._source.is_busy

    def _finish(self) -> bool:
        """Wait for the commit under way, unless it is failing. Returns whether none is left."""
        if self._running is None:
            return True
        while not wait([self._running], 0 if self._state.fault else 0.1).done:
            if self._state.fault:
                return False
        joined, self._running, self._finished_s = self._running.result(), None, time.monotonic()
        for live in self._counters_to_be:
            live.committed(joined.get(live))
        self.counters |= self._counters_to_be
        return True

    def _start(self, models: Sequence[LiveModel], first: Callable[[], None] = lambda: None) -> None:
        if models:
            started_s, self._was_busy = time.monotonic(), self._source.is_busy
            parts = {key: of_key for live in models for key, of_key in self._saved[live].stored(self._source).items()}
            jobs = {live: job for live in models if (job := live.begin_join())}
            self._counters_to_be = {live: list(committed_counters(live)) for live in models}
            self._source.rewound.clear()
            work, waits = partial(self._work, first, parts, jobs), [barrier() for barrier in self._barriers]
            if self._letters:
                waits.append(partial(_add_letters, parts, self._letters.barrier()))
            self._running = self._thread.submit(self._commit, work, waits, time.monotonic() - started_s)

    def _commit(
        self, work: Callable[[], dict[LiveModel, Joined]], waits: list[Callable[[], None]], spent_s: float
    ) -> dict[LiveModel, Joined]:
        for until_stored in waits:
            until_stored()
        started_s = time.monotonic() - spent_s
        joined = self._state.commit(work, self._reopen, self._giving_up)
        self._latest_s = started_s, time.monotonic() - started_s
        return joined

    def _work(
        self, first: Callable[[], None], parts: dict[str, Parts], jobs: dict[LiveModel, Callable[[], Joined]]
    ) -> dict[LiveModel, Joined]:
        first()
        joined = {live: job() for live, job in jobs.items()}
        by_key = {self._saved[live].key: outcome for live, outcome in joined.items()}
        self._state.write(parts | {key: {**parts[key], **outcome.stored()} for key, outcome in by_key.items()})
        return joined

    def _reopen(self) -> None:
        for saved in self._saved.values():
            saved.open_tables()


def _add_letters(parts: dict[str, Parts], await_letters: Callable[[], bytes]) -> None:
    parts[_LETTERS] = {_LETTERS: await_letters()}
