"""Where one class's calibration stands in any span of time: Gaussian-process regression on blocks of labels.

Each shape's coefficient is a constant level, plus drift, plus an effect of how far the scores have moved.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.bins import Floats
from core.learning.blocks import Blocks, Evidence, limited
from core.learning.process import covariances
from core.learning.shapes import SHAPES
from core.learning.variances import MOVE_EFFECTS

MOST_STEPS = 12
TAIL_FREEDOM = 4.0  # degrees of freedom
TOLERANCE = 0.03


@dataclass(frozen=True, eq=False)
class _Solved:
    """The settled evidence, solved once. Vectors over blocks and shapes are flat, with the shape varying fastest."""

    precision: Floats  # of the blocks' estimates, under level and drift
    weights: Floats
    move_weights: Floats  # [block and shape, effect]
    effects: Floats  # of a move of the scores, on each shape
    effect_covariance: Floats


@dataclass(frozen=True, eq=False)
class Forecaster:
    settled: Evidence
    scales_ms: Floats
    variances: Floats  # [shape, time scale]
    level_variances: Floats  # [shape]

    def forecast(self, fresh: Blocks, span_ms: Floats, move: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of the coefficients over a span, given also the blocks that are not yet settled."""
        mean, covariance = self._given_settled(np.vstack([fresh.spans_ms, span_ms]), np.r_[fresh.moves, move])
        if len(fresh):
            mean, covariance = _given_fresh(fresh, mean, covariance)
        return mean[-SHAPES:], covariance[-SHAPES:, -SHAPES:]

    def _given_settled(self, spans_ms: Floats, moves: Floats) -> tuple[Floats, Floats]:
        solved, settled = self._solved, len(self.settled) * SHAPES
        prior = self._prior(spans_ms, np.vstack([self.settled.spans_ms, spans_ms]))
        across, within = prior[:, :settled], prior[:, settled:]
        new_moves = _for_each_shape(moves) - across @ solved.move_weights
        mean = across @ solved.weights + new_moves @ solved.effects
        explained = across @ solved.precision @ across.T
        return mean, within - explained + new_moves @ solved.effect_covariance @ new_moves.T

    def _prior(self, left_ms: Floats, right_ms: Floats) -> Floats:
        by_shape = np.tensordot(self.variances, covariances(left_ms, right_ms, self.scales_ms), 1)
        prior, shape = np.zeros((len(left_ms), SHAPES, len(right_ms), SHAPES)), np.arange(SHAPES)
        prior[:, shape, :, shape] = by_shape + self.level_variances[:, None, None]
        return prior.reshape(len(left_ms) * SHAPES, len(right_ms) * SHAPES)

    @cached_property
    def _solved(self) -> _Solved:
        settled = self.settled
        information = _block_diagonal(settled.information)
        prior = self._prior(settled.spans_ms, settled.spans_ms)
        # In this form, a block may have no information at all about some shape.
        system = np.eye(len(prior)) + _times_blocks(settled.information, prior)
        solution = np.linalg.solve(system, np.column_stack([information, settled.pull.ravel()]))
        precision, weights, moves = solution[:, :-1], solution[:, -1], _for_each_shape(settled.moves)
        move_weights = precision @ moves
        effect_covariance = np.linalg.inv(moves.T @ move_weights + np.diag(MOVE_EFFECTS**-2))
        effects = _where_significant(effect_covariance @ moves.T @ weights, np.diag(effect_covariance))
        return _Solved(precision, weights, move_weights, effects, effect_covariance)


def _given_fresh(fresh: Blocks, mean: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Laplace's approximation, by Newton's method. The fresh blocks' coefficients come first in `mean`.

    Drift comes in bursts, so the prior is a Student's t: fresh labels that surprise it widen it, until they pass.
    """
    size = len(fresh) * SHAPES
    coefficients = expected = mean[:size].reshape(-1, SHAPES)
    widening = 1.0
    for _ in range(MOST_STEPS):
        covariance, evidence = widening * prior, fresh.evidence_near(coefficients)
        informed = _times_blocks(evidence.information, covariance[:size])
        inverse = np.linalg.inv(np.eye(size) + informed[:, :size])
        weights = inverse @ (evidence.pull - np.matvec(evidence.information, expected)).ravel()
        change = covariance[:, :size] @ weights
        step = expected + change[:size].reshape(-1, SHAPES) - coefficients
        surprise, freedom = widening * weights @ change[:size], size - np.trace(inverse)
        wanted = max((TAIL_FREEDOM + surprise) / (TAIL_FREEDOM + freedom), 1)
        if max(np.abs(step).max(), abs(wanted / widening - 1)) < TOLERANCE:
            break
        coefficients, widening = coefficients + limited(step), wanted
    return mean + change, covariance - covariance[:, :size] @ inverse @ informed


def _where_significant(effects: Floats, variances: Floats) -> Floats:
    """Scores may move far beyond anything seen, so an effect within two standard errors of zero must count as zero."""
    return effects * np.maximum(np.tanh(effects**2 / variances / 4 - 1), 0)


def _for_each_shape(moves: Floats) -> Floats:
    return (moves[:, None, None] * np.eye(SHAPES)).reshape(-1, SHAPES)


def _times_blocks(blocks: Floats, matrix: Floats) -> Floats:
    """The product of a block-diagonal matrix, given as its blocks, with a dense one."""
    return (blocks @ matrix.reshape(len(blocks), SHAPES, matrix.shape[1])).reshape(matrix.shape)


def _block_diagonal(blocks: Floats) -> Floats:
    return _times_blocks(blocks, np.eye(len(blocks) * SHAPES))
