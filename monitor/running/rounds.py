"""Models take turns to be brought up to date, within a budget of time. One with nothing to do rests.

So many series slow their own refreshing, and never the reading, and an idle monitor does next to nothing.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from math import inf

from core.checks.reading import Reading
from core.evaluation import Evaluation
from core.labels.diagnosis import Diagnosis
from monitor.calibration.learner import Submit
from monitor.running.board import Board
from monitor.running.health import Sample, of_model
from monitor.running.label_warnings import LabelWarnings
from monitor.running.live import LiveModel
from monitor.running.rest import Rest

# Of each round: for whole versions, for segments that have no gauges yet, as after a restart, and for other segments.
_BUDGETS_S = 0.35, 0.9, 0.15
_BUDGETS_WHEN_BUSY_S = 0.15, 0.1, 0.005


class _Shown:
    """What is published of one model, as of its last turn."""

    def __init__(self, live: LiveModel) -> None:
        self.live, self.board, self.turned_s = live, Board(live), -inf
        self._warnings = LabelWarnings(live.name, live.engine.period_ms)
        self._rest: Rest | None = None
        live.judge([], are_old=True)  # an incident from before a restart shows at once
        self._take_notes()

    def is_due(self) -> bool:
        if self._rest and self.live.is_resting and self._rest.is_over():
            self.live.is_resting = False
        return not self.live.is_resting

    def refresh(self, budget_s: float, is_busy: bool) -> None:
        """It rests after a turn in which nothing changed."""
        live, board, was_waiting = self.live, self.board, self.live.awaits_custom_metric
        live.custom.may_wait = not is_busy
        board.refresh(time.monotonic() + budget_s, is_in_backlog=is_busy and live.pace.is_catching_up)
        has_fired = live.judge(board.of_versions, board.shows_old)
        self._take_notes()
        has_work = was_waiting or has_fired or live.has_labels_to_count or live.partitions_to_wait()
        is_settled = board.is_current and not has_work
        self._rest, self.turned_s = Rest(live) if is_settled else None, time.monotonic()
        live.is_resting = self._rest is not None and not self._rest.is_over()

    def _take_notes(self) -> None:
        live = self.live
        self.diagnosis, self.readings = live.diagnosis(), live.model.watch.readings
        self.samples = tuple(of_model(live, self.diagnosis))
        if self.diagnosis:
            self._warnings.follow(self.diagnosis, has_lag=any(feed.lagging for feed in live.feeds))


class Rounds:
    def __init__(self, models: Sequence[LiveModel], submit: Submit) -> None:
        """Call it once the models are restored."""
        self._shown, self._submit = list(map(_Shown, models)), submit
        self._had_time_left = True
        self.awaits_first_study = False  # nothing else keeps some version from its first gauges

    @property
    def evaluations(self) -> tuple[Evaluation, ...]:
        return tuple(chain.from_iterable(each.board.evaluations for each in self._shown))

    @property
    def readings(self) -> tuple[Reading, ...]:
        return tuple(chain.from_iterable(each.readings for each in self._shown))

    @property
    def samples(self) -> Iterable[Sample]:
        return chain.from_iterable(each.samples for each in self._shown)

    @property
    def diagnoses(self) -> dict[str, Diagnosis]:
        return {each.live.name: each.diagnosis for each in self._shown if each.diagnosis}

    def go(self, is_busy: bool) -> None:
        for_versions_s, for_new_s, for_stale_s = _BUDGETS_WHEN_BUSY_S if is_busy else _BUDGETS_S
        due = sorted((each for each in self._shown if each.is_due()), key=lambda each: each.turned_s)
        if not (self._had_time_left or is_busy):  # models wait for a turn, and no record waits to be read
            for_versions_s = for_new_s
        self._had_time_left = self._give_turns(due, for_versions_s, is_busy)
        self.awaits_first_study = self._had_time_left and any(each.live.awaits_first_study for each in due)
        boards = sorted((each.board for each in due), key=lambda board: board.stalest_segment_s)
        _work((board.make_new_segment for board in boards), for_new_s)
        _work((board.make_stale_segment for board in boards), for_stale_s)

    def _give_turns(self, due: list[_Shown], budget_s: float, is_busy: bool) -> bool:
        """Whether all had one. Advancing is not charged: it counts rows, and the history has its own allowance."""
        left_s = budget_s
        for each in due:
            each.live.advance(self._submit)
            started_s = time.monotonic()
            each.refresh(budget_s, is_busy)
            if (left_s := left_s - (time.monotonic() - started_s)) < 0:
                return False
        return True


def _work(jobs: Iterable[Callable[[], bool]], budget_s: float) -> None:
    """Do each until it says that there is no more, or time is up."""
    deadline_s = time.monotonic() + budget_s
    for job in jobs:
        while job():
            if time.monotonic() > deadline_s:
                return
