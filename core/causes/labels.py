"""One version's labels by segment. They wait by period, long after their rows have left every window, and count only
while the version's own ledger finds their period unbiased.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from core.causes.breakdown import places_for
from core.cells import NEGATIVE, OUTCOMES, UNLABELLED, Layout
from core.counts import Counts
from core.durations import DAY_MS, LONG_AGO_MS
from core.labels.ledger import Ledger
from core.labels.period import Period
from core.labels.policy import Verdict
from core.pane import Pane, restored_panes, stored_panes

_MOST_DAYS = 8
_MOST_BYTES = 64 << 20


class Kept(NamedTuple):
    whole: Period
    chunks: tuple[bytes, ...]  # of coarse counts by segment

    def usable(self) -> Counts:
        return _usable(Pane(self.whole.layout.measures, list(self.chunks)).counts(), self.whole)


class SegmentLabels:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.periods: Mapping[int, Kept] = {}  # by start; replaced, never changed, so another thread may hold it
        self._changes: dict[int, Counts] = {}
        self._days: dict[int, Pane] = {}  # the usable labels of the last days that have any
        self._kept_from_ms, self._bytes = LONG_AGO_MS, 0

    def add(self, start_ms: int, change: Counts) -> None:
        if start_ms >= self._kept_from_ms:
            self._changes[start_ms] = self._changes[start_ms] + change if start_ms in self._changes else change

    def review(self, touched: Iterable[Period], retired_until_ms: int) -> None:
        """`touched` are the ledger's periods that have changed, which all those added to here have."""
        changes, self._changes = self._changes, {}
        if not (touched := [each for each in touched if each.start_ms in changes or each.start_ms in self.periods]):
            return
        periods, by_day = dict(self.periods), defaultdict[int, list[Counts]](list)
        for whole in touched:
            old = periods.get(whole.start_ms, Kept(whole, ()))
            new = periods[whole.start_ms] = self._changed(old, whole, change := changes.get(whole.start_ms))
            if old.whole.verdict != whole.verdict:
                by_day[whole.start_ms // DAY_MS] += new.usable(), -old.usable()
            elif change:
                by_day[whole.start_ms // DAY_MS].append(_usable(change, whole))
        self._note_usable(by_day)
        self.periods = self._within_bounds(periods, retired_until_ms)

    def days(self) -> list[Pane]:
        """Copies, newest first."""
        return [Pane(self._layout.measures, list(self._days[day].packed())) for day in sorted(self._days, reverse=True)]

    def stored(self) -> dict[str, bytes]:
        chunks = (
            (start_ms, n, chunk) for start_ms, kept in self.periods.items() for n, chunk in enumerate(kept.chunks)
        )
        parts = {f"period/{start_ms}/{n}": chunk for start_ms, n, chunk in chunks} | stored_panes(self._days, "day")
        return parts and parts | {"kept_from": str(self._kept_from_ms).encode()}

    def restore(self, parts: dict[str, bytes], ledger: Ledger) -> None:
        panes = restored_panes(parts, "period", self._layout.measures)
        known = panes.keys() & ledger.periods
        self.periods = {start_ms: Kept(ledger.periods[start_ms], tuple(panes[start_ms].packed())) for start_ms in known}
        self._days = restored_panes(parts, "day", self._layout.measures)
        self._kept_from_ms = int(parts.get("kept_from", LONG_AGO_MS))
        self._bytes = sum(len(chunk) for kept in self.periods.values() for chunk in kept.chunks)

    def _changed(self, old: Kept, whole: Period, change: Counts | None) -> Kept:
        pane = Pane(self._layout.measures, list(old.chunks))
        if change:
            pane.add(change)
        self._bytes += sum(map(len, pane.packed())) - sum(map(len, old.chunks))
        return Kept(whole, tuple(pane.packed()))

    def _note_usable(self, by_day: Mapping[int, list[Counts]]) -> None:
        for day, parts in sorted(by_day.items()):
            if change := Counts.total([part for part in parts if part], self._layout.measures):
                self._days.setdefault(day, Pane(self._layout.measures)).add(change)
        self._days = {day: self._days[day] for day in sorted(self._days)[-_MOST_DAYS:]}

    def _within_bounds(self, periods: dict[int, Kept], retired_until_ms: int) -> dict[int, Kept]:
        for start_ms in sorted(periods):
            if start_ms >= retired_until_ms and self._bytes <= _MOST_BYTES:
                break
            self._bytes -= sum(map(len, periods.pop(start_ms).chunks))
            self._kept_from_ms = start_ms + 1
        return periods


def _usable(counts: Counts, period: Period) -> Counts:
    if not period.verdict:
        return Counts.empty(period.layout.measures)
    places = places_for(period.layout.scored_classes)
    is_open = counts.keys // places % OUTCOMES == UNLABELLED
    if period.verdict == Verdict.MISSING_ARE_NEGATIVE:
        return Counts.of(counts.keys + is_open * NEGATIVE * places, counts.values)
    return counts.where(~is_open)
