"""One configured model: its engine, and the evaluation of its windows. `run`, `demo` and `replay` share it."""

from collections.abc import Sequence
from dataclasses import replace

from consumers.schema import Schema
from consumers.validation import Reason
from core.belief import Belief
from core.cells import Layout
from core.engine import Engine, Plan
from core.evaluation import Evaluation, Findings, Status, Withheld, find
from core.intervals import QUICK
from core.questions import check_metrics, questions_for
from core.rows import Rows
from core.series import Series
from core.window import Span
from monitor.config import Model
from monitor.supply import Supply


class MonitoredModel:
    def __init__(self, name: str, model: Model, schema: Schema, spans: Sequence[Span], calibrators: Supply):
        self.name, self.schema, self.calibrators = name, schema, calibrators
        layout = Layout(len(schema.classes), model.threshold, weighted=schema.fields.weight is not None)
        self.engine = Engine(Plan(layout, tuple(spans), model.segments, model.max_versions, model.max_segments))
        self.questions = questions_for(schema.classes, model.value_matrix, model.best_threshold_for)
        check_metrics("segment_metrics", model.segment_metrics, self.questions.metrics)
        of_segments = {metric: self.questions.metrics[metric] for metric in model.segment_metrics}
        self._segment_questions = replace(self.questions, metrics=of_segments, best_threshold_for=(), effort=QUICK)
        self._face_value = Belief.at_face_value(layout.scored_classes) if model.assume_calibrated else None
        self.faults: dict[Reason, str] = {}  # an example of each kind of rejected record

    def add(self, rows: Rows) -> None:
        self.calibrators.notice(rows)
        self.engine.add(rows)

    def series(self) -> list[Series]:
        """A model that has had no rows yet has one series, to say so."""
        return sorted(self.engine.series.ids) or [Series("")]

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
        cells, stored = self.engine.cells(series, window), self.calibrators.get(series.version)
        belief = stored.calibrator.belief if stored else self._face_value
        findings = Findings()
        if withheld is None and not cells.rows:
            withheld = Withheld(Status.NO_DATA, "the window holds no predictions")
        elif withheld is None and belief is None:
            withheld = Withheld(Status.NO_CALIBRATOR, self.calibrators.advice(series.version))
        elif withheld is None and belief is not None:
            findings = find(cells, belief, self._segment_questions if series.segment else self.questions)
            if not findings.confusion:
                withheld = Withheld(Status.NO_DATA, "every prediction in the window has a weight of 0")
        end_ms, number = self.engine.windows[window].end_ms, stored.number if stored else None
        return Evaluation(self.name, series, window, end_ms, cells.rows, findings, withheld, number)
