"""The latest evaluation of every series and window, refreshed within a budget of time.

So many series slow their own refreshing, and never the reading.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from core.counts import Counts
from core.evaluation import Evaluation, Status, Withheld
from core.labels.diagnosis import Diagnosis, LabelStatus
from core.series import Series
from monitor.calibration.store import describe, now_ms
from monitor.running.live import LiveModel
from monitor.storage import last_segments

log = logging.getLogger(__name__)

# Of each refresh: for whole versions, for segments that have no gauges yet, as after a restart, and for other segments.
_BUDGETS_S = 0.35, 0.9, 0.15
_BUDGETS_WHEN_BUSY_S = 0.15, 0.1, 0.005
_SEGMENTS_EVERY_S = 2.0
_STORE_SEGMENTS_EVERY_S = 30.0
_LOG_LABELS_EVERY_S = 600.0

_Key = tuple[LiveModel, Series, str]


class _Inputs(NamedTuple):
    rejection: Withheld | None
    marks: tuple[object, ...]  # of all else that an evaluation depends on; only ever compared


class _Made(NamedTuple):
    evaluation: Evaluation
    inputs: _Inputs
    at_s: float


class Board:
    def __init__(self, models: Sequence[LiveModel]) -> None:
        self._models = models
        self._made: dict[_Key, _Made] = {}
        self._recalled: dict[_Key, Evaluation] | None = None  # from before a restart, each until it is made anew
        self._stored_s = -inf
        self._digests: dict[tuple[LiveModel, str], tuple[Counts, dict[str, int]]] = {}
        self._logged_s: dict[tuple[str, LabelStatus], float] = {}
        self._incomplete_since_s: dict[str, float] = {}
        self._old: set[_Key] = set()  # made among old events, and yet to be made again
        self.diagnoses: dict[str, Diagnosis] = {}

    @property
    def evaluations(self) -> tuple[Evaluation, ...]:
        return *(made.evaluation for made in self._made.values()), *(self._recalled or {}).values()

    @property
    def showing_old(self) -> set[LiveModel]:
        return {live for live, _, _ in self._old}

    def by_model(self) -> defaultdict[LiveModel, list[Evaluation]]:
        found = defaultdict[LiveModel, list[Evaluation]](list)
        for (live, _, _), made in self._made.items():
            found[live].append(made.evaluation)
        return found

    def refresh(self, is_busy: bool) -> None:
        for live in self._models:
            live.custom.may_wait = not is_busy
        inputs = dict(pair for live in self._models for pair in self._inputs_of(live))
        self._made = {key: made for key, made in self._made.items() if key in inputs}
        made_s = {key: made.at_s for key, made in self._made.items() if made.inputs != inputs[key]}
        stale = [key for key in inputs if key not in self._made] + sorted(made_s, key=made_s.__getitem__)
        rested_s = time.monotonic() - _SEGMENTS_EVERY_S
        segments = [key for key in stale if key[1].segment]
        new, rested = (
            [key for key in segments if key not in made_s],
            [key for key in segments if made_s.get(key, inf) <= rested_s],
        )
        queues = [key for key in stale if not key[1].segment], new, rested
        self._old &= set(queues[0])
        for queue, budget_s in zip(queues, _BUDGETS_WHEN_BUSY_S if is_busy else _BUDGETS_S, strict=True):
            deadline_s = time.monotonic() + budget_s
            for key in queue:
                self._evaluate(key, inputs[key])
                self._old.discard(key)
                if time.monotonic() > deadline_s:
                    break
        self._old |= {key for key in inputs if key[0].is_in_the_past and not key[1].segment}
        self._recall(inputs.keys() - self._made.keys())
        self._diagnose()

    def _recall(self, unmade: Collection[_Key]) -> None:
        if self._recalled is None:
            stored = ((live, last_segments.unpacked(live.name, live.last_segments)) for live in self._models)
            self._recalled = {(live, each.series, each.window): each for live, found in stored for each in found}
        self._recalled = {key: each for key, each in self._recalled.items() if key in unmade}
        if not unmade and time.monotonic() - self._stored_s > _STORE_SEGMENTS_EVERY_S:
            self._stored_s = time.monotonic()
            for live, evaluations in self.by_model().items():
                live.last_segments = last_segments.packed(each for each in evaluations if each.series.segment)

    def _inputs_of(self, live: LiveModel) -> Iterator[tuple[_Key, _Inputs]]:
        """For each evaluation that can be made, values that change whenever it would."""
        engine, existing, active = live.engine, live.model.series(), set(live.model.versions())
        versions = {series.version: engine.version(series.version) for series in existing if not series.segment}
        # A version that has yet to be studied cannot be said to lack a calibrator.
        learned = {n: (v.lesson, v.ledger.revision) for n, v in versions.items() if v.lesson or n not in active}
        period = (engine.now_ms or 0) // engine.period_ms if engine.expects_labels else None
        live.custom.keep_only(existing)
        for name in engine.windows:
            rejection, digests = live.rejection(name), self._digests_of(live, name, versions)
            gaps = {
                segment: live.model.gap(Series("", segment), name) for segment in {each.segment for each in existing}
            }
            for series in (series for series in existing if series.version in learned):
                marks = period, gaps[series.segment], digests[series.version], *learned[series.version]
                yield (live, series, name), _Inputs(rejection, (*marks, live.custom.mark(series, name)))

    def _digests_of(self, live: LiveModel, window: str, versions: Collection[str]) -> dict[str, int]:
        """Of each version's counts, so that one with traffic does not queue behind those that have none."""
        total = live.engine.windows[window].total
        known_total, digests = self._digests.get((live, window), (None, {}))
        if known_total is not total or digests.keys() != set(versions):
            counts = ((name, live.engine.counts(Series(name), window)) for name in versions)
            digests = {name: hash((each.keys.tobytes(), each.values.tobytes())) for name, each in counts}
            self._digests[live, window] = total, digests
        return digests

    def _evaluate(self, key: _Key, inputs: _Inputs) -> None:
        (live, series, window), before = key, self._made.get(key)
        evaluation = live.custom.added_to(live.model.evaluate(series, window, inputs.rejection))
        if live.engine.now_ms is None:
            evaluation = replace(evaluation, end_ms=now_ms())
        self._made[key] = _Made(evaluation.lightened() if series.segment else evaluation, inputs, time.monotonic())
        is_news = evaluation.status not in (Status.NO_DATA, before and before.evaluation.status)
        if evaluation.withheld and is_news and not series.segment and window == next(iter(live.engine.windows)):
            log.warning("%s is not estimated: %s", describe(live.name, series.version), evaluation.withheld.reason)

    def _diagnose(self) -> None:
        self.diagnoses = {live.name: found for live in self._models if (found := live.diagnosis())}
        incomplete = (name for name, found in self.diagnoses.items() if found.status == LabelStatus.INCOMPLETE)
        self._incomplete_since_s = {name: self._incomplete_since_s.get(name, time.monotonic()) for name in incomplete}
        too_soon = {live.name for live in self._models if self._is_too_soon_to_tell(live)}
        for model, (status, reason) in self.diagnoses.items():
            is_quiet = (
                time.monotonic() - self._logged_s.get((model, status), -_LOG_LABELS_EVERY_S) < _LOG_LABELS_EVERY_S
            )
            if status not in (LabelStatus.OK, LabelStatus.WAITING) and not is_quiet and model not in too_soon:
                self._logged_s[model, status] = time.monotonic()
                log.warning("model %r is not using its labels: %s", model, reason)

    def _is_too_soon_to_tell(self, live: LiveModel) -> bool:
        """Labels are incomplete while reading is behind, and while the first period's are still arriving."""
        since_s, patience_s = (
            self._incomplete_since_s.get(live.name),
            min(2 * live.engine.period_ms / 1000, _LOG_LABELS_EVERY_S),
        )
        return any(feed.lagging for feed in live.feeds) or (
            since_s is not None and time.monotonic() - since_s < patience_s
        )
