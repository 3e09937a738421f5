"""Custom metrics for the history. An entry is stored at once, and each joins it when worked out for those very rows."""

from collections.abc import Callable, Hashable
from functools import partial

from core.evaluation import Basis, Evaluation
from core.labels.realized import Realized
from core.series import Series
from monitor.custom.lane import Lane
from monitor.custom.metrics import Custom, CustomMetrics
from monitor.history.changes import Change, NewCustom, Source

_Key = tuple[Series, str, int]  # with a window and its end


class LateCustom:
    def __init__(self, metrics: CustomMetrics, source: Source, write: Callable[[list[Change]], None]) -> None:
        """`write` is called from other threads."""
        self._metrics, self._source, self._write = metrics, source, write
        self._held: list[tuple[Lane, Hashable, Callable[[], None]]] = []

    def start(self) -> None:
        """Call it when all that was added is on its way to the history, so that nothing overtakes its entry."""
        for lane, key, job in self._held:
            lane.add(key, job)
        self._held.clear()

    def add(self, made: Evaluation) -> None:
        key = made.series, made.window, made.end_ms
        for custom in self._metrics.estimable(made):
            assert made.basis is not None
            lane = custom.runner.segments if made.series.segment else custom.runner.history
            job = partial(self._estimate, custom, key, made.basis, bool(made.series.segment))
            self._held.append((lane, (custom, key), job))
        self.add_realized(made.series.version, made.window, made.end_ms, made.realized)

    def add_realized(self, version: str, window: str, end_ms: int, realized: Realized | None) -> None:
        if realized is not None:
            key = Series(version), window, end_ms
            for custom in self._metrics.each:
                job = partial(self._realize, custom, key, realized)
                self._held.append((custom.runner.history, (custom, key, "realized"), job))

    def _estimate(self, custom: Custom, key: _Key, basis: Basis, is_segment: bool) -> None:
        outcome = custom.estimated(basis, is_segment)
        found = {
            "estimated": outcome.estimate and outcome.estimate._asdict(),
            "best_thresholds": outcome.best and outcome.best._asdict(),
            "absent": outcome.reason,
        }
        values = {f"$.{part}.{custom.name}": value for part, value in found.items() if value}
        self._write([NewCustom(self._source, *key, values)])

    def _realize(self, custom: Custom, key: _Key, realized: Realized) -> None:
        if (value := custom.realized(realized).realized) is not None:
            self._write([NewCustom(self._source, *key, {f"$.realized.{custom.name}": value}, is_realized=True)])
