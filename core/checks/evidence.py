"""What a version's evaluations say of one check's metric, and how surely."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import hypot, isfinite, sqrt
from typing import NamedTuple
from weakref import WeakKeyDictionary

from core.cells import Cells, Layout
from core.checks.reading import CheckState
from core.checks.sampling import Spread, resample, spread_of
from core.checks.settings import CONCEPT_DRIFT, NO_ESTIMATE, SCORE_DRIFT, Check
from core.durations import duration_ms
from core.evaluation import Basis, Evaluation, Status
from core.expectation import expect
from core.learning import Reference
from core.metrics import Metric, Tally

AMPLE_ROWS = 2000
WINDOW_Z = 3.0  # a window is judged anew hundreds of times a day
_REFERENCE_Z = 1.96  # and the reference is one sample


class Level(NamedTuple):
    """A value, and how far below and above it the truth may be."""

    value: float
    below: float = 0.0
    above: float = 0.0


@dataclass(frozen=True, eq=False)
class Evidence:
    level: Level
    sampling: Spread  # the part of its doubt that more rows would remove
    rows: int
    end_ms: int
    evaluation: Evaluation
    bounds: tuple[float, float] = 0.0, 1.0  # of what the metric can be


class Lacking(NamedTuple):
    state: CheckState
    reason: str


class Examiner:
    """Remembers its work for as long as the evaluation or the reference lives."""

    def __init__(self, metrics: Mapping[str, Metric], layout: Layout, logs_decisions: bool) -> None:
        self._metrics, self._layout, self._logs_decisions = metrics, layout, logs_decisions
        self._spreads: WeakKeyDictionary[object, dict[str, Spread]] = WeakKeyDictionary()
        self._baselines: WeakKeyDictionary[Reference, dict[str, Level]] = WeakKeyDictionary()
        self._last_resampled: tuple[object, Tally] | None = None

    def evidence(self, check: Check, evaluations: Sequence[Evaluation]) -> Evidence | Lacking:
        """`evaluations` are of the windows that may be judged, shortest first."""
        if check.metric.startswith("realized_"):
            return self._realized(check, evaluations)
        if check.metric == CONCEPT_DRIFT:
            if (drifted := evaluations[0].concept_drift) is None:
                return Lacking(CheckState.NO_DATA, "there are no usable labels yet")
            return _flag(drifted, evaluations[0])
        if (newest := next((each for each in evaluations if each.status != Status.NO_DATA), None)) is None:
            return Lacking(CheckState.NO_DATA, f"the {evaluations[-1].window} window holds no predictions")
        chosen = _ample({each: each.predictions for each in evaluations})
        if check.metric == NO_ESTIMATE:
            return _no_estimate(check, newest, max(evaluations, key=lambda each: each.predictions))
        if check.metric != SCORE_DRIFT and (withheld := newest.withheld or chosen.withheld):
            return Lacking(CheckState.CANNOT_ESTIMATE, withheld.reason)
        if chosen.predictions < check.min_rows:
            return _too_few(check, chosen, chosen.predictions, "predictions")
        return self._score_drift(chosen) if check.metric == SCORE_DRIFT else self._estimated(check, chosen)

    def baseline(self, check: Check, reference: Reference | None) -> Level | None:
        """The metric as realized on the reference, where that can be compared with the stream's."""
        name = metric_name(check)
        if reference is None or (self._metrics[name].of_decisions and self._logs_decisions != reference.has_decisions):
            return None
        if name not in (known := self._baselines.setdefault(reference, {})):
            expected = expect(reference.cells(self._layout))
            value = float(self._metrics[name](expected.tally))
            spread = spread_of(self._metrics[name], resample(expected))
            if spread is None or not isfinite(value):
                return None
            known[name] = Level(value, *(_REFERENCE_Z * side for side in spread))
        return known[name]

    def _estimated(self, check: Check, evaluation: Evaluation) -> Evidence | Lacking:
        name = metric_name(check)
        estimate = evaluation.findings.estimated.get(name)
        if reason := evaluation.findings.absent.get(name):
            return Lacking(CheckState.CANNOT_ESTIMATE, f"the {evaluation.window} window has no {name}: {reason}")
        spread = estimate and (evaluation.spreads.get(check.metric) or self._spread(name, evaluation.basis))
        if estimate is None or spread is None:
            return Lacking(CheckState.CANNOT_ESTIMATE, f"{name} is undefined for the {evaluation.window} window")
        own = estimate.value - estimate.lower, estimate.upper - estimate.value
        level = Level(estimate.value, *(hypot(doubt, WINDOW_Z * side) for doubt, side in zip(own, spread, strict=True)))
        return Evidence(level, spread, evaluation.predictions, evaluation.end_ms, evaluation, self._bounds(name))

    def _realized(self, check: Check, evaluations: Sequence[Evaluation]) -> Evidence | Lacking:
        rows = {each: found.sample.rows for each in evaluations if (found := each.latest_realized) and found.sample}
        if not rows:
            return Lacking(CheckState.NO_DATA, "no window has usable labels yet")
        name, chosen = metric_name(check), _ample(rows)
        realized = chosen.latest_realized
        assert realized is not None
        if rows[chosen] < check.min_rows:
            return _too_few(check, chosen, rows[chosen], "labels")
        spread = chosen.spreads.get(check.metric)
        if name not in realized.metrics or (spread := spread or self._spread(name, realized.sample)) is None:
            reason = chosen.findings.absent.get(name, "its labels do not define it")
            return Lacking(CheckState.CANNOT_ESTIMATE, f"the {chosen.window} window has no realized {name}: {reason}")
        level = Level(realized.metrics[name], *(WINDOW_Z * side for side in spread))
        return Evidence(level, spread, rows[chosen], realized.end_ms, chosen, self._bounds(name))

    def _score_drift(self, evaluation: Evaluation) -> Evidence | Lacking:
        if evaluation.score_drift is None or evaluation.reference is None:
            return Lacking(CheckState.CANNOT_ESTIMATE, "there is no reference to compare the scores with")
        doubt = ks_doubt(evaluation.predictions, evaluation.reference.rows)
        level = Level(evaluation.score_drift, doubt, doubt)
        return Evidence(level, Spread(), evaluation.predictions, evaluation.end_ms, evaluation)

    def _bounds(self, name: str) -> tuple[float, float]:
        return float(self._metrics[name].least), float(self._metrics[name].most)

    def _spread(self, name: str, source: Cells | Basis | None) -> Spread | None:
        if source is None:
            return None
        if name not in (known := self._spreads.setdefault(source, {})):
            if self._last_resampled is None or self._last_resampled[0] is not source:
                expected = expect(source) if isinstance(source, Cells) else source.expectation()
                self._last_resampled = source, resample(expected)
            if (spread := spread_of(self._metrics[name], self._last_resampled[1])) is None:
                return None
            known[name] = spread
        return known[name]


