"""Many serving stacks call the model's own decision `label`. Taken as the truth, it would show a perfect model."""

import numpy as np

from core.bins import BIN_SCORES
from core.cells import POSITIVE, Cells

_EXPECTED_ERRORS = 10  # a real model that is this unsure of its labels gets some of them wrong
_LEAST_OF_EACH = 20
_MOST_AT_CUT = 0.05  # the share of the rows in the one bin that a threshold may split


def is_echo(labelled: Cells) -> bool:
    is_positive, scores = labelled.outcomes == POSITIVE, BIN_SCORES[labelled.bins]
    doubts = np.where(is_positive, 1 - scores, scores if labelled.classes == 2 else 0)
    if labelled.counts @ doubts < _EXPECTED_ERRORS:
        return False
    return bool((is_positive == labelled.was_predicted).all()) or _follows_another_threshold(labelled)


def _follows_another_threshold(labelled: Cells) -> bool:
    negatives, positives = (labelled[(labelled.outcomes == POSITIVE) == side] for side in (False, True))
    if labelled.classes > 2 or min(negatives.rows, positives.rows) < _LEAST_OF_EACH:
        return False
    highest, lowest = negatives.bins.max(), positives.bins.min()
    at_cut = labelled.counts[labelled.bins == lowest].sum()
    return bool(highest < lowest or (highest == lowest and at_cut <= _MOST_AT_CUT * labelled.rows))
