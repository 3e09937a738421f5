"""The monitor's side of a function's process, which is killed when it overruns and started again after a while."""

import os
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Any

import numpy as np

from core.bins import Floats
from core.durations import duration_ms
from monitor.custom.function import MetricFailure
from monitor.custom.settings import CustomMetric, Takes

_LOAD_S = 60
_FIRST_REST, _RESTS_FORGIVEN_AFTER = 5, 300  # by the clock that is given
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class _Lost(MetricFailure):
    """The process is gone."""


class _Child:
    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "monitor.custom.child", str(theirs.fileno())],
                env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the monitor
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # a print would come hundreds of times, and into replay's output
                stderr=subprocess.DEVNULL,
            )
        self._end = weakref.finalize(self, _end, self._process)

    def ask(self, request: object, limit_s: float, overrun: str) -> Any:
        try:
            self._pipe.send((request, limit_s))
            if not self._pipe.poll(max(limit_s, 0)):
                self._end()
                raise _Lost(overrun)
            result, failure = self._pipe.recv()
        except (EOFError, OSError):
            if not self._end.alive:  # the monitor is exiting, so this thread does too, with no failure to report
                raise SystemExit from None
            self._end()
            raise _Lost("ended its process") from None
        if failure is not None:
            raise MetricFailure(failure)
        return result


class FunctionProcess:
    """Threads take turns at it."""

    def __init__(self, settings: CustomMetric, clock: Callable[[], float], longest_rest: float) -> None:
        """Raises MetricFailure if the function cannot be loaded."""
        self._settings, self._clock, self._longest_rest = settings, clock, longest_rest
        self._turnstile, self._turn = threading.Lock(), threading.Lock()
        self._rest, self._rested_at, self._loss = 0.0, -np.inf, ""
        self._child: _Child | None
        self._child, self.takes = self._start()

    def values(self, cases: Floats) -> Floats:
        """Blocks. All the cases together get the timeout, less any time spent waiting for a turn."""
        values: list[float] = []
        left_s, size = duration_ms(self._settings.timeout) / 1000, len(cases)
        while len(values) < len(cases):
            with self._turnstile:  # or else a thread that has just had its turn could take the next one too
                self._turn.acquire()
            try:
                done, took_s = self._take_turn(cases[len(values) : len(values) + size], left_s)
            finally:
                self._turn.release()
            values += done
            left_s, size = left_s - took_s, 2 * len(done)
        return np.array(values)

    def _take_turn(self, cases: Floats, limit_s: float) -> tuple[list[float], float]:
        if self._child is None and self._clock() < self._rested_at:
            raise MetricFailure(self._loss)
        try:
            self._child = self._child or self._restart()
            started_s = time.monotonic()
            done = self._child.ask(cases, limit_s, f"took longer than its timeout of {self._settings.timeout}")
        except _Lost as loss:
            is_forgiven = self._clock() - self._rested_at > _RESTS_FORGIVEN_AFTER
            self._rest = _FIRST_REST if is_forgiven else min(4 * self._rest, self._longest_rest)
            self._child, self._loss, self._rested_at = None, str(loss), self._clock() + self._rest
            raise
        return done, time.monotonic() - started_s

    def _start(self) -> tuple[_Child, Takes]:
        child = _Child()
        return child, child.ask(self._settings, _LOAD_S, f"took longer than {_LOAD_S} s to import")

    def _restart(self) -> _Child:
        try:
            child, takes = self._start()
        except (MetricFailure, OSError) as error:
            raise _Lost(f"cannot be loaded again: {error}") from None
        if takes != self.takes:
            raise _Lost(f"now takes {takes}; restart the monitor")
        return child


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
