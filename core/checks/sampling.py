"""How far a metric would move if the same traffic gave other rows: a Bayesian bootstrap on groups of like score."""

from typing import NamedTuple

import numpy as np

from core.bins import TINY, Floats
from core.cells import totals
from core.expectation import Expectation, row_errors
from core.intervals import range_scores, score_ranges
from core.metrics import Metric, Tally

_DRAWS, _RANGES = 199, 16
_PRIOR_ROWS = 0.5  # of each outcome on each side of the decision, so that a few rows that agree are not certain


class Spread(NamedTuple):
    """Standard errors on each side of a value."""

    below: float = 0.0
    above: float = 0.0


def spread_of(metric: Metric, resampled: Tally) -> Spread | None:
    values = np.asarray(metric(resampled))
    if not np.isfinite(values[0]) or len(draws := values[1:][np.isfinite(values[1:])]) < _DRAWS / 2:
        return None
    # Half-variances are steadier than the far quantiles of so few draws, and keep a bounded metric's skew.
    below, above = (np.sqrt(2 * np.mean(np.maximum(side * (draws - values[0]), 0) ** 2)) for side in (-1, 1))
    return Spread(float(below), float(above))


def resample(expected: Expectation) -> Tally:
    """Index 0 is the sample itself, on the same merged groups."""
    cells, random = expected.cells, np.random.default_rng(0)
    shape = cells.scored_classes, 2, _RANGES, 3  # class, whether it was predicted, range of scores, outcome
    by_bin = score_ranges(expected.tally, _RANGES)
    ranges, scores = by_bin[cells.scored, expected.places], range_scores(expected, by_bin, _RANGES)

    def grouped(values: Floats) -> Floats:
        return totals(values, (cells.scored, cells.was_predicted, ranges, cells.outcomes), shape)

    weights, positives = grouped(cells.weights), grouped(expected.positives)
    row_weight = cells.squares.sum() / cells.weights.sum()
    rows = weights**2 / np.maximum(grouped(cells.squares), TINY)
    scales = _scales(rows, random)
    unseen = _unseen(weights, random) * row_weight
    drawn_positives = (scales * positives).sum(axis=-1) + unseen[1]
    drawn_negatives = (scales * np.maximum(weights - positives, 0)).sum(axis=-1) + unseen[0]
    errors = (grouped(expected.positives * yes + expected.negatives * no) for yes, no in row_errors(cells))
    confusion = _confusion(expected.tally.confusion, drawn_positives.sum(axis=-1), drawn_negatives.sum(axis=-1))
    if cells.classes > 2:
        confusion = _with_errors_moved(confusion, row_weight, random)
    # A class's errors are per row of that class's own draw.
    to_total = confusion.sum(axis=(1, 2))[:, None] / (scales * weights).sum(axis=(2, 3, 4))
    sums = (((scales * each).sum(axis=(2, 3, 4)) * to_total).sum(axis=1) for each in errors)
    return Tally(confusion, drawn_positives.sum(axis=2), drawn_negatives.sum(axis=2), *sums, scores=scores)


def _scales(rows: Floats, random: np.random.Generator) -> Floats:
    scales, live = np.ones((_DRAWS + 1, *rows.shape)), rows > 0
    scales[1:, live] = random.standard_gamma(rows[live], (_DRAWS, np.count_nonzero(live))) / rows[live]
    return scales


def _unseen(weights: Floats, random: np.random.Generator) -> Floats:
    """[label, draw, class, side, range]: the prior's rows, which lie where the labelled ones do."""
    labelled = weights[..., 1:].sum(axis=-1)
    shares = labelled / np.maximum(weights.sum(axis=(2, 3))[..., None], TINY)
    rows = random.standard_gamma(_PRIOR_ROWS, (2, _DRAWS + 1, *shares.shape[:2], 1))
    rows[:, 0] = 0
    return rows * shares


def _confusion(sample: Floats, positives: Floats, negatives: Floats) -> Floats:
    """From the drawn weights, which are [draw, scored class, whether it was predicted]."""
    if len(sample) == 2:
        return np.stack([negatives[:, 0], positives[:, 0]], axis=1)
    others = 1 - np.eye(len(sample))
    mistaken = (sample + TINY) * others
    return positives[:, None, :, 1] * (1 - others) + negatives[:, None, :, 1] * mistaken / mistaken.sum(axis=0)


def _with_errors_moved(confusion: Floats, row_weight: float, random: np.random.Generator) -> Floats:
    """Which class each wrong prediction really is varies too."""
    others = 1 - np.eye(confusion.shape[-1])
    mistaken = confusion[0] * others / row_weight
    drawn = (random.standard_gamma(mistaken, confusion.shape) + mistaken * 1e-9 + TINY) * others
    moved = drawn / drawn.sum(axis=1, keepdims=True) * (confusion * others).sum(axis=1, keepdims=True)
    moved[0] = confusion[0] * others
    return confusion * (1 - others) + moved
