"""From the engine's counts and what has been learned, to an evaluation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from core.belief import Belief
from core.causes.corrections import Corrections
from core.causes.inquiry import Inquiry
from core.cells import Cells
from core.counts import Counts
from core.engine import Engine
from core.evaluation import Basis, Evaluation, Status, Withheld, find
from core.labels.realized import Realized
from core.questions import Questions
from core.score_checks import fault_in_scores, score_drift
from core.series import Series
from core.version import Version

_NO_DATA = Withheld(Status.NO_DATA, "the window holds no predictions")


@dataclass(frozen=True, eq=False)
class _Outlook:
    """What a version's window settles for its segments too."""

    belief: Belief | Withheld
    trusts_labels: bool = False
    corrections: Corrections = field(default_factory=dict)


class Assessor:
    def __init__(
        self, model: str, engine: Engine, questions: Questions, of_segments: Questions, advice: Callable[[str], str]
    ) -> None:
        """`advice` says what to do about a version that has no calibrator."""
        self.questions = questions
        self._model, self._engine, self._of_segments, self._advice = model, engine, of_segments, advice
        self._outlooks: dict[tuple[str, str], _Outlook] = {}
        self._inquiry = Inquiry(engine, questions.metrics)

    def evaluate(self, series: Series, window: str, withheld: Withheld | None = None) -> Evaluation:
        """A segment is judged by the belief of its version's latest evaluation."""
        engine = self._engine
        counts, end_ms = engine.counts(series, window), engine.windows[window].end_ms
        if series.segment:
            if (series.version, window) not in self._outlooks:
                self.evaluate(Series(series.version), window, withheld)
            return self._of_segment(series, window, end_ms, counts, self._outlooks[series.version, window], withheld)
        return self._inquiry.with_scene(self._of_version(series, window, end_ms, counts, withheld))

    def _of_version(
        self, series: Series, window: str, end_ms: int, counts: Counts, withheld: Withheld | None
    ) -> Evaluation:
        engine = self._engine
        cells, version = engine.layout.cells(counts), engine.version(series.version)
        trusts_labels = self._trusts_labels(window, version, cells)
        evaluation = Evaluation(self._model, series, window, end_ms, cells.rows)
        evaluation = self._with_evidence(evaluation, version, cells, trusts_labels)
        outlook, usable = self._outlook(series, window, counts, cells, trusts_labels)
        known = engine.series.versions()
        self._outlooks = {key: each for key, each in self._outlooks.items() if key[0] in known}
        self._outlooks[series.version, window] = outlook
        if isinstance(belief := withheld or outlook.belief, Withheld):
            return replace(evaluation, withheld=belief)
        cells = cells if usable is counts else engine.layout.cells(usable)
        return _estimated(
            replace(evaluation, basis=Basis(engine.layout, usable, belief)), cells, belief, self.questions
        )

    def segments_later(
        self, whole: Evaluation, segments: Sequence[Series], withheld: Withheld | None
    ) -> Iterator[Evaluation]:
        """The segments of a version that was just evaluated. Each is worked out when asked for, as of now."""
        engine, outlook = self._engine, self._outlooks[whole.series.version, whole.window]
        total, ids = engine.windows[whole.window].total, list(map(engine.series.id_of, segments))
        return (
            self._of_segment(series, whole.window, whole.end_ms, engine.layout.of_series(total, id_), outlook, withheld)
            for series, id_ in zip(segments, ids, strict=True)
        )

    def _of_segment(
        self, series: Series, window: str, end_ms: int, counts: Counts, outlook: _Outlook, withheld: Withheld | None
    ) -> Evaluation:
        layout, keeps_labels = self._engine.layout, outlook.trusts_labels or not self._engine.expects_labels
        usable = counts if keeps_labels else layout.unlabelled(counts)
        cells = layout.cells(usable)
        evaluation = Evaluation(self._model, series, window, end_ms, cells.rows)
        if isinstance(belief := withheld or (outlook.belief if cells.rows else _NO_DATA), Withheld):
            return replace(evaluation, withheld=belief)
        correction = outlook.corrections.get((series.segment, series.value))
        own = correction.applied_to(belief) if correction else belief
        evaluation = replace(evaluation, basis=Basis(layout, usable, own), is_corrected=correction is not None)
        return _estimated(evaluation, cells, own, self._of_segments)

    def _outlook(
        self, series: Series, name: str, counts: Counts, cells: Cells, trusts_labels: bool
    ) -> tuple[_Outlook, Counts]:
        """With the window's counts, which keep only the labels that are unbiased."""
        if not cells.rows:
            return _Outlook(_NO_DATA), counts
        window, version, histogram = self._engine.windows[name], self._engine.version(series.version), cells.histogram()
        open_from_ms = window.start_ms
        if not trusts_labels:
            counts, open_from_ms = version.with_usable_labels(counts, window.start_ms, window.end_ms)
        if version.lesson is None or (belief := version.belief(open_from_ms, window.end_ms, histogram)) is None:
            return _Outlook(Withheld(Status.NO_CALIBRATOR, self._advice(series.version))), counts
        is_all_in = len(self._engine.layout.labelled(counts)) == len(counts)
        if not is_all_in and (fault := fault_in_scores(histogram, version.lesson.seen)):
            return _Outlook(Withheld(Status.BROKEN_SCORES, fault)), counts
        return _Outlook(belief, trusts_labels, version.lesson.corrections), counts

    def _trusts_labels(self, name: str, version: Version, cells: Cells) -> bool:
        window, is_all_in = self._engine.windows[name], cells.labelled_rows == cells.rows
        return not version.ledger.is_echo and (is_all_in or version.trusts_labels(window.start_ms, window.end_ms))

    def _with_evidence(self, evaluation: Evaluation, version: Version, cells: Cells, trusts_labels: bool) -> Evaluation:
        if version.lesson and (fit := version.lesson.fit):
            reference = fit.reference
            seen = reference.positives + reference.negatives if reference else fit.calibrator.seen.astype(float)
            drift = score_drift(cells.histogram(), seen) if cells.rows else None
            evaluation = replace(evaluation, score_drift=drift, reference=reference)
        if not self._engine.expects_labels:
            return evaluation
        return replace(
            evaluation,
            labelled_share=cells.labelled_rows / cells.rows if cells.rows else None,
            latest_realized=self._latest_realized(evaluation.window, version, cells, trusts_labels),
            concept_drift=version.has_drifted(),
        )

    def _latest_realized(self, name: str, version: Version, cells: Cells, trusts_labels: bool) -> Realized | None:
        window, metrics = self._engine.windows[name], self.questions.metrics
        if trusts_labels and (found := version.realized(cells, window.start_ms, window.end_ms, metrics)):
            return found
        found = version.latest_realized(window.span.length_ms, self._engine.now_ms or 0, metrics)
        return found if found and found.end_ms - window.span.length_ms >= self._engine.decided_from_ms else None


def _estimated(evaluation: Evaluation, cells: Cells, belief: Belief, questions: Questions) -> Evaluation:
    if (findings := find(cells, belief, questions)).confusion:
        return replace(evaluation, findings=findings)
    return replace(
        evaluation, basis=None, withheld=Withheld(Status.NO_DATA, "every row in the window has a weight of 0")
    )
