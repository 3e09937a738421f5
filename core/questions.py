"""What to work out from a series' cells, checked against the kind of model."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite

from core.errors import InputError
from core.intervals import FULL, Effort
from core.metrics import Metric, metrics_for

_TAKEN = (*metrics_for(2, [[0, 0], [0, 0]]), "confusion", "end_timestamp_seconds", "labelled_ratio", "labelled_share")
_ENDINGS = ("lower", "upper", "count", "sum", "bucket", "total")  # of an interval's gauges, and Prometheus's own


@dataclass(frozen=True)
class Questions:
    classes: tuple[str, ...]
    metrics: Mapping[str, Metric]
    best_threshold_for: tuple[str, ...] = ()
    with_curves: bool = False
    effort: Effort = FULL


def questions_for(
    classes: tuple[str, ...],
    value_matrix: Sequence[Sequence[float]] | None,
    best_threshold_for: Sequence[str],
    custom: Mapping[str, Metric] | None = None,
) -> Questions:
    """`best_threshold_for` may name custom metrics too, but those are no part of the result: they are asked apart."""
    size = len(classes)
    if value_matrix is not None:
        if [len(row) for row in value_matrix] != [size] * size:
            raise InputError(f"`value_matrix` must have {size} rows (actual class) of {size} values (predicted class)")
        if not all(isfinite(value) for row in value_matrix for value in row):
            raise InputError("`value_matrix` must hold finite numbers")
    metrics = metrics_for(size, value_matrix)
    if best_threshold_for and size > 2:
        raise InputError("`best_threshold_for` is for a binary model; a multiclass one has no threshold")
    of_decisions = [name for name, metric in {**metrics, **(custom or {})}.items() if metric.of_decisions]
    check_metrics("best_threshold_for", best_threshold_for, of_decisions)
    return Questions(classes, metrics, tuple(name for name in best_threshold_for if name in metrics))


def check_custom_name(name: str) -> None:
    """It becomes part of the names of gauges and columns."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name):
        raise InputError("its name must be up to 60 lower-case letters, digits and underscores, a letter first")
    if name in _TAKEN:
        raise InputError("its name belongs to a built-in metric or gauge")
    if (ending := name.rpartition("_")[2]) in _ENDINGS:
        raise InputError(f"its name must not end in `{ending}`, which has a meaning in gauges' names")


def check_metrics(setting: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = "set `value_matrix` for it" if name == "business_value" else f"choose from {', '.join(known)}"
            raise InputError(f"`{setting}` cannot have {name!r}: {hint}")
