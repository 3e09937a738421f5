"""Checks on the arrays that the Python API is given."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from core.bins import Floats, Ints
from core.calibrator import scored_classes
from core.errors import InputError
from core.rows import SUM_TOLERANCE

_MOST_WEIGHT = 1e50  # some metrics take a sum of weights to the fourth power


def _numbers(values: ArrayLike, what: str) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be an array of numbers") from None


def probabilities_of(scores: ArrayLike) -> Floats:
    array = _numbers(scores, "scores")
    if array.ndim > 2:
        raise InputError(f"scores must be one column or one for each class, not of shape {array.shape}")
    if not (valid := (array >= 0) & (array <= 1)).all():
        raise InputError(f"scores must be in [0, 1], and one is {array[~valid][0]}")
    return array


def require_class_order(scores: ArrayLike, classes: Iterable[Any]) -> None:
    """Columns are read by position, so a table whose names give another order would give a wrong result."""
    wanted = [str(each) for each in classes]
    names = [name for name in getattr(scores, "columns", ()) if isinstance(name, str)]
    named = [max((each for each in wanted if f"_{name}".endswith(f"_{each}")), key=len, default="") for name in names]
    if named != wanted and sorted(named) == sorted(wanted):
        raise InputError(f"the score columns are {names}, but are read in the order {wanted}: reorder them")


def as_columns(scores: Floats) -> Floats:
    return scores if scores.ndim == 2 else scores.reshape(-1, 1)


def scored_columns(columns: Floats, classes: int) -> Floats:
    if classes == columns.shape[1] == 2:
        if (abs(columns.sum(axis=1) - 1) > SUM_TOLERANCE).any():
            raise InputError("two score columns must sum to 1 in every row")
        return columns[:, 1:]
    if columns.shape[1] != scored_classes(classes):
        raise InputError(f"the calibrator has {classes} classes, but the scores have {columns.shape[1]} column(s)")
    return columns


def distinct_labels(labels: ArrayLike, rows: int) -> tuple[list[Any], Ints]:
    array = np.asarray(labels)
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(f"there are {rows} rows of scores, but the labels have shape {array.shape}")
    try:
        found, codes = np.unique(array.ravel(), return_inverse=True)
        complete = all(label is not None and label == label for label in found)
    except TypeError:  # None or pandas' NA among other values
        complete = False
    if not complete:
        raise InputError("labels must be of one type, with none missing")
    return found.tolist(), codes


def weights_of(given: ArrayLike, rows: int, name: str = "sample_weight") -> Floats:
    weights = _numbers(given, name)
    if weights.shape != (rows,):
        raise InputError(f"there are {rows} rows of scores, but {name} has shape {weights.shape}")
    if not ((weights >= 0) & (weights <= _MOST_WEIGHT)).all():
        raise InputError(f"{name} must be finite and not negative, and at most {_MOST_WEIGHT:.0e}")
    return weights
