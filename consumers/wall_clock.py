"""This machine's time, as against a stream's."""

import time
from collections.abc import Hashable
from math import inf


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Throttle:
    """For a log line that would otherwise come with every batch."""

    def __init__(self, every_s: float = 60) -> None:
        self._every_s = every_s
        self._allowed_s: dict[Hashable, float] = {}

    def allows(self, kind: Hashable = None) -> bool:
        if is_due := time.monotonic() - self._allowed_s.get(kind, -inf) > self._every_s:
            self._allowed_s[kind] = time.monotonic()
        return is_due
