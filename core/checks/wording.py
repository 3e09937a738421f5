"""One sentence on why a check is in its state, for the person who is paged."""

from core.checks.evidence import Evidence
from core.checks.reading import CheckState
from core.checks.settings import CONCEPT_DRIFT, NO_ESTIMATE, Check
from core.checks.track import Limits
from core.times import iso_time

_NAMES = {"roc auc": "ROC AUC", "f1": "F1", "mcc": "MCC"}


def explain(check: Check, evidence: Evidence, limits: Limits, state: CheckState, is_clearing: bool) -> str:
    evaluation, value = evidence.evaluation, evidence.level.value
    if check.metric == NO_ESTIMATE:
        return evaluation.withheld.reason if evaluation.withheld else "there is an estimate"
    if check.metric == CONCEPT_DRIFT:
        return f"recent labels show {'a' if value else 'no'} change in the chance of a label, given its score"
    kind, _, name = check.metric.replace("_", " ").partition(" ")
    when = f" to {iso_time(evidence.end_ms)}" if kind == "realized" else ""
    said = f"{kind} {_NAMES.get(name, name)} is {value:.3f} over {evaluation.window}{when}"
    if limits.floor is not None and value < limits.floor:
        said += f", below its floor of {limits.floor:.3f}"
    elif limits.ceiling is not None and value > limits.ceiling:
        said += f", above its ceiling of {limits.ceiling:.3f}"
    elif state == CheckState.FIRING:
        said += ", back within its limit" + (" but not yet for long enough" if is_clearing else " but not clearly")
    if state == CheckState.OK and not limits.hold(value, value):
        said += " by less than its doubt"
    return said + (f" (reference {limits.reference.value:.3f})" if limits.reference else "")
