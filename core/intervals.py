"""Tallies that the rows might show once all their labels are in.

Each draw picks a calibration from the belief, and then labels from that calibration. Cells are first merged into a
few groups of like score, so the cost does not depend on the number of rows, and small counts stay whole numbers.
"""

from dataclasses import dataclass
from functools import cache
from math import prod
from statistics import NormalDist

import numpy as np

from core.belief import Belief
from core.bins import BIN_LOGITS, BINS, TINY, Floats, Ints, logit, sigmoid
from core.cells import UNLABELLED, totals
from core.expectation import Expectation, confusion, row_errors
from core.metrics import Tally


@dataclass(frozen=True)
class Effort:
    draws: int  # one less than a multiple of 40, so that two of them bound exactly 95%
    groups: int


FULL, QUICK = Effort(399, 32), Effort(159, 16)


def draw_tallies(expected: Expectation, belief: Belief, effort: Effort = FULL) -> Tally:
    """Index 0 is the expectation itself, on the same merged groups. The rest are draws."""
    cells = expected.cells
    # Seeded by the rows: the same rows give the same interval, and no one sample's quirks show in every window.
    random = np.random.default_rng([cells.rows, int(cells.bins @ cells.counts)])
    groups = _Groups(expected, effort.groups)
    drawn = np.concatenate([groups.open_positives[None], groups.draw(belief, effort.draws, random)])
    if cells.classes == 2:
        open_confusion = np.stack([(groups.open_weights - drawn).sum(axis=(1, 3)), drawn.sum(axis=(1, 3))], axis=1)
    else:
        open_confusion = _share_out_errors(drawn, groups, random)
    known_positives, known_negatives = expected.positives * groups.known, expected.negatives * groups.known
    moved = (drawn - groups.open_positives).reshape(len(drawn), -1)
    squared_error, log_error = (moved @ groups.mean(yes - no).ravel() for yes, no in row_errors(cells))
    positives = (groups.sum(known_positives) + drawn).sum(axis=2)
    negatives = (groups.sum(known_negatives) + np.maximum(groups.open_weights - drawn, 0)).sum(axis=2)
    return Tally(
        confusion(cells, known_positives, known_negatives) + open_confusion,
        positives,
        negatives,
        expected.tally.squared_error + squared_error,
        expected.tally.log_error + log_error,
        *groups.below_average_positive(positives, negatives),
        scores=range_scores(expected, groups.ranges, effort.groups),
    )


