"""Metrics worked out row by row with scikit-learn, which knows nothing of bins."""

import numpy as np
from sklearn import metrics


def binary_metrics(labels, scores, weights=None, threshold=0.5):
    predicted, options = (scores >= threshold).astype(int), {"sample_weight": weights}
    tn, fp, fn, tp = metrics.confusion_matrix(labels, predicted, **options).ravel()
    return _of_any_model(labels, predicted, scores, "binary", options) | {
        "specificity": metrics.recall_score(labels, predicted, pos_label=0, **options),
        "roc_auc": metrics.roc_auc_score(labels, scores, **options),
        "average_precision": metrics.average_precision_score(labels, scores, **options),
        "positive_rate": np.average(labels, weights=weights),
        "true_negatives": tn,
        "false_positives": fp,
        "false_negatives": fn,
        "true_positives": tp,
    }


def multiclass_metrics(labels, scores, weights=None):
    predicted, options = scores.argmax(axis=1), {"sample_weight": weights}
    one_hot = np.eye(scores.shape[1], dtype=int)
    return _of_any_model(labels, predicted, scores, "macro", options) | {
        "specificity": metrics.recall_score(1 - one_hot[labels], 1 - one_hot[predicted], average="macro", **options),
        "roc_auc": metrics.roc_auc_score(one_hot[labels], scores, **options),
        "average_precision": metrics.average_precision_score(one_hot[labels], scores, **options),
    }


def by_chance(scores, weights=None):
    """Labels, scores and weights, with each row once for every class, weighing its chance of being of that class."""
    chances = scores if scores.ndim == 2 else np.c_[1 - scores, scores]
    classes = chances.shape[1]
    shares = chances if weights is None else chances * weights[:, None]
    return np.tile(np.arange(classes), len(scores)), np.repeat(scores, classes, axis=0), shares.ravel()


def _of_any_model(labels, predicted, scores, average, options):
    averaged = options | {"average": average, "zero_division": np.nan}
    return {
        "accuracy": metrics.accuracy_score(labels, predicted, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted, **options),
        "precision": metrics.precision_score(labels, predicted, **averaged),
        "recall": metrics.recall_score(labels, predicted, **averaged),
        "f1": metrics.f1_score(labels, predicted, **averaged),
        "mcc": metrics.matthews_corrcoef(labels, predicted, **options),
        "brier_score": metrics.brier_score_loss(labels, scores, **options),
        "log_loss": metrics.log_loss(labels, scores, **options),
    }
