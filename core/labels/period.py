"""The rows and labels of one period of time. It is replaced, never changed, so results can be cached by it."""

from dataclasses import dataclass, replace

import numpy as np

from core.bins import Floats
from core.cells import Layout
from core.counts import Counts
from core.labels.policy import Verdict

_MOST_RECENT_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Period:
    """Slow labels touch thousands of periods at a time, so changes gather apart before the bulk is repacked."""

    start_ms: int
    layout: Layout
    verdict: Verdict
    head: bytes  # its summary, then any packed counts that are not in the bulk yet
    bulk: bytes = b""

    @classmethod
    def empty(cls, start_ms: int, layout: Layout) -> "Period":
        return cls(start_ms, layout, Verdict.UNUSABLE, np.zeros(1 + layout.classes, "<f8").tobytes())

    @property
    def summary(self) -> Floats:
        """Its rows, and then its labels of each class."""
        return np.frombuffer(self.head, "<f8", 1 + self.layout.classes)

    @property
    def size_bytes(self) -> int:
        return len(self.head) + len(self.bulk)

    def changed(self, change: Counts) -> "Period":
        summary = (self.summary + self.layout.rows_and_labels(change)).astype("<f8").tobytes()
        recent = self._recent() + change
        if len(packed := recent.pack()) <= _MOST_RECENT_SHARE * len(self.bulk):
            return replace(self, head=summary + packed)
        return replace(self, head=summary, bulk=(self._unpacked(self.bulk) + recent).occupied().pack())

    def as_received(self) -> Counts:
        return (self._unpacked(self.bulk) + self._recent()).occupied()

    def counts(self) -> Counts:
        return self._as_judged(self.as_received())

    def usable_labels(self, change: Counts | None = None) -> Counts:
        """Of the whole period, or of one change to it."""
        if not self.verdict:
            return Counts.empty(self.layout.measures)
        return self.layout.labelled(self.counts() if change is None else self._as_judged(change))

    def _as_judged(self, counts: Counts) -> Counts:
        return self.layout.with_missing_as_negative(counts) if self.verdict == Verdict.MISSING_ARE_NEGATIVE else counts

    def _recent(self) -> Counts:
        return self._unpacked(self.head[self.summary.nbytes :])

    def _unpacked(self, packed: bytes) -> Counts:
        return Counts.unpack(packed, self.layout.measures) if packed else Counts.empty(self.layout.measures)


class RunningSum:
    """The counts of a set of periods that changes a little at a time."""

    def __init__(self, measures: int) -> None:
        self._periods: set[Period] = set()
        self._total = self._nothing = Counts.empty(measures)

    def of(self, periods: list[Period]) -> Counts:
        wanted = set(periods)
        # Subtracting weights leaves rounding behind, so a sum that needs as much work is made afresh.
        if len(wanted ^ self._periods) >= len(wanted):
            self._periods, self._total = set(), self._nothing
        for period in sorted(wanted ^ self._periods, key=lambda period: (period.start_ms, period in wanted)):
            self._total = (self._total + (period.counts() if period in wanted else -period.counts())).occupied()
        self._periods = wanted
        return self._total
