"""Which metric to explain: that of a check in trouble, or else accuracy."""

from collections.abc import Iterable
from dataclasses import replace

from core.causes.explanation import Explanation
from core.checks.reading import Reading
from core.checks.settings import CONCEPT_DRIFT
from core.evaluation import Evaluation

_USUAL = "estimated_accuracy"


def explain(evaluation: Evaluation, readings: Iterable[Reading] = (), metric: str | None = None) -> Explanation | None:
    """None for a model with no segments or features. `readings` are the version's; `metric` is explainable."""
    if (scene := evaluation.scene) is None:
        return None
    troubled = [each for each in readings if each.since_ms is not None and _metric_of(each) in scene.explainable]
    troubled.sort(key=lambda each: (not each.is_firing, each.severity != "critical"))
    if first := next((each for each in troubled if metric in (None, _metric_of(each))), None):
        return scene.explain(_metric_of(first), first.since_ms)
    return scene.explain(metric or _USUAL)


def explained(evaluation: Evaluation, readings: Iterable[Reading] = ()) -> Evaluation:
    return replace(evaluation, explanation=found) if (found := explain(evaluation, readings)) else evaluation


def _metric_of(reading: Reading) -> str:
    return "realized_accuracy" if reading.metric == CONCEPT_DRIFT else reading.metric
