"""Custom metrics for `estimate`, whose caller's functions run in the caller's own process."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from core.bins import Floats
from core.questions import check_custom_name
from monitor.custom.function import Function, MetricFailure, faults_of, quietly
from monitor.custom.measuring import Measure, Outcome
from monitor.custom.settings import Takes

Given: TypeAlias = Callable[..., Any] | tuple[Callable[..., Any], Takes]


def measures_of(metrics: Mapping[str, Given]) -> list[Measure]:
    return [_measure(name, *given if isinstance(given, tuple) else (given, None)) for name, given in metrics.items()]


def guarded(work: Callable[..., Outcome], *arguments: object) -> Outcome:
    try:
        return work(*arguments)
    except MetricFailure as failure:
        return Outcome.of_failure(failure)


def _measure(name: str, given: Callable[..., Any], takes: Takes | None) -> Measure:
    with faults_of(name):
        check_custom_name(name)
        function = Function(given, {}, takes)

    def evaluate(cases: Floats) -> Floats:
        with quietly():
            return np.array([function(case) for case in cases])

    return Measure(name, function.takes, evaluate)
