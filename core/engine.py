"""One model's windows. What they hold depends on the rows and the time, never on how the rows were batched."""

import json
from collections import Counter
from dataclasses import dataclass

import numpy as np

from core.bins import Floats, Ints, bin_of
from core.cells import Cells, Layout, coarsened
from core.rows import Rows
from core.series import NO_SERIES, REJECTS, Series, SeriesTable
from core.window import Span, Window

_MOST_PENDING_KEYS = 1_000_000


@dataclass(frozen=True)
class Plan:
    layout: Layout
    spans: tuple[Span, ...]
    segments: tuple[str, ...] = ()
    max_versions: int = 100
    max_segments: int = 2000


class Engine:
    def __init__(self, plan: Plan) -> None:
        self.layout = plan.layout
        self.windows = {span.name: Window(span, plan.layout.measures) for span in plan.spans}
        self.series = SeriesTable(plan.segments, plan.max_versions, plan.max_segments)
        self.now_ms: int | None = None
        self.predictions = 0
        self.late: Counter[str] = Counter()  # rows that came after the window of this name had passed them
        self._pending: list[tuple[Ints, Ints, Floats | None]] = []  # times, keys and values, to be counted at once
        self._pending_keys = 0

    def add(self, rows: Rows) -> None:
        if not len(rows):
            return
        times_ms = rows.times_ms
        assert times_ms is not None
        self.predictions += len(rows)
        for name, window in self.windows.items():
            self.late[name] += int(np.count_nonzero(times_ms < window.start_ms))
        bins, predicted = bin_of(rows.scores), self.layout.decisions(rows)
        for position, ids in enumerate(self.series.assign(rows, times_ms)):
            kept = slice(None) if ids.min() != NO_SERIES else np.flatnonzero(ids != NO_SERIES)
            keys = self.layout.keys(ids[kept], coarsened(bins[kept]) if position else bins[kept], predicted[kept])
            values = self.layout.values(None if rows.weights is None else rows.weights[kept])
            self._queue(np.repeat(times_ms[kept], self.layout.scored_classes), keys.ravel(), values)

    def add_rejects(self, times_ms: Ints, reasons: Ints) -> None:
        """Reasons are small whole numbers, of the caller's choosing."""
        values = np.ones((self.layout.measures, len(reasons))) if self.layout.weighted else None
        self._queue(times_ms, REJECTS * self.layout.series_size + reasons.astype(np.int64), values)

    def advance(self, now_ms: int) -> None:
        """Move every window up to this time, and bring its total up to date."""
        self.now_ms = now_ms if self.now_ms is None else max(self.now_ms, now_ms)
        for window in self.windows.values():
            window.advance(self.now_ms)
        self._count_pending()
        self.series.expire(min(window.start_ms for window in self.windows.values()))

    def cells(self, series: Series, window: str) -> Cells:
        return self.layout.cells(self.windows[window].total, self.series.ids.get(series, NO_SERIES))

    def rejects(self, window: str) -> Counter[int]:
        counts = self.windows[window].total.between(REJECTS, self.layout.series_size)
        return Counter(dict(zip(counts.keys.tolist(), map(int, counts.values[0]), strict=True)))

    def rows(self, window: str) -> int:
        """Of all versions together."""
        total, size = self.windows[window].total, self.layout.series_size
        firsts = (id_ * size for series, id_ in self.series.ids.items() if not series.segment)
        counted = sum(total.between(first, first + size).values[0].sum() for first in firsts)
        return int(counted) // self.layout.scored_classes

    def stored(self) -> dict[str, bytes]:
        """Everything that `restore` needs. A part that has not changed is the same object as last time."""
        self._count_pending()
        summary = {"now_ms": self.now_ms, "predictions": self.predictions, "late": self.late, **self.series.to_json()}
        parts = {"engine": json.dumps(summary).encode()}
        for window in self.windows.values():
            parts |= window.stored()
        return parts

    def restore(self, parts: dict[str, bytes]) -> None:
        summary = json.loads(parts["engine"])
        self.predictions, self.late = summary["predictions"], Counter(summary["late"])
        self.series.restore(summary)
        for window in self.windows.values():
            window.restore(parts)
        if summary["now_ms"] is not None:
            self.advance(summary["now_ms"])

    def _queue(self, times_ms: Ints, keys: Ints, values: Floats | None) -> None:
        self._pending.append((times_ms, keys, values))
        self._pending_keys += len(keys)
        if self._pending_keys > _MOST_PENDING_KEYS:
            self._count_pending()

    def _count_pending(self) -> None:
        if not self._pending:
            return
        times, keys, values = zip(*self._pending, strict=True)
        self._pending, self._pending_keys = [], 0
        joined = np.concatenate(times), np.concatenate(keys), np.hstack(values) if self.layout.weighted else None
        for window in self.windows.values():
            window.add(*joined)
