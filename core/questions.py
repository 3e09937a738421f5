"""What to work out from a series' cells, checked against the kind of model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite

from core.errors import InputError
from core.intervals import FULL, Effort
from core.metrics import Metric, metrics_for


@dataclass(frozen=True)
class Questions:
    classes: tuple[str, ...]
    metrics: Mapping[str, Metric]
    best_threshold_for: tuple[str, ...] = ()
    with_curves: bool = False
    effort: Effort = FULL


def questions_for(
    classes: tuple[str, ...], value_matrix: Sequence[Sequence[float]] | None, best_threshold_for: Sequence[str]
) -> Questions:
    size = len(classes)
    if value_matrix is not None:
        if [len(row) for row in value_matrix] != [size] * size:
            raise InputError(f"`value_matrix` must have {size} rows (actual class) of {size} values (predicted class)")
        if not all(isfinite(value) for row in value_matrix for value in row):
            raise InputError("`value_matrix` must hold finite numbers")
    metrics = metrics_for(size, value_matrix)
    if best_threshold_for and size > 2:
        raise InputError("`best_threshold_for` is for a binary model; a multiclass one has no threshold")
    check_metrics("best_threshold_for", best_threshold_for, [name for name in metrics if metrics[name].of_decisions])
    return Questions(classes, metrics, tuple(best_threshold_for))


def check_metrics(setting: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = "set `value_matrix` for it" if name == "business_value" else f"choose from {', '.join(known)}"
            raise InputError(f"`{setting}` cannot have {name!r}: {hint}")
