"""One class's labels in a few blocks of time, and what each block says about how far calibration had moved."""

from dataclasses import dataclass

import numpy as np

from core.bins import TINY, Floats, Ints, sigmoid
from core.learning.counts import LabelledCounts
from core.learning.reference import Reference
from core.learning.shapes import GROUPS, Shapes, mean_logit


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each block's log-likelihood for the shapes' coefficients c, taken to be `pull @ c - c @ information @ c / 2`."""

    spans_ms: Floats  # [block, start or end]
    moves: Floats  # [block]: see `score_moves`
    information: Floats  # [block, shape, shape]
    pull: Floats  # [block, shape]

    def __len__(self) -> int:
        return len(self.moves)

    def __getitem__(self, index: slice) -> "Evidence":
        return Evidence(*(column[index] for column in vars(self).values()))


class Blocks:
    """Rows, their positives and the positives that the calibrator expects of them, by [block, group of scores]."""

    def __init__(self, shapes: Shapes, spans_ms: Floats, rows: Floats, positives: Floats, expected: Floats) -> None:
        self.spans_ms, self._rows, self._positives = spans_ms, rows, positives
        self._logits = mean_logit(expected, rows)
        self._design = shapes.at(self._logits)
        self.moves, self.move_surprises = score_moves(shapes, rows, sigmoid(self._logits))

    def __len__(self) -> int:
        return len(self.spans_ms)

    def evidence_near(self, coefficients: Floats) -> Evidence:
        """The quadratic that matches each block's likelihood at coefficients by [block, shape]."""
        chances = sigmoid(self._logits + np.matvec(self._design, coefficients))
        information = (self._design * (self._rows * chances * (1 - chances))[..., None]).mT @ self._design
        gradient = np.vecmat(self._positives - self._rows * chances, self._design)
        return Evidence(self.spans_ms, self.moves, information, gradient + np.matvec(information, coefficients))


Columns = tuple[Floats, ...]  # the arguments of `Blocks` that follow its shapes


def reference_columns(reference: Reference, scored: int, chances: Floats) -> Columns:
    """`chances` are the calibrated scores of one scored class, by bin."""
    positives = reference.band_positives[scored]
    rows = positives + reference.band_negatives[scored]
    return reference.spans_ms, rows, positives, rows * reference.band_means(scored, chances)


def label_columns(counts: LabelledCounts, edges: Ints, scored: int, chances: Floats, groups: Ints) -> Columns:
    """`edges` cut the table into blocks; `chances` and `groups` are by bin."""
    blocks = len(edges) - 1
    own = slice(None) if counts.scored_classes == 1 else np.flatnonzero(counts.classes == scored)
    bins, positives = counts.bins[own], counts.positives[own]
    rows = positives + counts.negatives[own]
    cells = np.repeat(np.arange(blocks) * GROUPS, np.diff(edges))[own] + groups[bins]
    sums = (np.bincount(cells, column, blocks * GROUPS) for column in (rows, positives, rows * chances[bins]))
    return counts.spans_ms(edges).astype(float), *(column.reshape(blocks, GROUPS).astype(float) for column in sums)


def score_moves(shapes: Shapes, rows: Floats, chances: Floats) -> tuple[Floats, Floats]:
    """How far the mean calibrated score along the last axis is from its usual value, in log-odds.

    Returns that move, less what sampling alone would explain, and its square in standard errors.
    """
    total, expected = np.maximum(rows.sum(axis=-1), TINY), np.vecdot(rows, chances)
    move = mean_logit(expected, total) - shapes.usual_logit
    surprise = move**2 * total / shapes.row_variance
    return move * np.maximum(1 - 2 / np.maximum(surprise, TINY), 0), surprise


def limited(step: Floats) -> Floats:
    """Newton's steps overshoot where labels are nearly all alike, so no block's is longer than 1."""
    return step / np.maximum(np.abs(step).max(axis=-1, keepdims=True), 1)
