"""Which periods' labels can be learned from and reported.

Labels that are still arriving are rarely a fair sample: chargebacks come before confirmations, and reviewers look
only at what was flagged. So unless the user says otherwise, a period counts only when hardly any are missing.
"""

from enum import IntEnum

import numpy as np

from core.bins import Floats, Mask
from core.labels.settings import LabelPolicy

MOST_MISSING = 0.05  # as a share of the rarer class: were they all of it, its log-odds would be off by 0.05
_ENOUGH_OF_RARER = 20
_LONGEST_STRETCH_ROWS = 20_000


class Verdict(IntEnum):
    UNUSABLE = 0
    USABLE = 1
    MISSING_ARE_NEGATIVE = 2


def verdicts(policy: LabelPolicy, rows: Floats, labelled: Floats, is_mature: Mask) -> np.ndarray:
    """For periods in time order, given `labelled[period, class]`."""
    trusts_early_labels = policy.sampling != "unknown" and policy.maturity_ms is None
    usable = complete(rows, labelled) | is_mature | trusts_early_labels
    if labelled.shape[1] == 2 and not (policy.positives_only or labelled[:, 0].any()):
        usable = complete(rows, labelled)  # of labels 1 and 2, or 1 and -1, only the ones can be read
    if policy.positives_only and not labelled.any():  # more likely a broken feed than a world with no positives
        return np.zeros(len(rows), np.int8)
    return np.where(is_mature & policy.positives_only, Verdict.MISSING_ARE_NEGATIVE, usable).astype(np.int8)


def complete(rows: Floats, labelled: Floats) -> Mask:
    """Each period is judged with as many before it as hold enough of every class.

    Judged alone, small periods that happen to lack the slower class would finish first, and be a biased sample.
    """
    missing = rows - labelled.sum(axis=1)
    so_far = np.vstack([np.zeros(labelled.shape[1] + 2), np.c_[labelled, missing, rows].cumsum(axis=0)])
    *by_class, missing_so_far, rows_so_far = so_far.T

    def start_for(enough: int, totals: Floats) -> np.ndarray:
        return np.maximum(np.searchsorted(totals, totals[1:] - enough, side="right") - 1, 0)

    starts = np.min([start_for(_ENOUGH_OF_RARER, totals) for totals in by_class], axis=0)
    starts = np.maximum(starts, start_for(_LONGEST_STRETCH_ROWS, rows_so_far))
    rarer = np.min([totals[1:] - totals[starts] for totals in by_class], axis=0)
    is_complete_alone = missing <= MOST_MISSING * np.maximum(labelled.min(axis=1), _ENOUGH_OF_RARER)
    return is_complete_alone & (missing_so_far[1:] - missing_so_far[starts] <= MOST_MISSING * rarer)
