"""From a series' cells to a tally. A labelled cell counts as its label says, and any other as the belief expects."""

from dataclasses import dataclass

import numpy as np

from core.belief import Belief
from core.bins import BIN_LOGITS, BIN_SCORES, BINS, Floats, Ints, sigmoid
from core.cells import POSITIVE, UNLABELLED, Cells, totals
from core.metrics import Tally

_MOST_LOG_ERROR = -np.log(np.finfo(float).eps)  # where scikit-learn clips
_LOG_ERROR_IF_POSITIVE = np.minimum(np.logaddexp(0, -BIN_LOGITS), _MOST_LOG_ERROR)
_LOG_ERROR_IF_NEGATIVE = np.minimum(np.logaddexp(0, BIN_LOGITS), _MOST_LOG_ERROR)


@dataclass(frozen=True, eq=False)
class Expectation:
    cells: Cells
    positives: Floats  # [cell]: the weight that is of the cell's scored class
    negatives: Floats
    bins: Ints  # the occupied ones, which are the tally's groups
    places: Ints  # [cell]: its bin's index in `bins`
    tally: Tally


def expect(cells: Cells, belief: Belief | None = None) -> Expectation:
    """A belief is needed only where some cell is unlabelled."""
    unlabelled = cells.outcomes == UNLABELLED
    logits = np.where(cells.outcomes == POSITIVE, np.inf, -np.inf)
    if belief is not None:
        logits[unlabelled] = _coherent_logits(cells[unlabelled], belief)
    positives, negatives = cells.weights * sigmoid(logits), cells.weights * sigmoid(-logits)

    occupied = np.bincount(cells.bins, minlength=BINS) > 0
    bins, places = np.flatnonzero(occupied), (occupied.cumsum() - 1)[cells.bins]
    by_bin = [
        totals(side, (cells.scored, places), (cells.scored_classes, len(bins))) for side in (positives, negatives)
    ]
    errors = (positives @ if_positive + negatives @ if_negative for if_positive, if_negative in row_errors(cells))
    tally = Tally(confusion(cells, positives, negatives), *by_bin, *errors, scores=BIN_SCORES[None, bins])
    return Expectation(cells, positives, negatives, bins, places, tally)


def confusion(cells: Cells, positives: Floats, negatives: Floats) -> Floats:
    """The one class that a binary model does not score is whatever its scored class is not."""
    if cells.classes == 2:
        return np.stack([totals(side, (cells.predicted,), (2,)) for side in (negatives, positives)])
    return totals(positives, (cells.scored, cells.predicted), (cells.classes, cells.classes))


def row_errors(cells: Cells) -> list[tuple[Floats, Floats]]:
    """The squared and the log error of one row in each cell, if it is positive and if it is negative."""
    scores = BIN_SCORES[cells.bins]
    unscored_class = _LOG_ERROR_IF_NEGATIVE[cells.bins] * (cells.classes == 2)
    return [((1 - scores) ** 2, scores**2), (_LOG_ERROR_IF_POSITIVE[cells.bins], unscored_class)]


def _coherent_logits(cells: Cells, belief: Belief) -> Floats:
    """One-vs-rest chances need not sum to 1. Shift each predicted class's until its labels sum to its rows."""
    logits = belief.logits[cells.scored, cells.bins]
    if cells.classes == 2:
        return logits

    def by_predicted(values: Floats) -> Floats:
        return totals(cells.weights * values, (cells.predicted,), (cells.classes,))

    rows = by_predicted(cells.scored == 0)
    shifts, low, high = np.zeros(cells.classes), np.full(cells.classes, -60.0), np.full(cells.classes, 60.0)
    for _ in range(60):
        chances = sigmoid(logits + shifts[cells.predicted])
        excess = by_predicted(chances) - rows
        unsettled = abs(excess) > 1e-10 * rows
        if not unsettled.any():
            break
        low, high = np.where(excess < 0, shifts, low), np.where(excess > 0, shifts, high)
        newton = shifts - excess / np.maximum(by_predicted(chances * (1 - chances)), 1e-200)
        shifts = np.where(unsettled, np.where((low < newton) & (newton < high), newton, (low + high) / 2), shifts)
    # A class that is scored 0 throughout is absent, and has no place in an average over classes.
    return np.where(logits < -_MOST_LOG_ERROR, -np.inf, logits + shifts[cells.predicted])
