"""One function's process, its recent results and its queues. Models that name the same function share them."""

import itertools
import threading
import time
from collections import OrderedDict
from weakref import WeakValueDictionary

import numpy as np
import xxhash

from core.bins import Floats
from monitor.custom.lane import Lane
from monitor.custom.process import FunctionProcess
from monitor.custom.settings import CustomMetric

_MOST_RESULTS = 256
_LONGEST_REST_S = 300
_QUICK_JOB_S, _LONGEST_WAIT_S = 0.05, 0.1
_WAITING_SHARE, _MOST_SAVED_S = 0.01, 0.5  # of the reading thread's time

_shared: WeakValueDictionary[str, "Runner"] = WeakValueDictionary()


class Runner:
    def __init__(self, settings: CustomMetric, is_live: bool) -> None:
        """Unless it is live, a lost process rests for a number of calls, so that no result depends on the clock."""
        clock, longest_rest = (time.monotonic, _LONGEST_REST_S) if is_live else (itertools.count().__next__, np.inf)
        self._process = FunctionProcess(settings, clock, longest_rest)
        self.takes = self._process.takes
        self._results: OrderedDict[bytes, Floats] = OrderedDict()
        self._lock = threading.Lock()
        self.versions, self.segments, self.history, self.checks = Lane(10_000), Lane(100_000), Lane(500), Lane(100)
        self._saved_s, self._saved_at_s = _MOST_SAVED_S, time.monotonic()

    @classmethod
    def of(cls, settings: CustomMetric, is_live: bool) -> "Runner":
        if not is_live:
            return cls(settings, is_live)
        runner = _shared[repr(settings)] = _shared.get(repr(settings)) or cls(settings, is_live)
        return runner

    def known(self, cases: Floats) -> Floats | None:
        with self._lock:
            return self._results.get(digest(cases))

    def values(self, cases: Floats) -> Floats:
        """Blocks, and may raise MetricFailure."""
        if (values := self.known(cases)) is None:
            values = self._process.values(cases)
            with self._lock:
                self._results[digest(cases)] = values
                if len(self._results) > _MOST_RESULTS:
                    self._results.popitem(last=False)
        return values

    def wait_briefly(self) -> None:
        """For the job just given to `versions`, if it should be quick: its gauges then agree with the others."""
        now_s = time.monotonic()
        self._saved_s = min(self._saved_s + (now_s - self._saved_at_s) * _WAITING_SHARE, _MOST_SAVED_S)
        if self._saved_s > _LONGEST_WAIT_S and self.versions.last_job_s < _QUICK_JOB_S and not self.versions.rest_s:
            self.versions.idle.wait(_LONGEST_WAIT_S)
        self._saved_at_s = time.monotonic()
        self._saved_s -= self._saved_at_s - now_s


def digest(*arrays: np.ndarray) -> bytes:
    hashed = xxhash.xxh3_128()
    for array in arrays:
        hashed.update(repr(array.shape).encode() + array.tobytes())
    return hashed.digest()
