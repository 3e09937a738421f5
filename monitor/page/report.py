"""The status page of a replay, as one file. It holds the answers that the live page would ask the monitor for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from core.checks.reading import Firing, Reading
from core.evaluation import Evaluation
from core.labels.backtest import Backtest
from core.labels.diagnosis import Diagnosis
from core.labels.realized import Realized
from core.times import iso_time
from monitor.page.assets import report_page
from monitor.page.detail import detail
from monitor.page.overview import overview
from monitor.page.timeline import STRETCHES, Timeline, incidents
from monitor.running.snapshot import Snapshot

_STRETCHES_IN_ALL = 3 * STRETCHES  # shared among versions and windows
_LEAST_STRETCHES = 4


@dataclass
class _Trail:
    """Of one version in one window."""

    last: Evaluation
    timeline: Timeline
    segments: list[Evaluation] = field(default_factory=list)  # of the last window that had an estimate
    realized: Realized | None = None

    def add(self, evaluation: Evaluation) -> None:
        self.last = evaluation
        self.timeline.add(evaluation.to_json())
        if not evaluation.withheld:
            self.segments = []
        if evaluation.realized and evaluation.realized.metrics:
            self.realized = evaluation.realized


class Report:
    def __init__(self) -> None:
        self._trails: dict[tuple[str, str], _Trail] = {}

    def add(self, evaluation: Evaluation) -> None:
        """In time order, each version before its segments."""
        key = evaluation.series.version, evaluation.window
        if not evaluation.series.segment:
            self._trails.setdefault(key, _Trail(evaluation, Timeline(evaluation.window))).add(evaluation)
        elif not self._trails[key].last.withheld:
            self._trails[key].segments.append(evaluation)

    def html(
        self,
        latest: Mapping[tuple[str, str], Evaluation],
        readings: Sequence[Reading],
        firings: Sequence[Firing],
        diagnosis: Diagnosis | None,
        backtest: Backtest,
    ) -> str:
        """`latest` has the last evaluation that was estimated, with its basis, by version and window."""
        last = tuple(trail.last for trail in self._trails.values())
        diagnoses = {last[0].model: diagnosis} if diagnosis else {}
        return report_page(
            {
                "end": iso_time(max(each.end_ms for each in last)),
                "overview": overview(Snapshot(last, diagnoses=diagnoses, readings=tuple(readings), is_ready=True)),
                "views": [self._view(key, latest, readings, firings) for key in self._trails],
                "backtest": {"results": [each._asdict() for each in backtest.results()], "sampled": backtest.sampled},
            }
        )

    def _view(
        self,
        key: tuple[str, str],
        latest: Mapping[tuple[str, str], Evaluation],
        readings: Iterable[Reading],
        firings: Iterable[Firing],
    ) -> dict[str, Any]:
        (version, window), trail = key, self._trails[key]
        own = [each for each in readings if each.version == version]
        changes = (each.to_json() for each in firings if each.reading.version == version)
        evaluation = latest.get(key, trail.last)
        evaluation = replace(evaluation, findings=replace(evaluation.findings, curves={}))  # the page has its own
        share = len(trail.timeline) / sum(len(each.timeline) for each in self._trails.values())
        stretches = min(max(round(share * _STRETCHES_IN_ALL), _LEAST_STRETCHES), STRETCHES)
        past = {"incidents": incidents(changes, (each.to_json() for each in own))}
        return {
            "version": version,
            "window": window,
            "detail": detail(evaluation, trail.segments, own, trail.realized),
            "timeline": trail.timeline.to_json(stretches=stretches) | past,
        }
