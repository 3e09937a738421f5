"""Whether scores and labels that can be read also mean what the settings say."""

import numpy as np
from scipy.stats import mannwhitneyu

from consumers.schema import BINARY, Schema
from core.bins import Floats, Ints
from core.rows import UNKNOWN, Rows
from monitor.dry_run.report import Report

BACKWARDS = 0.4  # a ROC AUC under this is of the wrong class
_BY_CHANCE = 0.001
_ENOUGH = 50  # rows, to say that something holds of them all


def check_rows(schema: Schema, rows: Rows, report: Report) -> None:
    if schema.classes == BINARY and len(np.unique(rows.scores)) >= _ENOUGH and rows.scores.min() >= 0.5:
        cause = "if it is that of whichever class won, give the path of the object that has both `label` and `score`"
        report.warn(f"no score is under 0.5: it must be the positive class's probability; {cause}")
    elif rows.labels is not None:
        known = rows.labels != UNKNOWN
        check_agreement(schema, rows.scores[known], rows.labels[known], report)


def check_agreement(schema: Schema, scores: Floats, labels: Ints, report: Report) -> None:
    is_binary = schema.classes == BINARY
    for index, name in [(1, schema.positive or "1")] if is_binary else enumerate(schema.classes):
        column = scores[:, 0 if is_binary else index]
        if auc := _auc_if_backwards(column[labels == index], column[labels != index]):
            settings = "`positive` and `score`" if is_binary else "`score_classes`"
            said = f"rows labelled {name!r} have the lower scores for that class (ROC AUC {auc})"
            report.warn(f"{said}, so the scores may be another class's; check {settings}")
            return


def check_both_classes(schema: Schema, labels: Ints, report: Report) -> None:
    if schema.classes == BINARY and (labels == 1).sum() >= _ENOUGH and not (labels == 0).any():
        report.warn("every label is positive; if negatives are never sent, set `positives_only` and `maturity`")


def _auc_if_backwards(positives: Floats, negatives: Floats) -> str | None:
    if not (len(positives) and len(negatives)):
        return None
    wins, chance = mannwhitneyu(positives, negatives, alternative="less")
    auc = wins / len(positives) / len(negatives)
    return f"{auc:.2f}" if auc < BACKWARDS and chance < _BY_CHANCE else None
