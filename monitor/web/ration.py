"""Requests share the interpreter with the thread that reads, so those that cost anything are rationed."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from math import ceil

from monitor.web.messages import Refusal

CREDIT_S = 30.0  # so many seconds' share may be spent at once
MOST_WAITING = 16
_LONGEST_WAIT_S = 2.0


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
    def turn(self, share: float) -> Iterator[None]:
        """`share` is of one core."""
        if not self._places.acquire(blocking=False):
            raise _busy(_LONGEST_WAIT_S)
        try:
            with self._turn, self._charged(share):
                yield
        finally:
            self._places.release()

    @contextmanager
    def _charged(self, share: float) -> Iterator[None]:
        if (wait_s := self._paid_at_s - self._clock() - CREDIT_S) > _LONGEST_WAIT_S:
            raise _busy(wait_s)
        self._sleep(max(0, wait_s))
        started_s, used_s = self._clock(), self._cpu_clock()
        try:
            yield
        finally:
            self._paid_at_s = max(self._paid_at_s, started_s) + (self._cpu_clock() - used_s) / share


def _busy(wait_s: float) -> Refusal:
    said = f"too many requests; try again in {ceil(wait_s)} s"
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, said, {"Retry-After": str(ceil(wait_s))})
