"""One model version's rows and labels by period, for as long as labels may still come, and the verdict on each.

The history always holds exactly the labels of the periods that are usable, and of those that were when they retired.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.bins import BIN_SCORES, Floats, Ints
from core.cells import POSITIVE, UNLABELLED, Layout
from core.counts import Counts
from core.expectation import confusion
from core.labels.history import LabelHistory
from core.labels.policy import Verdict, verdicts
from core.labels.settings import LabelPolicy

LEAST_LABELS = 10  # for a realized value, unless they are half of the rows
_MOST_PERIODS = 50_000
_MOST_BYTES = 128 << 20
_ECHO_ERRORS = 10  # this many errors expected and none seen: the "label" is the model's own decision
_ROWS, _ERRORS, _EXPECTED_ERRORS, _BY_CLASS = 0, 1, 2, slice(3, None)


class LabelTime(NamedTuple):
    now_ms: int  # every label that arrived before this has been read
    held_from_ms: int | None = None  # earlier predictions were dropped for lack of room, and get no more labels


@dataclass(frozen=True, eq=False)
class Period:
    start_ms: int
    data: bytes  # its summary, then its packed counts
    verdict: Verdict
    layout: Layout

    def as_received(self) -> Counts:
        return Counts.unpack(self.data[8 * (3 + self.layout.classes) :], self.layout.measures)

    def counts(self) -> Counts:
        counts = self.as_received()
        return self.layout.with_missing_as_negative(counts) if self.verdict == Verdict.MISSING_ARE_NEGATIVE else counts

    def usable_labels(self) -> Counts:
        return self.layout.labelled(self.counts()) if self.verdict else Counts.empty(self.layout.measures)


class Ledger:
    def __init__(self, layout: Layout, policy: LabelPolicy, period_ms: int) -> None:
        self.layout, self.policy, self.period_ms = layout, policy, period_ms
        self.history = LabelHistory(layout)
        self.is_echo = False
        self.revision = 0  # rises whenever a period changes
        self.periods: dict[int, Period] = {}  # by start
        self._changes: dict[int, Counts] = {}
        # These three have an entry for each period, in time order.
        self._starts_ms: Ints = np.zeros(0, np.int64)
        self._summaries: Floats = np.zeros((0, 3 + layout.classes))
        self._verdicts = np.zeros(0, np.int8)
        self._retired_until_ms = -(2**62)
        self._bytes = 0

    def add(self, start_ms: int, change: Counts) -> None:
        if start_ms >= self._retired_until_ms:
            self._changes[start_ms] = self._changes[start_ms] + change if start_ms in self._changes else change

    def review(self, time: LabelTime, kept_from_ms: int) -> None:
        """Take in what was added, and judge every period again."""
        changed = self._take_changes()
        self._verdicts, before = self._judge(time), self._verdicts
        places = np.union1d(np.searchsorted(self._starts_ms, list(changed)), np.flatnonzero(self._verdicts != before))
        for start_ms, verdict in zip(self._starts_ms[places].tolist(), self._verdicts[places].tolist(), strict=True):
            old = self.periods.get(start_ms)
            data = changed.get(start_ms) or self.periods[start_ms].data
            new = self.periods[start_ms] = Period(start_ms, data, Verdict(verdict), self.layout)
            self._bytes += len(data) - (len(old.data) if old else 0)
            change = new.usable_labels() + -old.usable_labels() if old else new.usable_labels()
            self.history.add(start_ms, start_ms + self.period_ms, change)
        self.revision += len(places)
        self._retire(kept_from_ms)

    def touching(self, start_ms: int, end_ms: int) -> list[Period]:
        first, end = np.searchsorted(self._starts_ms, (start_ms - self.period_ms + 1, end_ms))
        return [self.periods[start] for start in self._starts_ms[first:end].tolist()]

    def newest_with_labels(self, most: int) -> list[Period]:
        starts_ms = self._starts_ms[(self._verdicts > 0) & (self._labelled() > 0)]
        return [self.periods[start] for start in starts_ms[-most:].tolist()]

    def latest_usable_end(self, length_ms: int, now_ms: int) -> int | None:
        """Of a window of whole periods, all over and all usable."""
        if length_ms % self.period_ms:
            return None
        ends_ms = self._starts_ms + self.period_ms
        firsts = np.searchsorted(self._starts_ms, ends_ms - length_ms)
        so_far = np.pad(
            np.c_[self._verdicts == 0, self._labelled(), self._summaries[:, _ROWS]].cumsum(0), [(1, 0), (0, 0)]
        )
        unusable, labelled, rows = (so_far[1:] - so_far[firsts]).T
        is_whole = (ends_ms <= now_ms + 1) & (ends_ms - length_ms >= self._retired_until_ms)
        fitting = ends_ms[is_whole & (unusable == 0) & has_enough(labelled, rows) & (self._labelled() > 0)]
        return int(fitting[-1]) if len(fitting) else None

    def label_counts(self) -> tuple[int, int]:
        """Those that can be used, and those that cannot."""
        labelled = self._labelled()
        return int(labelled[self._verdicts > 0].sum()), int(labelled[self._verdicts == 0].sum())

    def stored(self, prefix: str) -> dict[str, bytes]:
        """As of the last review."""
        parts = {f"{prefix}/period/{start}/{period.verdict:d}": period.data for start, period in self.periods.items()}
        retired = {f"{prefix}/retired/until": str(self._retired_until_ms).encode()}
        return parts | retired | self.history.stored(f"{prefix}/history")

    def restore(self, parts: dict[str, dict[str, bytes]]) -> None:
        """From the parts by kind, and then by the rest of their names."""
        self.history.restore(parts.get("history", {}))
        self._retired_until_ms = int(parts["retired"]["until"])
        named = {tuple(map(int, name.split("/"))): data for name, data in parts.get("period", {}).items()}
        for (start_ms, verdict), data in sorted(named.items()):
            self.periods[start_ms] = Period(start_ms, data, Verdict(verdict), self.layout)
        periods, width = self.periods.values(), self._summaries.shape[1]
        self._starts_ms = np.array(list(self.periods), np.int64)
        self._verdicts = np.array([period.verdict for period in periods], np.int8)
        self._summaries = np.array([np.frombuffer(p.data, "<f8", width) for p in periods]).reshape(-1, width)
        self._bytes = sum(len(period.data) for period in periods)

    def _labelled(self) -> Floats:
        received = self._summaries[:, _BY_CLASS].sum(axis=1)
        return np.where(self._verdicts == Verdict.MISSING_ARE_NEGATIVE, self._summaries[:, _ROWS], received)

    def _take_changes(self) -> dict[int, bytes]:
        changes, self._changes, changed = self._changes, {}, {}
        if new := sorted(start for start in changes if start not in self.periods):
            places = np.searchsorted(self._starts_ms, new)
            self._starts_ms = np.insert(self._starts_ms, places, new)
            self._summaries = np.insert(self._summaries, places, 0, axis=0)
            self._verdicts = np.insert(self._verdicts, places, 0)
        for start_ms, change in changes.items():
            counts = (self.periods[start_ms].as_received() + change if start_ms in self.periods else change).occupied()
            summary = self._summaries[np.searchsorted(self._starts_ms, start_ms)] = _summary(counts, self.layout)
            changed[start_ms] = summary.astype("<f8").tobytes() + counts.pack()
        return changed

    def _judge(self, time: LabelTime) -> np.ndarray:
        totals, maturity_ms = self._summaries.sum(axis=0), self.policy.maturity_ms
        self.is_echo = not self.policy.is_joined and totals[_ERRORS] == 0 and totals[_EXPECTED_ERRORS] >= _ECHO_ERRORS
        is_mature = np.zeros(len(self._starts_ms), bool)
        if maturity_ms is not None:
            is_mature = self._starts_ms + self.period_ms + maturity_ms <= time.now_ms + 1
            if time.held_from_ms is not None:
                is_mature &= (self._starts_ms >= time.held_from_ms) | (self._verdicts > 0)
        judged = verdicts(self.policy, self._summaries[:, _ROWS], self._summaries[:, _BY_CLASS], is_mature)
        return judged * np.int8(not self.is_echo)

    def _retire(self, kept_from_ms: int) -> None:
        retired = 0
        while self.periods:
            start_ms = int(self._starts_ms[retired])
            has_room = len(self.periods) <= _MOST_PERIODS and self._bytes <= _MOST_BYTES
            if has_room and start_ms + self.period_ms > kept_from_ms:
                break
            self._bytes -= len(self.periods.pop(start_ms).data)
            self._retired_until_ms, retired = start_ms + self.period_ms, retired + 1
        self._starts_ms, self._summaries = self._starts_ms[retired:], self._summaries[retired:]
        self._verdicts = self._verdicts[retired:]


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


def has_enough(labelled: Floats, rows: Floats) -> np.ndarray:
    return (labelled > 0) & (labelled >= np.minimum(LEAST_LABELS, rows / 2))


def _summary(counts: Counts, layout: Layout) -> Floats:
    cells = layout.cells(counts)
    labelled, is_positive = cells.counts * (cells.outcomes != UNLABELLED), cells.outcomes == POSITIVE
    matrix = confusion(cells, labelled * is_positive, labelled * ~is_positive)
    scores = BIN_SCORES[cells.bins]
    doubts = np.where(cells.was_predicted, 1 - scores, scores if layout.classes == 2 else 0)
    return np.r_[cells.rows, matrix.sum() - matrix.trace(), labelled @ doubts, matrix.sum(axis=1)]
