"""One model's part of the history. It moves the engine from one window end to the next, and records what it finds.

All of it runs in the reading thread, within an allowance of time. Where that falls short, ends are left out evenly.
"""

import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import ceil

from consumers.wall_clock import now_ms
from core.checks.reading import Firing
from core.durations import HOUR_MS, LONG_AGO_MS
from core.evaluation import Evaluation, Status, Withheld
from core.labels.ledger import LabelTime
from core.series import Series
from core.window import Span
from monitor.custom.late import LateCustom
from monitor.history.allowance import Allowance
from monitor.history.backfill import Backfill
from monitor.history.cadence import ends_holding, segment_step_ms, step_ms
from monitor.history.changes import Change, NewEvaluation, NewFiring, NewRealized, Source
from monitor.history.writer import HistoryWriter
from monitor.model import MonitoredModel

_RECENT_MS = HOUR_MS
_OWED_AFTER_S = 240.0  # however many models there are, each that keeps up gets an end this often
_STUDY_PATIENCE_S = 2.0
_MOST_WAITING_ENDS = 12  # for their segments; each keeps its windows' counts alive

_Stop = tuple[int, list[Span]]  # an end, and the windows to record at it


class Recorder:
    def __init__(
        self,
        model: MonitoredModel,
        source: Source,
        writer: HistoryWriter,
        allowance: Allowance,
        label_time: Callable[[int], LabelTime],
    ) -> None:
        self._model, self._engine, self._source = model, model.engine, source
        self._writer, self._allowance, self._label_time = writer, allowance, label_time
        self.custom = LateCustom(model.custom, source, writer.add)
        self._backfill = Backfill(model.engine, model.assessor.questions.metrics)
        self._whole_from_ms = LONG_AGO_MS  # windows that begin earlier lack rows that were never read
        self._segments = deque[tuple[int, Iterator[Evaluation]]]()  # with their end
        self._awaited: set[str] = set()  # versions whose first study has been waited for in vain
        self._stop_cost_s, self._stopped_s = 0.0, float("-inf")
        self._is_resumed = False
        self.may_have_chores = False
        self.skipped = 0  # window ends that were left out

    def note_first_offsets(self, offsets: Iterable[int]) -> None:
        """Unless its topic is read from the very start, a new model has only the longest window's worth of rows."""
        if not self._engine.predictions and any(offsets):
            self._whole_from_ms = now_ms() - self._engine.longest_ms

    def advance(self, time_ms: int, is_catching_up: bool, learn: Callable[[], None]) -> None:
        """In place of the engine's own `advance`. `learn` starts the studies that are due, and adopts those done."""
        self._backfill.note_rows()
        if due := self._due(time_ms):
            self._await_studies(learn)
            recent_ms = self._urgent_after_ms(is_catching_up)
            is_owed = not is_catching_up and self._allowance.clock() - self._stopped_s > _OWED_AFTER_S
            self._record([stop for stop in due if stop[0] <= recent_ms], is_urgent=False)
            self._record([stop for stop in due if stop[0] > recent_ms], is_urgent=True, is_owed=is_owed)
        self._engine.advance(time_ms, self._label_time(time_ms))
        self.custom.start()
        self.may_have_chores = True

    def add_firings(self, firings: Iterable[Firing]) -> None:
        self._writer.add(
            [NewFiring(self._source, each._replace(reading=replace(each.reading, evaluation=None))) for each in firings]
        )

    def chores(self) -> Iterator[list[Change]]:
        """What can wait for spare time, a little at each step: segments, and then realized values."""
        while self._segments:
            if made := next(self._segments[0][1], None):
                yield self._new(made)
            else:
                self._segments.popleft()
        self._backfill.begin_sweep()
        while stale := self._backfill.next_stale():
            version, window, end_ms = stale
            realized = self._backfill.realized(version, self._engine.windows[window].span, end_ms)
            self.custom.add_realized(*stale, realized)
            yield [NewRealized(self._source, *stale, realized and realized.lightened())]
        self.may_have_chores = False

    def stored(self) -> dict[str, bytes]:
        """Call it after the engine's review, and flush the writer before these are committed."""
        backfill = self._backfill
        return {"history": json.dumps([self._whole_from_ms, backfill.entered_from_ms, backfill.pending()]).encode()}

    def restore(self, parts: dict[str, bytes]) -> None:
        """Call it after the engine's own."""
        if "history" in parts:
            self._whole_from_ms, self._backfill.entered_from_ms, pending = json.loads(parts["history"])
            self._backfill.restore(pending)
            self._is_resumed = True

    def _due(self, time_ms: int) -> list[_Stop]:
        """The ends up to this time at which some window has rows, and all of its rows."""
        engine, due = self._engine, defaultdict[int, list[Span]](list)
        after_ms = LONG_AGO_MS if engine.now_ms is None else engine.now_ms
        steps_ms = {window: step_ms(window.span, engine.period_ms) for window in engine.windows.values()}
        if all(time_ms // each <= after_ms // each for each in steps_ms.values()):
            return []
        engine.review(self._label_time(after_ms))  # which puts the newest rows in their panes
        if engine.now_ms is None:  # events may be dated well before their records
            finest = min(steps_ms, key=lambda window: window.span.pane_ms)
            self._whole_from_ms = min([self._whole_from_ms, *finest.pane_starts_ms])
        for window, every_ms in steps_ms.items():
            first_ms = max(after_ms + 1, max(self._whole_from_ms, window.since_ms) + window.span.length_ms)
            for end_ms in ends_holding(window.pane_starts_ms, window.span.length_ms, every_ms):
                if first_ms <= end_ms <= time_ms:
                    due[end_ms].append(window.span)
        return sorted(due.items())

    def _urgent_after_ms(self, is_catching_up: bool) -> int:
        """A first start has no history in which to leave a hole, so all of its backlog gives way to reading."""
        if not is_catching_up:
            return LONG_AGO_MS
        return now_ms() - _RECENT_MS if self._is_resumed else -LONG_AGO_MS

    def _await_studies(self, learn: Callable[[], None]) -> None:
        """A version that is new, or just restored, cannot be evaluated before its first study."""
        deadline_s = time.monotonic() + min(_STUDY_PATIENCE_S, self._allowance.for_windows_s(is_urgent=True))
        while (unstudied := self._unstudied()) - self._awaited and time.monotonic() < deadline_s:
            with self._allowance.spending():
                learn()
                time.sleep(0.005)
        self._awaited = unstudied

    def _unstudied(self) -> set[str]:
        return {name for name in self._model.versions() if self._engine.version(name).lesson is None}

    def _record(self, due: list[_Stop], is_urgent: bool, is_owed: bool = False) -> None:
        """As many as there is time for, evenly spaced up to the last."""
        place = 0
        while left := len(due) - place:
            spare_s = self._allowance.for_windows_s(is_urgent)
            if spare_s <= 0 and not is_owed:
                break
            stride = min(left, max(1, ceil(left * self._stop_cost_s / spare_s))) if spare_s > 0 else left
            self.skipped, place = self.skipped + stride - 1, place + stride
            self._timed_stop(due[place - 1])
        self.skipped += left

    def _timed_stop(self, stop: _Stop) -> None:
        had_s = self._allowance.for_windows_s(is_urgent=True)
        with self._allowance.spending():
            self._stop_at(*stop)
        cost_s, self._stopped_s = had_s - self._allowance.for_windows_s(is_urgent=True), self._allowance.clock()
        self._stop_cost_s = (3 * (self._stop_cost_s or cost_s) + cost_s) / 4

    def _stop_at(self, end_ms: int, spans: list[Span]) -> None:
        model, engine = self._model, self._engine
        engine.advance(end_ms - 1, self._label_time(end_ms - 1))
        for span in spans:
            withheld = model.rejection(span.name)
            for version in sorted(set(model.versions()) - self._unstudied()):
                if len(engine.counts(Series(version), span.name)) or withheld:
                    whole = model.evaluate(Series(version), span.name, withheld)
                    self._writer.add(self._new(replace(whole, realized=self._backfill.realized(version, span, end_ms))))
                    self._queue_segments(whole, span, withheld)

    def _queue_segments(self, whole: Evaluation, span: Span, withheld: Withheld | None) -> None:
        other_ends = {end_ms for end_ms, _ in self._segments} - {whole.end_ms}
        if whole.end_ms % span.length_ms or len(other_ends) >= _MOST_WAITING_ENDS:
            return
        every = [series for series in self._engine.series.ids if series.segment]
        own = sorted(series for series in every if series.version == whole.series.version)
        if own and not whole.end_ms % segment_step_ms(span, len(every)):
            later, calibrator = self._model.assessor.segments_later(whole, own, withheld), whole.calibrator
            self._segments.append((whole.end_ms, (replace(each, calibrator=calibrator) for each in later)))

    def _new(self, made: Evaluation) -> list[Change]:
        self.custom.add(made)
        is_empty = made.status == Status.NO_DATA or (made.series.segment and not made.predictions)
        return [] if is_empty else [NewEvaluation(self._source, made.lightened())]
