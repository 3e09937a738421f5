"""Files of predictions and labels through the engine, with their own times as the clock."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import gcd
from pathlib import Path

import numpy as np

from consumers.files import FileRows, has_column, read_labels, read_rows, without
from consumers.validation import Reason
from core.checks.reading import Firing
from core.durations import LONG_AGO_MS, duration_ms
from core.engine import Placed, Relabelled
from core.errors import InputError
from core.evaluation import Evaluation, Withheld, iso_time
from core.labels.backtest import Backtest
from core.labels.diagnosis import Diagnosis, diagnose
from core.labels.join import Labels
from core.labels.ledger import LabelTime
from core.labels.timeline import Changes, timeline
from core.rows import Rows
from core.window import Span
from monitor.calibrator_store import CalibratorStore
from monitor.config import Model
from monitor.learner import at_once
from monitor.model import MonitoredModel
from monitor.references import label_schema, schema_of
from monitor.supply import ReplaySupply

log = logging.getLogger(__name__)

MOST_STEPS = 200_000
_ROWS_AT_ONCE = 1_000_000
_MOST_WAITING_STEPS = 10_000

Progress = Callable[[int], None]


class Replay:
    def __init__(
        self,
        name: str,
        model: Model,
        path: Path,
        labels_path: Path | None = None,
        every: str | None = None,
        store: CalibratorStore | None = None,
        store_flags: list[str] | None = None,
        with_curves: bool = False,
    ) -> None:
        self._lengths_ms = {window: duration_ms(window) for window in model.windows}
        self._every_ms = duration_ms(every) if every else min(self._lengths_ms.values())
        spans = [Span(window, length, gcd(length, self._every_ms)) for window, length in self._lengths_ms.items()]
        schema, period_ms = schema_of(model, path), gcd(*(span.pane_ms for span in spans))
        self._path, self._labels_path, self._label_schema = path, labels_path, label_schema(model, schema)
        if labels_path and model.labels.positives_only and not has_column(labels_path, model.labels.label, "label"):
            self._label_schema = without(self._label_schema, "label")  # a bare list of the positives
        self._supply = ReplaySupply(name, model, schema, store_flags or [], store)
        self.model = MonitoredModel(name, model, schema, spans, self._supply, labels_path is not None, period_ms)
        self.model.assessor.questions = replace(self.model.assessor.questions, with_curves=with_curves)
        self.backtest = Backtest()
        self.latest: dict[tuple[str, str], Evaluation] = {}  # by version and window, with what each was made from
        self.firings: list[Firing] = []
        self.label_counts: Counter[str] = Counter()
        self._label_fault, self._last_label_ms = "", LONG_AGO_MS
        self._changes = Changes(*[np.zeros(0, int)] * 4)
        self._placed: Placed | None = None
        self._withheld: Withheld | None = None

    def read(self, on_progress: Progress = lambda records: None) -> None:
        schema = self.model.schema if self._labels_path else without(self.model.schema, "id")
        needs = ("timestamp", "weight", *(["id"] if self._labels_path else []))
        found = read_rows(self._path, schema, needs, on_progress)
        self._note_rejects(found)
        self._rows = found.rows.in_time_order()
        self.label_counts["rejected"], self._label_fault = found.bad_labels
        if self._labels_path:
            self._join(self._labels_path, on_progress)
        assert self._rows.times_ms is not None
        self._times_ms = self._rows.times_ms
        self.ends_ms = self._ends()

    def evaluations(self, on_progress: Progress = lambda steps: None) -> Iterator[Evaluation]:
        """In time order. Each is given once no more labels can come for it, with the realized values by then."""
        engine, waiting = self.model.engine, deque[tuple[int, list[Evaluation]]]()
        rows_by, changes_by = (
            np.searchsorted(t, self.ends_ms).tolist() for t in (self._times_ms, self._changes.times_ms)
        )
        settled_ms = self._settling_times(rows_by)
        for step, end_ms in enumerate(self.ends_ms):
            self._add_rows(rows_by[step - 1] if step else 0, rows_by[step])
            self._apply(self._changes[changes_by[step - 1] if step else 0 : changes_by[step]])
            engine.review(LabelTime(end_ms - 1))  # before time moves, which retires periods past the horizon
            while waiting and waiting[0][0] <= end_ms:
                yield from map(self._with_realized, waiting.popleft()[1])
            engine.advance(end_ms - 1)
            waiting.append((settled_ms[step], self._evaluate(end_ms)))
            on_progress(1)
        self._apply(self._changes[changes_by[-1] :])
        engine.review(LabelTime(max(self.ends_ms[-1] - 1, self._last_label_ms)))
        yield from (self._with_realized(evaluation) for _, step in waiting for evaluation in step)

    def diagnosis(self) -> Diagnosis | None:
        return diagnose(self.model.engine, self.label_counts, self.label_counts["rejected"], self._label_fault)

    def _note_rejects(self, found: FileRows[Rows]) -> None:
        self.model.faults = found.examples
        rejected, accepted = _logged_rejects(self._path, found), len(found.rows)
        if rejected.total() > accepted:
            self._withheld = self.model.mostly_rejected(rejected.total(), accepted, rejected.most_common(1)[0][0])
        self.model.engine.add_rejects(found.rejected_times_ms, found.rejected_reasons)

    def _join(self, path: Path, on_progress: Progress) -> None:
        found = read_labels(path, self._label_schema, on_progress)
        if (rejected := _logged_rejects(path, found)).total():
            self._label_fault = found.examples[rejected.most_common(1)[0][0]]
        self._rows, self._changes, counts = timeline(self._rows, found.rows, self.model.engine.policy.horizon_ms)
        self.label_counts.update(counts, rejected=rejected.total())
        self._last_label_ms = int(found.rows.times_ms.max())

    def _add_rows(self, first: int, end: int) -> None:
        for start in range(first, end, _ROWS_AT_ONCE):
            placed = self.model.add(self._rows[start : min(start + _ROWS_AT_ONCE, end)])
            if placed is not None and len(self._changes):
                self._placed = self._placed or placed[np.zeros(len(self._rows), int)]
                for kept, column in zip(vars(self._placed).values(), vars(placed).values(), strict=True):
                    if column is not None:
                        kept[start : start + len(placed)] = column

    def _apply(self, changes: Changes) -> None:
        if self._placed is not None and len(changes):
            self.model.engine.relabel(Relabelled.of(self._placed[changes.rows], changes.old_labels, changes.new_labels))

    def _evaluate(self, end_ms: int) -> list[Evaluation]:
        model = self.model
        while model.learner.step(model.versions(), end_ms, at_once):
            pass  # a refit is followed by a study of the new calibrator
        withheld = {window: self._withheld or model.rejection(window) for window in model.engine.windows}
        series = sorted(model.engine.series.ids) or model.series()
        made = [model.evaluate(each, window, why) for each in series for window, why in withheld.items()]
        self.firings += model.judge(made, end_ms)
        self.latest |= {(each.series.version, each.window): each for each in made if each.basis}
        return [each.lightened() for each in made]

    def _settling_times(self, rows_by: list[int]) -> list[int]:
        """For each step, when its rows and all earlier ones have their last labels, or can wait no longer."""
        policy, ends_ms = self.model.engine.policy, np.array(self.ends_ms)
        settled_ms = ends_ms + (policy.maturity_ms or 0)
        np.maximum.at(settled_ms, np.searchsorted(rows_by, self._changes.rows, "right"), self._changes.times_ms + 1)
        most_wait_ms = min(policy.horizon_ms, _MOST_WAITING_STEPS * self._every_ms)
        return np.minimum(np.maximum.accumulate(settled_ms), ends_ms + most_wait_ms).tolist()

    def _with_realized(self, evaluation: Evaluation) -> Evaluation:
        engine, metrics, series = self.model.engine, self.model.assessor.questions.metrics, evaluation.series
        if not engine.expects_labels or series.segment:
            return evaluation
        start_ms = evaluation.end_ms - self._lengths_ms[evaluation.window]
        realized = engine.version(series.version).realized_between(start_ms, evaluation.end_ms, metrics)
        evaluation = replace(evaluation, realized=realized)
        self.backtest.add(evaluation, self._supply.reference_metrics(series.version, engine.layout))
        return evaluation

    def _ends(self) -> range:
        first_ms, last_ms, every_ms = int(self._times_ms[0]), int(self._times_ms[-1]), self._every_ms
        ends = range((first_ms // every_ms + 1) * every_ms, last_ms + every_ms + 1, every_ms)
        if len(ends) > MOST_STEPS:
            raise InputError(
                f"{self._path} runs from {iso_time(first_ms)} to {iso_time(last_ms)}, which is {len(ends):,} steps; "
                f"the limit is {MOST_STEPS:,}, so give a longer --every, or mend any stray time"
            )
        return ends


def _logged_rejects(path: Path, found: FileRows[Rows] | FileRows[Labels]) -> Counter[Reason]:
    rejected = Counter({Reason(code): int(n) for code, n in enumerate(np.bincount(found.rejected_reasons)) if n})
    if not len(found.rows):
        reason = rejected.most_common(1)[0][0]
        said = f"all {rejected.total()} records were rejected, most as {reason.name.lower()} ({found.examples[reason]})"
        raise InputError(f"{path}: {said}")
    for reason, count in rejected.items():
        log.warning("%s: rejected %d as %s, such as %s", path, count, reason.name.lower(), found.examples[reason])
    return rejected
