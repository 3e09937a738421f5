"""Custom metrics for the live gauges. Each shows its latest answer, as long as the window is still much the same."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from core.durations import duration_ms
from core.evaluation import Basis, Evaluation
from core.labels.realized import Realized
from core.series import Series
from monitor.custom.measuring import Outcome
from monitor.custom.metrics import Custom, CustomMetrics, with_outcomes
from monitor.custom.runner import digest

_LEAST_LAG_MS, _LAG_PER_WINDOW = 30_000, 1 / 30
_MOST_CHANGE_IN_ROWS = 0.2
_RETRY_S = 5
_NOT_YET = Outcome(reason="its function has not yet answered for these rows")


class _Question(NamedTuple):
    content: object  # only ever compared
    end_ms: int
    rows: int

    def is_like(self, other: "_Question", window: str) -> bool:
        lag_ms = max(_LEAST_LAG_MS, _LAG_PER_WINDOW * duration_ms(window))
        is_near = abs(self.end_ms - other.end_ms) <= lag_ms
        return self.content == other.content or (
            is_near and abs(self.rows - other.rows) <= _MOST_CHANGE_IN_ROWS * self.rows
        )


@dataclass(eq=False)
class _Slot:
    """The reading thread sets `asked`, and a lane sets `answer`."""

    asked: tuple[object, int] | None = None  # the question's content, and the round of retries
    answer: tuple[_Question, Outcome] | None = None

    @property
    def round(self) -> int:
        return int(time.monotonic() / _RETRY_S) if self.answer and self.answer[1].has_failed else 0


class LatestCustom:
    def __init__(self, metrics: CustomMetrics) -> None:
        self._metrics = metrics
        self.may_wait = True  # a moment for a quick function, so that its gauge is of the same rows as the others
        self._slots: dict[tuple[Series, str], dict[tuple[Custom, str], _Slot]] = {}

    def mark(self, series: Series, window: str) -> object:
        """It changes when `added_to` has something new to give, or to try again."""
        slots = self._slots.get((series, window))
        return slots and [(slot.answer and slot.answer[1], slot.round) for slot in slots.values()]

    def keep_only(self, series: Collection[Series]) -> None:
        if self._slots:
            kept = set(series)
            self._slots = {key: slots for key, slots in self._slots.items() if key[0] in kept}

    def added_to(self, made: Evaluation) -> Evaluation:
        estimated, realized, is_segment = {}, {}, bool(made.series.segment)
        if (basis := made.basis) and (customs := self._metrics.estimable(made)):
            question = _Question(_content(basis), made.end_ms, made.predictions)
            for custom in customs:
                work = partial(custom.estimated, basis, is_segment, for_checks=True)
                estimated[custom.name] = self._outcome(made, custom, "estimated", question, work)
        if (latest := made.latest_realized) is not None:
            for custom in self._metrics.each:
                work = partial(custom.realized, latest, for_checks=True)
                realized[custom.name] = self._outcome(made, custom, "realized", _question_of(latest), work)
        return with_outcomes(made, estimated, realized)

    def _outcome(
        self, made: Evaluation, custom: Custom, kind: str, question: _Question, work: Callable[[], Outcome]
    ) -> Outcome:
        slot = self._slots.setdefault((made.series, made.window), {}).setdefault((custom, kind), _Slot())
        if slot.asked != (asking := (question.content, slot.round)):
            slot.asked = asking
            lane = custom.runner.segments if made.series.segment else custom.runner.versions
            is_first = lane.idle.is_set()
            lane.add(slot, lambda: setattr(slot, "answer", (question, work())))
            if self.may_wait and is_first and not made.series.segment:
                custom.runner.wait_briefly()
        if (answer := slot.answer) is None:
            return _NOT_YET
        return answer[1] if answer[1].has_failed or question.is_like(answer[0], made.window) else _NOT_YET


def _content(basis: Basis) -> bytes:
    return digest(basis.counts.keys, basis.counts.values, basis.belief.logits, basis.belief.factors)


def _question_of(realized: Realized) -> _Question:
    return _Question((realized.metrics, realized.gaps), realized.end_ms, realized.sample.rows if realized.sample else 0)
