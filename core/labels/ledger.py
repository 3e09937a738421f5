"""One model version's rows and labels by period, for as long as labels may still come, and the verdict on each.

The history always holds exactly the labels of the periods that are usable, and of those that were when they retired.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.bins import Floats, Ints
from core.cells import Layout
from core.counts import Counts
from core.durations import LONG_AGO_MS
from core.labels.echo import is_echo
from core.labels.history import LabelHistory
from core.labels.period import Period
from core.labels.policy import Verdict, verdicts
from core.labels.settings import LabelPolicy

LEAST_LABELS = 10  # for a realized value, unless they are half of the rows
MOST_PERIODS = 50_000
MOST_BYTES = 128 << 20
_ROWS, _BY_CLASS = 0, slice(1, None)


class LabelTime(NamedTuple):
    now_ms: int  # every label that arrived before this has been read
    held_from_ms: int | None = None  # earlier predictions were dropped for lack of room, and get no more labels


class Ledger:
    def __init__(self, layout: Layout, policy: LabelPolicy, period_ms: int) -> None:
        self.layout, self.policy, self.period_ms = layout, policy, period_ms
        self.history = LabelHistory(layout)
        self.is_echo = False
        self.lost = 0  # labels that were never used, as their period was no longer kept
        self.revision = 0  # rises whenever a period changes
        self.changed: set[int] = set()  # the starts of periods that have changed, until someone clears it
        self.periods: dict[int, Period] = {}  # by start
        self._changes: dict[int, Counts] = {}
        self._own_labels = Counts.empty(layout.measures)  # all that came within predictions
        # These three have an entry for each period, in time order.
        self._starts_ms: Ints = np.zeros(0, np.int64)
        self._summaries: Floats = np.zeros((0, 1 + layout.classes))
        self._verdicts = np.zeros(0, np.int8)
        self.retired_until_ms = LONG_AGO_MS
        self._bytes = 0

    def add(self, start_ms: int, change: Counts) -> None:
        if start_ms >= self.retired_until_ms:
            self._changes[start_ms] = self._changes[start_ms] + change if start_ms in self._changes else change
        else:
            self.lost += int(self.layout.rows_and_labels(change)[_BY_CLASS].sum())

    def review(self, time: LabelTime, kept_from_ms: int) -> list[Period]:
        """Take in what was added, and judge every period again. Gives those that changed, even if they then retired."""
        changes, self._changes = self._changes, {}
        self._take(changes)
        self._verdicts, before = self._judge(time), self._verdicts
        for place in (places := np.flatnonzero(self._verdicts != before).tolist()):
            old = self.periods[int(self._starts_ms[place])]
            new = replace(old, verdict=Verdict(self._verdicts[place]))
            self._put(new, new.usable_labels() + -old.usable_labels())
        self.revision += len(changes) + len(places)
        touched = [self.periods[start] for start in sorted({*changes, *self._starts_ms[places].tolist()})]
        # Predictions may be read far ahead of their labels.
        self._retire(min(kept_from_ms, time.now_ms - self.policy.horizon_ms))
        return touched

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
        is_whole = (ends_ms <= now_ms + 1) & (ends_ms - length_ms >= self.retired_until_ms)
        fitting = ends_ms[is_whole & (unusable == 0) & has_enough(labelled, rows) & (self._labelled() > 0)]
        return int(fitting[-1]) if len(fitting) else None

    def label_counts(self) -> tuple[int, int]:
        """Those that can be used, and those that cannot."""
        labelled = self._labelled()
        return int(labelled[self._verdicts > 0].sum()), int(labelled[self._verdicts == 0].sum())

    def stored(self, prefix: str) -> dict[str, bytes]:
        """As of the last review."""
        parts = {
            f"{prefix}/ledger/retired_until": str(self.retired_until_ms).encode(),
            f"{prefix}/ledger/lost": str(self.lost).encode(),
            f"{prefix}/ledger/own_labels": self._own_labels.pack(),
        }
        for start_ms, period in self.periods.items():
            parts[f"{prefix}/head/{start_ms}/{period.verdict:d}"] = period.head
            parts[f"{prefix}/bulk/{start_ms}"] = period.bulk
        return parts | self.history.stored(f"{prefix}/history")

    def restore(self, parts: dict[str, dict[str, bytes]]) -> None:
        """From the parts by kind, and then by the rest of their names."""
        self.history.restore(parts.get("history", {}))
        self.retired_until_ms, self.lost = (int(parts["ledger"][name]) for name in ("retired_until", "lost"))
        self._note_own_labels(Counts.unpack(parts["ledger"]["own_labels"], self.layout.measures))
        heads = {tuple(map(int, name.split("/"))): head for name, head in parts.get("head", {}).items()}
        for (start_ms, verdict), head in sorted(heads.items()):
            self.periods[start_ms] = Period(start_ms, self.layout, Verdict(verdict), head, parts["bulk"][str(start_ms)])
        periods = self.periods.values()
        self._starts_ms = np.array(list(self.periods), np.int64)
        self._verdicts = np.array([period.verdict for period in periods], np.int8)
        self._summaries = np.array([period.summary for period in periods]).reshape(-1, self._summaries.shape[1])
        self._bytes = sum(period.size_bytes for period in periods)

    def _labelled(self) -> Floats:
        received = self._summaries[:, _BY_CLASS].sum(axis=1)
        return np.where(self._verdicts == Verdict.MISSING_ARE_NEGATIVE, self._summaries[:, _ROWS], received)

    def _take(self, changes: dict[int, Counts]) -> None:
        if new := sorted(start for start in changes if start not in self.periods):
            places = np.searchsorted(self._starts_ms, new)
            self._starts_ms = np.insert(self._starts_ms, places, new)
            self._summaries = np.insert(self._summaries, places, 0, axis=0)
            self._verdicts = np.insert(self._verdicts, places, 0)
        for start_ms, change in sorted(changes.items()):
            period = (self.periods.get(start_ms) or Period.empty(start_ms, self.layout)).changed(change)
            self._summaries[self._starts_ms.searchsorted(start_ms)] = period.summary
            self._put(period, period.usable_labels(change))
            self._note_own_labels(change)

    def _put(self, period: Period, newly_usable: Counts) -> None:
        old, self.periods[period.start_ms] = self.periods.get(period.start_ms), period
        self._bytes += period.size_bytes - (old.size_bytes if old else 0)
        self.changed.add(period.start_ms)
        self.history.add(period.start_ms, period.start_ms + self.period_ms, newly_usable)

    def _note_own_labels(self, change: Counts) -> None:
        if not self.policy.is_joined:
            self._own_labels += self.layout.labelled(change)
            self.is_echo = is_echo(self.layout.cells(self._own_labels))

    def _judge(self, time: LabelTime) -> np.ndarray:
        maturity_ms = self.policy.maturity_ms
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
            has_room = len(self.periods) <= MOST_PERIODS and self._bytes <= MOST_BYTES
            if has_room and start_ms + self.period_ms > kept_from_ms:
                break
            period = self.periods.pop(start_ms)
            self.changed.discard(start_ms)
            self._bytes -= period.size_bytes
            self.lost += 0 if has_room or period.verdict else int(period.summary[_BY_CLASS].sum())
            self.retired_until_ms, retired = start_ms + self.period_ms, retired + 1
        self._starts_ms, self._summaries = self._starts_ms[retired:], self._summaries[retired:]
        self._verdicts = self._verdicts[retired:]


def has_enough(labelled: Floats, rows: Floats) -> np.ndarray:
    return (labelled > 0) & (labelled >= np.minimum(LEAST_LABELS, rows / 2))