class _Groups:
    """Cells merged to [scored class, whether that class was predicted, range of scores]. Open rows have no label."""

    def __init__(self, expected: Expectation, ranges: int) -> None:
        self.expected, cells = expected, expected.cells
        self.known = cells.outcomes != UNLABELLED
        self.shape = cells.scored_classes, 2, ranges
        self.ranges = score_ranges(expected.tally, ranges)
        index = cells.scored, cells.was_predicted, self.ranges[cells.scored, expected.places]
        self._flat = np.ravel_multi_index(index, self.shape)
        self.open_weights = self.sum(cells.weights * ~self.known)
        self.open_positives = self.sum(expected.positives * ~self.known)
        self._spread = expected.positives * expected.negatives / np.maximum(cells.weights, TINY)
        self._total_spread = np.maximum(self.sum(self._spread), TINY)

    def sum(self, values: Floats) -> Floats:
        return np.bincount(self._flat, values, prod(self.shape)).astype(float, copy=False).reshape(self.shape)

    def mean(self, values: Floats) -> Floats:
        """Cells count by how much their labels can vary."""
        return self.sum(values * self._spread) / self._total_spread

    def below_average_positive(self, positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
        """The weight in each range that a positive there outranks: about half of the others, or none if all tie."""
        tally, cells, shape = self.expected.tally, self.expected.cells, (self.shape[0], self.shape[2])
        index = np.repeat(np.arange(shape[0]), self.ranges.shape[1]), self.ranges.ravel()
        rows = (tally.positives + tally.negatives).ravel()
        weights, tied_pairs = totals(rows, index, shape), totals(rows**2, index, shape)
        own_pairs = self.sum(cells.squares).sum(axis=1)
        share = np.clip((weights**2 - tied_pairs) / np.maximum(weights**2 - own_pairs, TINY), 0, 1) / 2
        others = np.maximum(positives - own_pairs / np.maximum(weights, TINY), 0)
        others[0] = positives[0]  # the expectation has no whole rows
        return share * others, share * negatives

    def draw(self, belief: Belief, draws: int, random: np.random.Generator) -> Floats:
        """The open rows' positive weight, as [draw, *shape]."""
        cells, live = self.expected.cells, self.open_weights > 0
        weights = self.open_weights[live]
        logits = logit(np.minimum(self.open_positives[live] / weights, 1))
        if factor_count := belief.factors.shape[2]:
            by_cell = belief.factors.reshape(-1, factor_count).take(cells.scored * BINS + cells.bins, axis=0)
            factors = np.stack([self.mean(factor) for factor in by_cell.T], axis=1)
            normals = _normals(len(factors), draws, factor_count)
            shifts = normals @ factors.reshape(len(factors), factor_count, -1)
            logits = logits + shifts.transpose(1, 0, 2).reshape(draws, -1)[:, live.ravel()]
        trials = _effective_rows(weights, self.sum(cells.squares * ~self.known)[live])
        drawn = np.zeros((draws, *self.shape))
        drawn[:, live] = random.binomial(trials, sigmoid(logits), (draws, len(weights))) * (weights / trials)
        return drawn


def score_ranges(tally: Tally, ranges: int) -> Ints:
    """[scored class, occupied bin]. No range holds much of the positives, of the negatives or of the scale.

    The highest scores get ranges of a few rows each, as the rank of one positive there can decide average precision.
    """
    rows = tally.positives + tally.negatives
    share_of_rank = rows / np.maximum(rows[:, ::-1].cumsum(axis=-1)[:, ::-1], TINY)
    masses = np.stack([tally.positives, tally.negatives, rows > 0, share_of_rank])
    shares = (masses / np.maximum(masses.sum(axis=-1, keepdims=True), TINY)).mean(axis=0)
    return np.minimum(((shares.cumsum(axis=-1) - shares / 2) * ranges).astype(int), ranges - 1)


def range_scores(expected: Expectation, ranges: Ints, count: int) -> Floats:
    """[scored class, range]: the score at the mean log-odds of its rows. `ranges` is as `score_ranges` gives it."""
    rows = expected.tally.positives + expected.tally.negatives
    index, shape = (np.repeat(np.arange(len(rows)), rows.shape[1]), ranges.ravel()), (len(rows), count)
    weights, moments = (totals(each.ravel(), index, shape) for each in (rows, rows * BIN_LOGITS[expected.bins]))
    return sigmoid(moments / np.maximum(weights, TINY))


def _effective_rows(weights: Floats, squares: Floats) -> Ints:
    return np.maximum(np.rint(weights**2 / np.maximum(squares, TINY)), 1).astype(np.int64)


@cache
def _normals(scored_classes: int, draws: int, factors: int) -> Floats:
    """Standard normals in that shape: evenly spread over the draws, and shuffled apart."""
    spread = np.array([NormalDist().inv_cdf((rank + 1) / (draws + 1)) for rank in range(draws)])
    return np.random.default_rng(0).permuted(np.tile(spread[:, None], (scored_classes, 1, factors)), axis=1)


def _share_out_errors(drawn: Floats, groups: _Groups, random: np.random.Generator) -> Floats:
    """The open rows' confusion matrices. A row has one label, so each wrong prediction is another class's miss.

    Rescales the misses in `drawn` to agree.
    """
    cells, is_open, classes = groups.expected.cells, ~groups.known, groups.expected.cells.classes
    expected = confusion(cells, groups.expected.positives * is_open, groups.expected.negatives)
    hits, misses = drawn[:, :, 1].sum(axis=-1), drawn[:, :, 0].sum(axis=-1)
    rows = groups.open_weights[:, 1].sum(axis=-1)
    errors = np.maximum(rows - hits, 0)
    # A class's drawn misses tilt its share; the half row keeps one that drew none in the running.
    squares = totals(cells.squares * is_open * (cells.scored == 0), (cells.predicted,), (classes,))
    row_weight = np.maximum(rows, TINY) / _effective_rows(rows, squares)
    tilt = (misses + row_weight.max() / 2) / (misses[0] + row_weight.max() / 2)
    shares = (expected.T + 1e-100) * (1 - np.eye(classes)) * tilt[:, None, :]
    shares /= shares.sum(axis=-1, keepdims=True)
    trials = np.maximum(np.rint(errors / row_weight), 1).astype(np.int64)
    wrong = (random.multinomial(trials, shares) * (errors / trials)[..., None]).transpose(0, 2, 1)
    wrong[0] = expected * (1 - np.eye(classes))
    profile = np.where(misses[..., None] > 0, drawn[:, :, 0], drawn[0, :, 0])
    drawn[:, :, 0] = profile / np.maximum(profile.sum(axis=-1, keepdims=True), TINY) * wrong.sum(axis=-1)[..., None]
    return wrong + hits[:, :, None] * np.eye(classes)
