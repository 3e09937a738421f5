"""One model's latest evaluation of every series and window. Each is made again only when it would differ."""

import logging
import time
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import replace
from math import inf
from typing import NamedTuple

from consumers.wall_clock import now_ms
from core.counts import Counts
from core.evaluation import Evaluation, Status, Withheld
from core.series import Series
from monitor.calibration.store import describe
from monitor.running.live import LiveModel
from monitor.storage import last_segments

log = logging.getLogger(__name__)

_EVERY_S, _EVERY_IN_A_BACKLOG_S = (0.0, 2.0), (5.0, 30.0)  # at most, for whole versions and for segments
_STORE_SEGMENTS_EVERY_S = 30.0

_Key = tuple[Series, str]  # with a window


class _Inputs(NamedTuple):
    """Values that change whenever an evaluation would. All but the first are only ever compared."""

    rejection: Withheld | None
    of_version: object
    of_custom_metrics: object
    period: int | None = None  # for realized values, which segments lack


class _Made(NamedTuple):
    evaluation: Evaluation
    inputs: _Inputs
    at_s: float


class Board:
    def __init__(self, live: LiveModel) -> None:
        """Call it once the model is restored."""
        self._live, self._engine = live, live.engine
        self._versions: dict[_Key, _Made] = {}
        self._segments: dict[_Key, _Made] = {}
        stored = last_segments.unpacked(live.name, live.last_segments)
        self._recalled = {(each.series, each.window): each for each in stored}  # until each is made anew
        self._new_segments, self._stale_segments = deque[tuple[_Key, _Inputs]](), deque[tuple[_Key, _Inputs]]()
        self._segments_every_s, self._stored_s, self._has_unstored = 0.0, -inf, False
        self._digests: dict[str, tuple[Counts, dict[str, int]]] = {}
        self._old: set[_Key] = set()  # made among old events, and yet to be made again
        self._evaluations: tuple[Evaluation, ...] | None = None
        self.is_current = False  # the last refresh found nothing to do
        self._forget_recalled()

    @property
    def evaluations(self) -> tuple[Evaluation, ...]:
        if self._evaluations is None:
            segments = (made.evaluation for made in self._segments.values())
            self._evaluations = *self.of_versions, *segments, *self._recalled.values()
        return self._evaluations

    @property
    def of_versions(self) -> list[Evaluation]:
        return [made.evaluation for made in self._versions.values()]

    @property
    def shows_old(self) -> bool:
        return bool(self._old)

    @property
    def stalest_segment_s(self) -> float:
        """When it was made, of those that are out of date."""
        return self._segments[self._stale_segments[0][0]].at_s if self._stale_segments else inf

    def refresh(self, deadline_s: float, is_in_backlog: bool) -> None:
        """Evaluate whole versions, stalest first and at least one, and find which segments are out of date."""
        every_s, self._segments_every_s = _EVERY_IN_A_BACKLOG_S if is_in_backlog else _EVERY_S
        self._live.custom.keep_only(existing := self._live.model.series())
        inputs = dict(self._inputs_of_versions([series.version for series in existing if not series.segment]))
        self._versions, new, stale = _sorted_out(self._versions, inputs)
        self._old &= {key for key, _ in stale}
        rested = [(key, each) for key, each in stale if time.monotonic() - self._versions[key].at_s >= every_s]
        for key, each in *new, *rested:
            self._make_version(key, each)
            self._old.discard(key)
            if time.monotonic() > deadline_s:
                break
        self._old |= inputs.keys() if self._live.pace.is_in_the_past else set()
        of_segments = dict(self._inputs_of_segments([series for series in existing if series.segment]))
        self._segments, self._new_segments, self._stale_segments = _sorted_out(self._segments, of_segments)
        self.is_current = not (new or stale or self._new_segments or self._stale_segments)
        self._evaluations = None
        self._forget_recalled()
        self._store_segments()

    def make_new_segment(self) -> bool:
        """One that has no evaluation yet. False if there is none."""
        if is_due := bool(self._new_segments):
            self._make_segment(*self._new_segments.popleft())
        return is_due

    def make_stale_segment(self) -> bool:
        """The stalest. False if none is due."""
        if is_due := time.monotonic() - self.stalest_segment_s >= self._segments_every_s:
            self._make_segment(*self._stale_segments.popleft())
        return is_due

    def _inputs_of_versions(self, names: list[str]) -> Iterator[tuple[_Key, _Inputs]]:
        live, engine, active = self._live, self._engine, self._live.model.versions()
        versions = {name: engine.version(name) for name in names}
        # A version that has yet to be studied cannot be said to lack a calibrator.
        learned = {n: (v.lesson, v.ledger.revision) for n, v in versions.items() if v.lesson or n not in active}
        period = (engine.now_ms or 0) // engine.period_ms if engine.expects_labels else None
        for window in engine.windows:
            rejection, digests = live.rejection(window), self._digests_of(window, names)
            gaps = [live.model.gap(Series("", field), window) for field in ("", *engine.plan.segments)]
            for name, lesson in learned.items():
                key = Series(name), window
                yield key, _Inputs(rejection, (gaps, digests[name], lesson), live.custom.mark(*key), period)

    def _inputs_of_segments(self, segments: list[Series]) -> Iterator[tuple[_Key, _Inputs]]:
        """A segment rests on its version's latest evaluation."""
        whole = {(series.version, window): made.inputs for (series, window), made in self._versions.items()}
        for window in self._engine.windows:
            for series in segments:
                if found := whole.get((series.version, window)):
                    mark = self._live.custom.mark(series, window)
                    yield (series, window), _Inputs(found.rejection, found.of_version, mark)

    def _digests_of(self, window: str, versions: Collection[str]) -> dict[str, int]:
        """Of each version's counts, so that one with traffic does not queue behind those that have none."""
        total = self._engine.windows[window].total
        known_total, digests = self._digests.get(window, (None, {}))
        if known_total is not total or digests.keys() != set(versions):
            counts = ((name, self._engine.counts(Series(name), window)) for name in versions)
            digests = {name: hash((each.keys.tobytes(), each.values.tobytes())) for name, each in counts}
            self._digests[window] = total, digests
        return digests

    def _make_version(self, key: _Key, inputs: _Inputs) -> None:
        (series, window), before, evaluation = key, self._versions.get(key), self._evaluate(key, inputs)
        self._versions[key] = _Made(evaluation, inputs, time.monotonic())
        is_news = evaluation.status not in (Status.NO_DATA, before and before.evaluation.status)
        if evaluation.withheld and is_news and window == next(iter(self._engine.windows)):
            where = describe(self._live.name, series.version)
            log.warning("%s is not estimated: %s", where, evaluation.withheld.reason)

    def _make_segment(self, key: _Key, inputs: _Inputs) -> None:
        if key[0] in self._engine.series.ids:  # it may have expired since the refresh
            self._segments[key] = _Made(self._evaluate(key, inputs).lightened(), inputs, time.monotonic())
            self._recalled.pop(key, None)
            self._evaluations, self._has_unstored = None, True

    def _evaluate(self, key: _Key, inputs: _Inputs) -> Evaluation:
        evaluation = self._live.custom.added_to(self._live.model.evaluate(*key, inputs.rejection))
        return replace(evaluation, end_ms=now_ms()) if self._engine.now_ms is None else evaluation

    def _forget_recalled(self) -> None:
        known, windows = self._engine.series.ids, self._engine.windows
        self._recalled = {key: each for key, each in self._recalled.items() if key[0] in known and key[1] in windows}

    def _store_segments(self) -> None:
        is_whole = not (self._new_segments or self._recalled)
        if self._has_unstored and is_whole and time.monotonic() - self._stored_s > _STORE_SEGMENTS_EVERY_S:
            self._stored_s, self._has_unstored = time.monotonic(), False
            self._live.last_segments = last_segments.packed(made.evaluation for made in self._segments.values())


def _sorted_out(
    made: dict[_Key, _Made], inputs: dict[_Key, _Inputs]
) -> tuple[dict[_Key, _Made], deque[tuple[_Key, _Inputs]], deque[tuple[_Key, _Inputs]]]:
    """Those that still exist; what has never been made; and what is out of date, stalest first."""
    kept = {key: each for key, each in made.items() if key in inputs}
    made_s = {key: each.at_s for key, each in kept.items() if each.inputs != inputs[key]}
    new = deque(pair for pair in inputs.items() if pair[0] not in kept)
    return kept, new, deque((key, inputs[key]) for key in sorted(made_s, key=made_s.__getitem__))
