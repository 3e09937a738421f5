"""One model's custom metrics. A failure is logged and counted here, and goes no further than a reason."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from consumers.wall_clock import Throttle
from core.bins import Floats
from core.evaluation import Basis, Evaluation
from core.labels.realized import Realized
from core.metrics import Metric
from core.questions import check_custom_name
from monitor.config import Model
from monitor.custom.function import MetricFailure, faults_of
from monitor.custom.measuring import Measure, Outcome, with_estimates, with_realized
from monitor.custom.runner import Runner, digest

log = logging.getLogger(__name__)

_LOG_EVERY_S = 300


class Custom:
    """One metric of one model. Its methods block, and raise nothing."""

    def __init__(self, model_name: str, model: Model, name: str, is_live: bool) -> None:
        settings, self.name, self._model_name = model.metrics[name], name, model_name
        with faults_of(name):
            check_custom_name(name)
            self.runner = Runner.of(settings, is_live)
        self._measure = Measure(name, self.runner.takes, self.runner.values, settings.bounds)
        self.is_of_segments, self._with_best = name in model.segment_metrics, name in model.best_threshold_for
        checked = {check.metric for check in model.checks.values()} if is_live else set()
        self._checks_estimated = not checked.isdisjoint((name, f"estimated_{name}"))
        self._checks_realized = f"realized_{name}" in checked
        self.failures, self._log = 0, Throttle(_LOG_EVERY_S)
        self._is_live = is_live

    @property
    def metric(self) -> Metric:
        """For the checks. Live, it never blocks: it is undefined until the same tally is asked for again."""
        return replace(self._measure, evaluate=self._values_if_known if self._is_live else self._values).metric

    def estimated(self, basis: Basis, is_segment: bool, for_checks: bool = False) -> Outcome:
        wishes = self._with_best and not is_segment, for_checks and self._checks_estimated and not is_segment
        return self._guarded(lambda: self._measure.estimated(basis.expectation(), basis.belief, *wishes))

    def realized(self, realized: Realized, for_checks: bool = False) -> Outcome:
        return self._guarded(lambda: self._measure.realized(realized, for_checks and self._checks_realized))

    def _guarded(self, work: Callable[[], Outcome]) -> Outcome:
        try:
            return work()
        except MetricFailure as failure:
            self._note(failure)
            return Outcome.of_failure(failure)

    def _values(self, cases: Floats) -> Floats:
        try:
            return self.runner.values(cases)
        except MetricFailure as failure:
            self._note(failure)
            return np.full(len(cases), np.nan)

    def _values_if_known(self, cases: Floats) -> Floats:
        if (values := self.runner.known(cases)) is not None:
            return values
        self.runner.checks.add(digest(cases), lambda: self._values(cases))
        return np.full(len(cases), np.nan)

    def _note(self, failure: MetricFailure) -> None:
        self.failures += 1
        if self._log.allows():
            said = "model %r has no %s (%d times so far): its function %s"
            log.warning(said, self._model_name, self.name, self.failures, failure)


class CustomMetrics:
    def __init__(self, name: str, model: Model, is_live: bool) -> None:
        """Loads each function, and raises InputError if one cannot be used."""
        self.each = [Custom(name, model, metric, is_live) for metric in model.metrics]
        self.metrics = {custom.name: custom.metric for custom in self.each}

    def estimable(self, evaluation: Evaluation) -> list[Custom]:
        return [
            each for each in self.each if evaluation.basis and (each.is_of_segments or not evaluation.series.segment)
        ]

    def completed(self, evaluation: Evaluation) -> Evaluation:
        """Blocks."""
        basis, is_segment, latest = evaluation.basis, bool(evaluation.series.segment), evaluation.latest_realized
        estimated = {each.name: each.estimated(basis, is_segment) for each in self.estimable(evaluation) if basis}
        return with_outcomes(evaluation, estimated, {each.name: each.realized(latest) for each in self.each if latest})

    def realized(self, realized: Realized | None) -> Realized | None:
        """Blocks."""
        return realized and with_realized(realized, {each.name: each.realized(realized) for each in self.each})


def with_outcomes(made: Evaluation, estimated: Mapping[str, Outcome], realized: Mapping[str, Outcome]) -> Evaluation:
    """A segment's basis has now served, and segments are too many to keep it."""
    if not (estimated or realized or made.series.segment):
        return made
    kinds = {"estimated": estimated, "realized": realized}
    return replace(
        made,
        findings=with_estimates(made.findings, estimated) if estimated else made.findings,
        latest_realized=made.latest_realized and with_realized(made.latest_realized, realized),
        spreads={f"{kind}_{name}": o.spread for kind, its in kinds.items() for name, o in its.items() if o.spread},
        basis=None if made.series.segment else made.basis,
    )
