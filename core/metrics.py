"""Each metric is a short function of a tally, whether its counts are expected, drawn or realized.

A tally may have leading axes, which the result keeps. NaN means undefined, and goes no further than `estimation`.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from core.bins import TINY, Floats


@dataclass(frozen=True, eq=False)
class Tally:
    confusion: Floats  # [..., actual class, predicted class]
    positives: Floats  # [..., scored class, group of scores from low to high]
    negatives: Floats
    squared_error: Floats  # [...], summed over rows
    log_error: Floats
    # Where a group merges distinct scores: the weight in it that ranks below its average positive, by side.
    positives_below: Floats | float = 0.0
    negatives_below: Floats | float = 0.0
    _: KW_ONLY
    scores: Floats | float = np.nan  # [scored class, group]: the raw score that stands for each group

    @cached_property
    def total(self) -> Floats:
        return self.confusion.sum(axis=(-2, -1))

    @cached_property
    def correct(self) -> Floats:
        return np.diagonal(self.confusion, axis1=-2, axis2=-1)

    @cached_property
    def actual(self) -> Floats:
        return self.confusion.sum(axis=-1)

    @cached_property
    def predicted(self) -> Floats:
        return self.confusion.sum(axis=-2)

    def of_scored(self, by_class: Floats) -> Floats:
        """The positive class's value, or the mean over the classes that have one."""
        return by_class[..., 1] if by_class.shape[-1] == 2 else _mean_of_defined(by_class)


@dataclass(frozen=True)
class Metric:
    function: Callable[[Tally], Floats]
    description: str
    least: float = 0.0
    most: float = 1.0
    of_decisions: bool = True  # it reads only the confusion matrix, so a threshold can be chosen for it

    def __call__(self, tally: Tally) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.function(tally)


def accuracy(tally: Tally) -> Floats:
    return tally.correct.sum(axis=-1) / tally.total


def balanced_accuracy(tally: Tally) -> Floats:
    recalls = tally.correct / tally.actual
    return np.where(np.isfinite(recalls).sum(axis=-1) > 1, _mean_of_defined(recalls), np.nan)


def precision(tally: Tally) -> Floats:
    return tally.of_scored(tally.correct / tally.predicted)


def recall(tally: Tally) -> Floats:
    return tally.of_scored(tally.correct / tally.actual)


def specificity(tally: Tally) -> Floats:
    others = _all_but_each(tally.actual)
    return tally.of_scored(np.where(others > 0, 1 - (tally.predicted - tally.correct) / others, np.nan))


def f1(tally: Tally) -> Floats:
    return tally.of_scored(2 * tally.correct / (tally.actual + tally.predicted))


def mcc(tally: Tally) -> Floats:
    covariance = tally.correct.sum(axis=-1) * tally.total - (tally.actual * tally.predicted).sum(axis=-1)
    actual, predicted = ((side * _all_but_each(side)).sum(axis=-1) for side in (tally.actual, tally.predicted))
    return np.where(actual * predicted > 0, covariance / np.sqrt(actual * predicted), np.nan)


def roc_auc(tally: Tally) -> Floats:
    negatives_so_far = tally.negatives.cumsum(axis=-1)
    ordered_pairs = (tally.positives * (negatives_so_far - tally.negatives / 2)).sum(axis=-1)
    return _mean_of_defined(ordered_pairs / (tally.positives.sum(axis=-1) * negatives_so_far[..., -1]))


def average_precision(tally: Tally) -> Floats:
    found, false = (side[..., ::-1].cumsum(axis=-1)[..., ::-1] for side in (tally.positives, tally.negatives))
    ahead = found - tally.positives_below
    precisions = ahead / np.maximum(ahead + (false - tally.negatives_below), TINY)
    return _mean_of_defined((tally.positives * precisions).sum(axis=-1) / found[..., 0])


def _count(actual: int, predicted: int, what: str) -> Metric:
    return Metric(lambda tally: tally.confusion[..., actual, predicted], f"number of {what}", most=np.inf)


METRICS = {
    "accuracy": Metric(accuracy, "accuracy"),
    "balanced_accuracy": Metric(balanced_accuracy, "balanced accuracy"),
    "precision": Metric(precision, "precision"),
    "recall": Metric(recall, "recall"),
    "specificity": Metric(specificity, "specificity"),
    "f1": Metric(f1, "F1"),
    "mcc": Metric(mcc, "Matthews correlation", least=-1),
    "roc_auc": Metric(roc_auc, "ROC AUC", of_decisions=False),
    "average_precision": Metric(average_precision, "average precision", of_decisions=False),
    "brier_score": Metric(lambda tally: tally.squared_error / tally.total, "Brier score", most=2, of_decisions=False),
    "log_loss": Metric(lambda tally: tally.log_error / tally.total, "log loss", most=np.inf, of_decisions=False),
}
BINARY_METRICS = {
    "positive_rate": Metric(lambda tally: tally.actual[..., 1] / tally.total, "share of positives", of_decisions=False),
    "true_positives": _count(1, 1, "true positives"),
    "false_positives": _count(0, 1, "false positives"),
    "false_negatives": _count(1, 0, "false negatives"),
    "true_negatives": _count(0, 0, "true negatives"),
}
HEADLINE = ("accuracy", "roc_auc", "f1")


def metrics_for(classes: int, value_matrix: Sequence[Sequence[float]] | None = None) -> dict[str, Metric]:
    """`value_matrix[actual][predicted]` is what one such outcome is worth."""
    metrics = METRICS | (BINARY_METRICS if classes == 2 else {})
    if value_matrix is not None:
        worth = np.array(value_matrix, dtype=float)
        metrics["business_value"] = Metric(
            lambda tally: (tally.confusion * worth).sum(axis=(-2, -1)) / tally.total,
            "business value per prediction",
            worth.min(),
            worth.max(),
        )
    return metrics


def _mean_of_defined(by_class: Floats) -> Floats:
    if by_class.shape[-1] == 1:
        return by_class[..., 0]
    defined = np.isfinite(by_class)
    return np.where(defined, by_class, 0).sum(axis=-1) / defined.sum(axis=-1)


def _all_but_each(by_class: Floats) -> Floats:
    """Not the total less each, which would lose a class that is 1e-17 of it."""
    return by_class @ (1 - np.eye(by_class.shape[-1]))
