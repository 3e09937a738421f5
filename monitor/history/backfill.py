"""Which windows' realized values are out of date. It follows the ledgers' changes, and never reads the history."""

from collections.abc import Iterator, Mapping

from core.durations import LONG_AGO_MS
from core.engine import Engine
from core.labels.realized import Realized
from core.metrics import Metric
from core.window import Span
from monitor.history.cadence import ends_holding, step_ms


class Backfill:
    def __init__(self, engine: Engine, metrics: Mapping[str, Metric]) -> None:
        self._engine, self._metrics = engine, metrics
        # A sweep takes what has changed in time order, in which sums are cheap. Later changes wait for the next.
        self._sweeping: dict[str, list[int]] = {}  # by version: the starts of periods
        self._sweep: Iterator[tuple[str, str, int]] = iter(())
        self.entered_from_ms = LONG_AGO_MS  # rows from before labels were expected are in no ledger

    def realized(self, name: str, span: Span, end_ms: int) -> Realized | None:
        if not self._is_in_ledger(name, span, end_ms):
            return None
        return self._engine.version(name).realized_between(end_ms - span.length_ms, end_ms, self._metrics)

    def note_rows(self) -> None:
        if not self._engine.expects_labels:
            self.entered_from_ms = self._engine.series.newest_ms + 1

    def begin_sweep(self) -> None:
        """Unless one is under way."""
        if not self._sweeping:
            self._sweeping = self.pending()
            self._sweep = self._stale_windows(self._sweeping)
            for version in self._engine.versions.values():
                version.ledger.changed.clear()

    def next_stale(self) -> tuple[str, str, int] | None:
        """A version, a window and an end."""
        if (found := next(self._sweep, None)) is None:
            self._sweeping = {}
        return found

    def pending(self) -> dict[str, list[int]]:
        engine = self._engine
        changed = {
            name: engine.version(name).ledger.changed.union(self._sweeping.get(name, ()))
            for name in (engine.series.versions() if engine.expects_labels else ())
        }
        return {name: sorted(starts_ms) for name, starts_ms in changed.items() if starts_ms}

    def restore(self, pending: Mapping[str, list[int]]) -> None:
        for name in pending.keys() & self._engine.series.versions():
            self._engine.version(name).ledger.changed.update(pending[name])

    def _stale_windows(self, changed: Mapping[str, list[int]]) -> Iterator[tuple[str, str, int]]:
        engine = self._engine
        for name, starts_ms in changed.items():
            for span in (window.span for window in engine.windows.values()):
                for end_ms in ends_holding(starts_ms, span.length_ms, step_ms(span, engine.period_ms)):
                    if end_ms <= (engine.now_ms or LONG_AGO_MS) and self._is_in_ledger(name, span, end_ms):
                        yield name, span.name, end_ms

    def _is_in_ledger(self, name: str, span: Span, end_ms: int) -> bool:
        engine = self._engine
        if not engine.expects_labels or span.length_ms % engine.period_ms or name not in engine.series.versions():
            return False
        return end_ms - span.length_ms >= max(self.entered_from_ms, engine.version(name).ledger.retired_until_ms)
