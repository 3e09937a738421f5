"""One configured model: its engine, its learning and its evaluation. `run`, `demo` and `replay` share it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from consumers.records import Reason
from consumers.schema import BINARY, Schema
from core.assessment import Assessor
from core.cells import Layout
from core.checks.choice import chosen_checks
from core.checks.evidence import Examiner
from core.checks.reading import Firing
from core.checks.watch import Watch
from core.durations import duration_ms
from core.engine import Engine
from core.errors import InputError
from core.evaluation import Evaluation, Status, Withheld
from core.gaps import Gaps
from core.intervals import QUICK
from core.placed import Placed
from core.plan import Plan
from core.questions import check_metrics, questions_for
from core.rows import Rows
from core.series import Series
from core.times import iso_time
from core.window import Span
from monitor.calibration.learner import Learner
from monitor.calibration.supply import Supply
from monitor.config import Model
from monitor.custom.metrics import CustomMetrics


class MonitoredModel:
    def __init__(
        self,
        name: str,
        model: Model,
        schema: Schema,
        spans: Sequence[Span],
        supply: Supply,
        is_joined: bool,
        period_ms: int | None = None,
        is_live: bool = False,
    ) -> None:
        if model.labels.positives_only and schema.classes != BINARY:
            raise InputError("`positives_only` is for a binary model")
        if model.threshold != Model().threshold and schema.classes != BINARY:
            raise InputError("`threshold` is for a binary model; a multiclass one predicts its likeliest class")
        self.name, self.schema, self.supply = name, schema, supply
        layout = Layout(len(schema.classes), model.threshold, weighted=bool(schema.fields.weight))
        caps, policy = (model.max_versions, model.max_segments), model.labels.policy(is_joined)
        logs_decisions = bool(schema.fields.prediction)
        self.engine = Engine(
            Plan(layout, tuple(spans), model.segments, *caps, policy, period_ms, model.features, logs_decisions)
        )
        self.engine.reference_of = supply.reference
        self.custom = CustomMetrics(name, model, is_live)
        questions = questions_for(schema.classes, model.value_matrix, model.best_threshold_for, self.custom.metrics)
        every_metric = {**questions.metrics, **self.custom.metrics}
        check_metrics("segment_metrics", model.segment_metrics, every_metric)
        metrics = {each: questions.metrics[each] for each in model.segment_metrics if each in questions.metrics}
        of_segments = replace(questions, metrics=metrics, best_threshold_for=(), effort=QUICK)
        self.assessor = Assessor(name, self.engine, questions, of_segments, supply.advice)
        every_ms = duration_ms(model.refit_every) if model.refit_every else None
        self.learner = Learner(
            name, self.engine, supply, schema.classes, model.assume_calibrated, model.refit, every_ms
        )
        checks = chosen_checks(model.checks, model.default_checks, every_metric, model.windows)
        examiner = Examiner(every_metric, layout, logs_decisions)
        self.watch = Watch(name, *checks, model.windows, examiner)
        self.lost: Callable[[], Gaps] = Gaps
        self.faults: dict[Reason, str] = {}  # an example of each kind of rejected record

    def add(self, rows: Rows) -> Placed | None:
        self.supply.notice(rows)
        if rows.features:
            self.supply.wait_for(rows.versions.present() if rows.versions else [""])
        return self.engine.add(rows)

    def series(self) -> list[Series]:
        """Idle versions count while they have labels to show. A model with no rows yet has one series, to say so."""
        engine = self.engine
        idle = (Series(name) for name in engine.series.dormant if engine.version(name).ledger.label_counts()[0])
        return sorted([*engine.series.ids, *idle]) or [Series("")]

    def versions(self) -> list[str]:
        return [series.version for series in self.engine.series.ids if not series.segment]

    def rejection(self, window: str) -> Withheld | None:
        """The rows that got through are unlikely to be a fair sample when most did not."""
        rejects = self.engine.rejects(window)
        if not rejects or rejects.total() <= (accepted := self.engine.rows(window)):
            return None
        return self.mostly_rejected(rejects.total(), accepted, Reason(rejects.most_common(1)[0][0]))

    def mostly_rejected(self, rejected: int, accepted: int, reason: Reason) -> Withheld:
        example = f" ({self.faults[reason]})" if reason in self.faults else ""
        said = f"{rejected} of {rejected + accepted} records were rejected, most as {reason.name.lower()}{example}"
        return Withheld(Status.MOSTLY_REJECTED, said)

    def evaluate(self, series: Series, window: str, withheld: Withheld | None) -> Evaluation:
        stored = self.learner.in_use(series.version)
        evaluation = self.assessor.evaluate(series, window, withheld)
        return replace(evaluation, calibrator=stored.number if stored else None, gap=self.gap(series, window))

    def gap(self, series: Series, window: str) -> str | None:
        if (since_ms := self.engine.counted_from_ms(series, window)) is not None:
            return f"rows from before {iso_time(since_ms)} are missing, as the settings changed then"
        lost = self.lost().within(self.engine.windows[window].start_ms, self.engine.windows[window].end_ms)
        return lost and "Kafka deleted some of its records before they were read"

    def judge(self, evaluations: Iterable[Evaluation], now_ms: int, may_fire: bool = True) -> list[Firing]:
        return self.watch.step(self.versions() or [""], evaluations, now_ms, self.engine.expects_labels, may_fire)
