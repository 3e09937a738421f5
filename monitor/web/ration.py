"""Requests share the interpreter with the thread that reads, so those that cost anything are rationed."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus

from monitor.web.messages import Refusal

SHARE = 0.05  # of one core, in the long run
BURST_S = 3.0
MOST_WAITING = 16


class Ration:
    """A token bucket of CPU time. Requests take turns, and each waits until earlier ones are paid for."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.thread_time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._clock, self._cpu_clock, self._sleep = clock, cpu_clock, sleep
        self._places, self._turn = threading.Semaphore(MOST_WAITING), threading.Lock()
        self._paid_at_s = clock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too many requests are waiting", {"Retry-After": "5"})
        try:
            with self._turn, self._charged():
                yield
        finally:
            self._places.release()

    @contextmanager
    def _charged(self) -> Iterator[None]:
        self._sleep(max(0, self._paid_at_s - self._clock() - BURST_S / SHARE))
        started_s, used_s = self._clock(), self._cpu_clock()
        try:
            yield
        finally:
            self._paid_at_s = max(self._paid_at_s, started_s) + (self._cpu_clock() - used_s) / SHARE
