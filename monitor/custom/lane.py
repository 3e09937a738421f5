"""Work for a background thread, paced so that it takes little from reading."""

import logging
import threading
import time
from collections.abc import Callable, Hashable

log = logging.getLogger(__name__)

_REST_PER_CPU_S = 20  # its own computing holds the GIL
_MOST_OWED_S = 1.0  # so that a few jobs go through with no rest between


class Lane:
    """Jobs are done in order. One that waits is replaced, in its place, by a newer one with the same key."""

    def __init__(self, most_waiting: int) -> None:
        self._most_waiting, self._lock = most_waiting, threading.Lock()
        self._jobs: dict[Hashable, Callable[[], object]] = {}
        self._rested_at_s = self.last_job_s = 0.0
        self.idle = threading.Event()
        self.idle.set()

    def add(self, key: Hashable, job: Callable[[], object]) -> None:
        with self._lock:
            self._jobs[key] = job
            if len(self._jobs) > self._most_waiting:
                del self._jobs[next(iter(self._jobs))]
            if self.idle.is_set():
                self.idle.clear()
                threading.Thread(target=self._work, name="custom-metric", daemon=True).start()

    @property
    def rest_s(self) -> float:
        return max(self._rested_at_s - time.monotonic() - _MOST_OWED_S, 0)

    def _work(self) -> None:
        while self._has_work():
            time.sleep(self.rest_s)
            with self._lock:
                job = self._jobs.pop(next(iter(self._jobs)))
            started_s, cpu_s = time.monotonic(), time.thread_time()
            try:
                job()
            except Exception:
                log.exception("a custom metric could not be worked out")
            self.last_job_s, cpu_s = time.monotonic() - started_s, time.thread_time() - cpu_s
            earned_s = max(min(self.last_job_s, _MOST_OWED_S), _REST_PER_CPU_S * cpu_s)
            self._rested_at_s = max(self._rested_at_s, started_s) + self.last_job_s + earned_s

    def _has_work(self) -> bool:
        with self._lock:
            if not self._jobs:
                self.idle.set()
            return bool(self._jobs)
