"""What one custom metric says of an evaluation's rows. It goes the same way as a built-in one, but apart."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite

from core.belief import Belief
from core.bins import Floats
from core.checks.sampling import Spread, resample, spread_of
from core.curves import BestThreshold, best_threshold
from core.estimation import Estimate, estimate_metrics
from core.evaluation import Findings
from core.expectation import Expectation, expect
from core.intervals import FULL, Effort
from core.labels.realized import Realized
from core.metrics import Metric
from monitor.custom.function import MetricFailure, over_tally
from monitor.custom.settings import Takes

# A function of rows is slow, so it gets fewer draws. One of scores may cut them anywhere, so it gets finer groups.
_EFFORTS: dict[Takes, Effort] = {"counts": FULL, "decisions": Effort(159, 32), "probabilities": Effort(159, 128)}


@dataclass(frozen=True, eq=False)
class Outcome:
    """Of the estimate or of the labels, never both."""

    estimate: Estimate | None = None
    best: BestThreshold | None = None
    realized: float | None = None
    gap: float | None = None
    spread: Spread | None = None
    reason: str | None = None  # why there is no value
    has_failed: bool = False

    @classmethod
    def of_failure(cls, failure: MetricFailure) -> "Outcome":
        return cls(reason=f"its function {failure}", has_failed=True)


@dataclass(frozen=True)
class Measure:
    """Its methods raise whatever `evaluate` does."""

    name: str
    takes: Takes
    evaluate: Callable[[Floats], Floats]  # from a stack of cases
    bounds: tuple[float, float] | None = None

    @property
    def metric(self) -> Metric:
        function = partial(over_tally, takes=self.takes, evaluate=self.evaluate)
        return Metric(function, self.name, *self.bounds or (-inf, inf), of_decisions=self.takes != "probabilities")

    def estimated(self, expected: Expectation, belief: Belief, with_best: bool, with_spread: bool = False) -> Outcome:
        metric = self.metric
        estimate = estimate_metrics(expected, belief, {self.name: metric}, _EFFORTS[self.takes]).get(self.name)
        if estimate is None or not all(map(isfinite, estimate)):
            return Outcome(reason="it is undefined for these rows")
        best = best_threshold(expected, metric) if with_best else None
        return Outcome(estimate, best, spread=spread_of(metric, resample(expected)) if with_spread else None)

    def realized(self, realized: Realized, with_spread: bool = False) -> Outcome:
        if realized.sample is None or "accuracy" not in realized.metrics:  # the labels do not stand for every row
            return Outcome()
        metric, expected = self.metric, expect(realized.sample)
        if not isfinite(value := float(metric(expected.tally))):
            return Outcome()
        gap = float(metric(realized.blind)) - value if realized.blind else inf
        spread = spread_of(metric, resample(expected)) if with_spread else None
        return Outcome(realized=value, gap=gap if isfinite(gap) else None, spread=spread)


def with_estimates(findings: Findings, outcomes: Mapping[str, Outcome]) -> Findings:
    return replace(
        findings,
        estimated=findings.estimated | {name: each.estimate for name, each in outcomes.items() if each.estimate},
        best_thresholds=findings.best_thresholds | {name: each.best for name, each in outcomes.items() if each.best},
        absent={name: each.reason for name, each in outcomes.items() if each.reason},
    )


def with_realized(realized: Realized, outcomes: Mapping[str, Outcome]) -> Realized:
    values = {name: each.realized for name, each in outcomes.items() if each.realized is not None}
    gaps = {name: each.gap for name, each in outcomes.items() if each.gap is not None}
    return replace(realized, metrics=realized.metrics | values, gaps=realized.gaps | gaps)