def ks_doubt(rows: int, other_rows: int) -> float:
    """The Kolmogorov-Smirnov distance that two samples of one distribution pass 1% of the time."""
    return 1.63 * sqrt(1 / rows + 1 / other_rows)


def metric_name(check: Check) -> str:
    return check.metric.partition("_")[2]


def start_ms(evidence: Evidence) -> int:
    return evidence.end_ms - duration_ms(evidence.evaluation.window)


def _ample(rows: Mapping[Evaluation, int]) -> Evaluation:
    """The shortest window with rows enough to show a small change, or else the fullest."""
    return next((each for each in rows if rows[each] >= AMPLE_ROWS), None) or max(rows, key=rows.__getitem__)


def _no_estimate(check: Check, newest: Evaluation, fullest: Evaluation) -> Evidence | Lacking:
    """A few stray rows are not traffic. Rejected records are in no window's count."""
    if newest.withheld and newest.status != Status.MOSTLY_REJECTED and fullest.predictions < check.min_rows:
        return _too_few(check, fullest, fullest.predictions, "predictions")
    return _flag(newest.withheld is not None, newest)


def _flag(is_set: bool, evaluation: Evaluation) -> Evidence:
    return Evidence(Level(float(is_set)), Spread(), evaluation.predictions, evaluation.end_ms, evaluation)


def _too_few(check: Check, evaluation: Evaluation, rows: int, what: str) -> Lacking:
    said = f"the {evaluation.window} window has {rows:,} {what}, and the check needs {check.min_rows:,}"
    return Lacking(CheckState.NO_DATA, said)
