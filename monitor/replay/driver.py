"""Files of predictions and labels through the engine, with their own times as the clock."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import gcd
from pathlib import Path

import numpy as np

from consumers.files.reading import has_fields, read_labels, read_rows, without
from consumers.files.rows import FileRows
from core.causes.asking import explained
from core.checks.reading import Firing
from core.durations import duration_ms
from core.errors import InputError
from core.evaluation import Evaluation, Withheld
from core.labels.backtest import Backtest
from core.labels.diagnosis import Diagnosis, diagnose
from core.labels.join import Labels
from core.labels.ledger import LabelTime
from core.rows import Rows
from core.times import iso_time
from core.window import Span
from monitor.calibration.learner import at_once
from monitor.calibration.references import label_schema, schema_of
from monitor.calibration.store import CalibratorStore
from monitor.calibration.supply import ReplaySupply
from monitor.config import Model
from monitor.model import MonitoredModel
from monitor.replay.recording import Playback, Recording

log = logging.getLogger(__name__)

MOST_STEPS = 200_000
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
        ignores_own_labels: bool = False,
    ) -> None:
        self._lengths_ms = {window: duration_ms(window) for window in model.windows}
        self._every_ms = duration_ms(every) if every else min(self._lengths_ms.values())
        spans = [Span(window, length, gcd(length, self._every_ms)) for window, length in self._lengths_ms.items()]
        schema, period_ms = schema_of(model, path), gcd(*(span.pane_ms for span in spans))
        self._path, self._labels_path, self._label_schema = path, labels_path, label_schema(model, schema)
        label_names = model.labels.label or "label", "label"
        if labels_path and model.labels.positives_only and not has_fields(labels_path, self._label_schema, label_names):
            self._label_schema = without(self._label_schema, "label")  # a bare list of the positives
        self._supply = ReplaySupply(name, model, schema, store_flags or [], store)
        self.model = MonitoredModel(name, model, schema, spans, self._supply, labels_path is not None, period_ms)
        self.model.assessor.questions = replace(self.model.assessor.questions, with_curves=with_curves)
        self.model.watch.step_ms = self._every_ms
        self._ignores_own_labels = ignores_own_labels
        self.backtest = Backtest()
        self.latest: dict[tuple[str, str], Evaluation] = {}  # by version and window, with what each was made from
        self.firings: list[Firing] = []
        self.label_counts: Counter[str] = Counter()
        self._label_fault = ""
        self._recording = Recording(len(schema.segments), len(schema.features))
        self._withheld: Withheld | None = None

    def read(self, on_progress: Progress = lambda records: None) -> None:
        self._read_predictions(on_progress)
        self.ends_ms = self._ends()
        if self._labels_path:
            self._read_labels(self._labels_path, on_progress)
            self.label_counts.update(self._recording.join(self.model.engine.policy.horizon_ms))

    def evaluations(self, on_progress: Progress = lambda steps: None) -> Iterator[Evaluation]:
        """In time order. Each is given once no more labels can come for it, with the realized values by then."""
        engine, waiting = self.model.engine, deque[tuple[int, list[Evaluation]]]()
        playback = Playback(self._recording)
        for end_ms, settled_ms in zip(self.ends_ms, self._settling_times(), strict=True):
            playback.add_rows(end_ms, self.model.add)
            playback.relabel(end_ms, engine.relabel)
            if waiting and waiting[0][0] <= end_ms:
                engine.review(LabelTime(end_ms - 1))  # before time moves, which retires periods past the horizon
            while waiting and waiting[0][0] <= end_ms:
                yield from map(self._with_realized, waiting.popleft()[1])
            engine.advance(end_ms - 1)
            waiting.append((settled_ms, self._evaluate(end_ms)))
            on_progress(1)
        last_ms = max(self.ends_ms[-1] - 1, self._recording.last_label_ms)
        playback.relabel(last_ms + 1, engine.relabel)
        engine.review(LabelTime(last_ms))
        yield from (self._with_realized(evaluation) for _, step in waiting for evaluation in step)

    def diagnosis(self) -> Diagnosis | None:
        return diagnose(self.model.engine, self.label_counts, self.label_counts["rejected"], self._label_fault)

    def _read_predictions(self, on_progress: Progress) -> None:
        schema = self.model.schema if self._labels_path else without(self.model.schema, "id")
        if self._labels_path or self._ignores_own_labels:  # beside a labels file, they would be known before they came
            schema = without(schema, "label")
        found, absent = read_rows(self._path, schema, ("timestamp", "weight", "id")), set(schema.features)
        for rows in found.batches(on_progress, self.model.engine.add_rejects):
            self._recording.add_rows(rows)
            absent -= {name for name, each in zip(schema.features, rows.features, strict=True) if each.has_any()}
        _report_faults(found)
        for name in sorted(absent):
            log.warning("%s: no row has the feature %r", self._path, name)
        self.model.faults, rejected = found.examples, found.rejected
        if rejected.total() > found.accepted:
            self._withheld = self.model.mostly_rejected(rejected.total(), found.accepted, rejected.most_common(1)[0][0])
        self.label_counts["rejected"], self._label_fault = found.bad_labels

    def _read_labels(self, path: Path, on_progress: Progress) -> None:
        found = read_labels(path, self._label_schema)
        for labels in found.batches(on_progress):
            self._recording.add_labels(labels)
        _report_faults(found)
        if found.rejected:
            self._label_fault = found.examples[found.rejected.most_common(1)[0][0]]
        self.label_counts["rejected"] += found.rejected.total()

    def _evaluate(self, end_ms: int) -> list[Evaluation]:
        model = self.model
        while model.learner.step(model.versions(), end_ms, at_once):
            pass  # a refit is followed by a study of the new calibrator
        withheld = {window: self._withheld or model.rejection(window) for window in model.engine.windows}
        series = sorted(model.engine.series.ids) or model.series()
        made = [model.evaluate(each, window, why) for each in series for window, why in withheld.items()]
        made = list(map(model.custom.completed, made))
        self.firings += (firings := model.judge(made, end_ms))
        made = [self._explained(each, firings) for each in made]
        self.latest |= {(each.series.version, each.window): each for each in made if each.basis}
        return [each.lightened() for each in made]

    def _explained(self, evaluation: Evaluation, firings: list[Firing]) -> Evaluation:
        """Where a check fired on it, and otherwise only in windows that do not overlap."""
        if evaluation.scene is None or not evaluation.predictions:
            return evaluation
        fired = [each.reading for each in firings if each.has_fired and each.reading.evaluation is evaluation]
        if not fired and evaluation.end_ms % self._lengths_ms[evaluation.window] >= self._every_ms:
            return evaluation
        own = (each for each in self.model.watch.readings if each.version == evaluation.series.version)
        return explained(evaluation, fired or own)

    def _settling_times(self) -> list[int]:
        """For each step, when its rows and all earlier ones have their last labels, or can wait no longer."""
        policy, ends_ms = self.model.engine.policy, np.array(self.ends_ms)
        settled_ms = ends_ms + (policy.maturity_ms or 0)
        for changes in self._recording.changes.batches():
            np.maximum.at(settled_ms, (changes["row_times_ms"] - ends_ms[0]) // self._every_ms + 1, changes["key"] + 1)
        most_wait_ms = min(policy.horizon_ms, _MOST_WAITING_STEPS * self._every_ms)
        return np.minimum(np.maximum.accumulate(settled_ms), ends_ms + most_wait_ms).tolist()

    def _with_realized(self, evaluation: Evaluation) -> Evaluation:
        engine, metrics, series = self.model.engine, self.model.assessor.questions.metrics, evaluation.series
        if not engine.expects_labels or series.segment:
            return evaluation
        start_ms = evaluation.end_ms - self._lengths_ms[evaluation.window]
        realized = engine.version(series.version).realized_between(start_ms, evaluation.end_ms, metrics)
        evaluation = replace(evaluation, realized=self.model.custom.realized(realized))
        self.backtest.add(evaluation, self._supply.reference_metrics(series.version, engine.layout))
        return evaluation

    def _ends(self) -> range:
        first_ms, last_ms, every_ms = self._recording.first_ms, self._recording.last_ms, self._every_ms
        ends = range((first_ms // every_ms + 1) * every_ms, last_ms + every_ms + 1, every_ms)
        if len(ends) > MOST_STEPS:
            raise InputError(
                f"{self._path} runs from {iso_time(first_ms)} to {iso_time(last_ms)}, which is {len(ends):,} steps; "
                f"the limit is {MOST_STEPS:,}, so give a longer --every, or mend any stray time"
            )
        return ends


def _report_faults(found: FileRows[Rows] | FileRows[Labels]) -> None:
    path, rejected = found.path, found.rejected
    if doubt := found.doubt_of_positive():
        raise InputError(doubt)
    if not found.accepted:
        reason = rejected.most_common(1)[0][0]
        said = f"all {rejected.total()} records were rejected, most as {reason.name.lower()} ({found.examples[reason]})"
        raise InputError(f"{path}: {said}")
    for reason, count in sorted(rejected.items()):
        log.warning("%s: rejected %d as %s, such as %s", path, count, reason.name.lower(), found.examples[reason])
    if doubt := found.doubt_of_negatives():
        log.warning("%s; they all count as negative", doubt)
