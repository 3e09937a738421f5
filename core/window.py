"""A sliding window. Its total is always the sum of the panes that it covers; later panes wait, earlier ones go."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from core.bins import Floats, Ints
from core.counts import Counts
from core.durations import LONG_AGO_MS, duration_ms
from core.pane import Pane, counts_by_pane, restored_panes, stored_panes

PANES = 60
_SAFE_SHRINKING = 1e-6  # a sum that falls further than this by subtraction has lost too many digits


@dataclass(frozen=True)
class Span:
    name: str
    length_ms: int
    pane_ms: int  # divides the length

    @classmethod
    def sliding(cls, name: str) -> "Span":
        length_ms = duration_ms(name)
        return cls(name, length_ms, length_ms // next(n for n in range(PANES, 0, -1) if length_ms % n == 0))


class Window:
    def __init__(self, span: Span, measures: int) -> None:
        self.span, self._measures = span, measures
        self.total = Counts.empty(measures)
        self.since_ms = LONG_AGO_MS  # a window that is added to a running model has no earlier rows
        self._panes: dict[int, Pane] = {}
        self._covered = range(LONG_AGO_MS, LONG_AGO_MS)  # until time starts, every pane lies ahead

    @property
    def start_ms(self) -> int:
        return max(self._covered.start * self.span.pane_ms, self.since_ms)

    @property
    def end_ms(self) -> int:
        return self._covered.stop * self.span.pane_ms

    @property
    def pane_starts_ms(self) -> list[int]:
        """Of the panes that have rows, covered or waiting."""
        return [index * self.span.pane_ms for index in self._panes]

    @property
    def waiting_bytes(self) -> int:
        return sum(pane.size_bytes for index, pane in self._panes.items() if index >= self._covered.stop)

    def add(self, times_ms: Ints, keys: Ints, values: Floats | None, sign: int = 1) -> None:
        panes = times_ms // self.span.pane_ms
        if not (in_time := times_ms >= self.start_ms).all():
            panes, keys, values = panes[in_time], keys[in_time], None if values is None else values[:, in_time]
        self.add_counts(counts_by_pane(panes, keys, values, sign))

    def add_counts(self, by_pane: Iterable[tuple[int, Counts]]) -> None:
        """None of the panes may lie before the window."""
        covered = []
        for index, counts in by_pane:
            self._panes.setdefault(index, Pane(self._measures)).add(counts)
            if index in self._covered:
                covered.append(counts)
        self._change_total(Counts.total(covered, self._measures))

    def advance(self, now_ms: int) -> None:
        """Cover the pane that holds this time, and those before it. A window never moves back."""
        stop, before = now_ms // self.span.pane_ms + 1, self._covered
        if stop <= before.stop:
            return
        self._covered = range(stop - self.span.length_ms // self.span.pane_ms, stop)
        if self._covered.start >= before.stop:
            self._panes = {index: pane for index, pane in self._panes.items() if index >= self._covered.start}
            self._recount()
            return
        leaving = range(before.start, self._covered.start)
        change = self._sum(range(before.stop, stop)) + -self._sum(leaving)
        for index in leaving:
            self._panes.pop(index, None)
        self._change_total(change)

    def stored(self) -> dict[str, bytes]:
        return stored_panes(self._panes, self._stored_name)

    def restore(self, parts: dict[str, bytes]) -> None:
        self._panes = restored_panes(parts, self._stored_name, self._measures)

    @property
    def _stored_name(self) -> str:
        return f"window/{self.span.length_ms}"

    def _sum(self, indexes: range) -> Counts:
        panes = (self._panes[index].counts() for index in indexes if index in self._panes)
        return Counts.running_total(panes, self._measures)

    def _recount(self) -> None:
        self.total = self._sum(self._covered).occupied()

    def _change_total(self, change: Counts) -> None:
        if not len(change):
            return
        total = self.total + change
        if self._measures > 1:
            counts, _, squares = total.values[:, np.searchsorted(total.keys, change.keys)]
            if ((counts > 0) & (squares < -change.values[2] * _SAFE_SHRINKING)).any():
                self._recount()
                return
        self.total = total.occupied()
