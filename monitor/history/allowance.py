"""How much of the reading thread's time the history may take. All models share one allowance."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SHARE, _SHARE_WHEN_BUSY = 0.25, 0.02
_MOST_SAVED_S = 3.0
_RESERVE_S = 2.8  # only for recent windows, so that neither a backlog nor a chore leaves a hole among them
_LONGEST_CHORE_S = 0.1


class Allowance:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._saved_s, self._earned_at_s = _MOST_SAVED_S, clock()
        self._for_chores_s = _LONGEST_CHORE_S

    def earn(self, is_busy: bool) -> None:
        """Call it once a tick. `is_busy` says that records are waiting to be read."""
        earned_s = (self.clock() - self._earned_at_s) * (_SHARE_WHEN_BUSY if is_busy else _SHARE)
        self._earned_at_s = self.clock()
        self._saved_s = min(self._saved_s + earned_s, _MOST_SAVED_S)
        self._for_chores_s = min(self._for_chores_s + earned_s / 2, _LONGEST_CHORE_S)

    def for_windows_s(self, is_urgent: bool) -> float:
        return self._saved_s if is_urgent else self._saved_s - _RESERVE_S

    @property
    def has_time_for_chores(self) -> bool:
        return self._for_chores_s > 0

    @contextmanager
    def spending(self, is_chore: bool = False) -> Iterator[None]:
        started_s = self.clock()
        yield
        spent_s = self.clock() - started_s
        self._saved_s = max(self._saved_s - spent_s, -_MOST_SAVED_S)
        self._for_chores_s -= spent_s * is_chore
