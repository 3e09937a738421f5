"""The latest evaluation of every series and window, refreshed within a budget of time.

So many series slow their own refreshing, and never the reading.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from core.evaluation import Evaluation, Status
from core.labels.diagnosis import Diagnosis, LabelStatus
from core.series import Series
from monitor.calibrator_store import describe, now_ms
from monitor.live import LiveModel

log = logging.getLogger(__name__)

_BUDGET_S = 0.15  # of each refresh, for whole versions and again for segments
_SEGMENTS_BUDGET_WHEN_BUSY_S = 0.005
_SEGMENTS_EVERY_S = 2.0
_LOG_LABELS_EVERY_S = 600.0

_Key = tuple[LiveModel, Series, str]


class _Made(NamedTuple):
    evaluation: Evaluation
    inputs: tuple[object, ...]
    at_s: float


class Board:
    def __init__(self, models: Sequence[LiveModel]) -> None:
        self._models = models
        self._made: dict[_Key, _Made] = {}
        self._totals: dict[tuple[LiveModel, str], tuple[int, object]] = {}
        self._logged_s: dict[tuple[str, LabelStatus], float] = {}
        self.diagnoses: dict[str, Diagnosis] = {}

    @property
    def evaluations(self) -> tuple[Evaluation, ...]:
        return tuple(made.evaluation for made in self._made.values())

    def refresh(self, is_busy: bool) -> None:
        inputs = dict(pair for live in self._models for pair in self._inputs_of(live))
        self._made = {key: made for key, made in self._made.items() if key in inputs}
        now_s, never = time.monotonic(), _Made(None, (), -_SEGMENTS_EVERY_S)  # type: ignore[arg-type]
        stale = sorted(
            (key for key in inputs if self._made.get(key, never).inputs != inputs[key]),
            key=lambda key: self._made.get(key, never).at_s,
        )
        rested = (key for key in stale if now_s - self._made.get(key, never).at_s >= _SEGMENTS_EVERY_S)
        queues = [key for key in stale if not key[1].segment], [key for key in rested if key[1].segment]
        for queue, budget_s in zip(
            queues, (_BUDGET_S, _SEGMENTS_BUDGET_WHEN_BUSY_S if is_busy else _BUDGET_S), strict=True
        ):
            deadline_s = time.monotonic() + budget_s
            for key in queue:
                self._evaluate(key, inputs[key])
                if time.monotonic() > deadline_s:
                    break
        self._diagnose()

    def _inputs_of(self, live: LiveModel) -> Iterator[tuple[_Key, tuple[object, ...]]]:
        """For each evaluation that can be made, values that change whenever it would."""
        engine, existing, active = live.engine, live.model.series(), set(live.model.versions())
        versions = {series.version: engine.version(series.version) for series in existing if not series.segment}
        # A version that has yet to be studied cannot be said to lack a calibrator.
        learned = {n: (v.lesson, v.ledger.revision) for n, v in versions.items() if v.lesson or n not in active}
        for name, window in engine.windows.items():
            revision, total = self._totals.get((live, name), (0, None))
            self._totals[live, name] = revision, _ = revision + (total is not window.total), window.total
            period = (engine.now_ms or 0) // engine.period_ms if engine.expects_labels else None
            shared = live.rejection(name), revision, period
            yield from (((live, s, name), shared + learned[s.version]) for s in existing if s.version in learned)

    def _evaluate(self, key: _Key, inputs: tuple[object, ...]) -> None:
        (live, series, window), before = key, self._made.get(key)
        evaluation = live.model.evaluate(series, window, inputs[0])  # type: ignore[arg-type]
        if live.engine.now_ms is None:
            evaluation = replace(evaluation, end_ms=now_ms())
        self._made[key] = _Made(evaluation, inputs, time.monotonic())
        is_news = evaluation.status not in (Status.NO_DATA, before and before.evaluation.status)
        if evaluation.withheld and is_news and not series.segment and window == next(iter(live.engine.windows)):
            log.warning("%s is not estimated: %s", describe(live.name, series.version), evaluation.withheld.reason)

    def _diagnose(self) -> None:
        self.diagnoses = {live.name: found for live in self._models if (found := live.diagnosis())}
        catching_up = {live.name for live in self._models if any(feed.lagging for feed in live.feeds)}
        for model, (status, reason) in self.diagnoses.items():
            is_quiet = (
                time.monotonic() - self._logged_s.get((model, status), -_LOG_LABELS_EVERY_S) < _LOG_LABELS_EVERY_S
            )
            if status not in (LabelStatus.OK, LabelStatus.WAITING) and not is_quiet and model not in catching_up:
                self._logged_s[model, status] = time.monotonic()
                log.warning("model %r is not using its labels: %s", model, reason)
