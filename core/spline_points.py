"""From one class's labelled bins to the knots and the few hundred points that its spline is fitted on."""

from dataclasses import dataclass

import numpy as np

from core.bins import BIN_LOGITS, BINS, MAX_LOGIT, Floats, logit
from core.spline_basis import on_axis
from core.spline_settings import SplineSettings

_CERTAIN_GAP = 1.0  # in log-odds, from the most extreme other score to a score of exactly 0 or 1
_MIN_SPAN = 1e-6
_POOLS = 320
_EVEN_SHARE = 0.3  # of knots and pools that are spread over the range; the rest follow the rows


@dataclass(frozen=True, eq=False)
class Points:
    """Counts at rising log-odds, scaled so that they carry the information of that many unweighted rows."""

    logits: Floats
    counts: Floats  # [label, point], positives first
    row_weights: Floats  # [label, point]: what one row adds to its count
    limits: Floats
    span: Floats  # the lowest and highest log-odds, never equal
    knots: Floats


def points_of(counts: Floats, squares: Floats, settings: SplineSettings) -> Points:
    """`counts` and `squares` are [label, bin] sums of weights and of their squares, positives first."""
    occupied = np.flatnonzero(counts.sum(axis=0))
    limits = _limits(BIN_LOGITS[occupied[(occupied > 0) & (occupied < BINS - 1)]], counts, settings.epsilon)
    logits = np.clip(BIN_LOGITS[occupied], *limits)
    scale = _information_per_weight(counts.sum(axis=1), squares.sum(axis=1))
    counts, squares = counts[:, occupied] * scale, squares[:, occupied] * scale**2
    span = np.array([logits[0], max(logits[-1], logits[0] + _MIN_SPAN)])
    ranks = _ranks(logits, counts.sum(axis=0), span)

    starts = np.flatnonzero(np.diff((ranks * _POOLS).astype(int), prepend=-1))
    pooled, squares = np.add.reduceat(counts, starts, axis=1), np.add.reduceat(squares, starts, axis=1)
    centres = np.add.reduceat(logits * counts.sum(axis=0), starts) / pooled.sum(axis=0)
    typical = squares.sum(axis=1, keepdims=True) / pooled.sum(axis=1, keepdims=True)
    row_weights = np.divide(squares, pooled, out=typical * np.ones_like(pooled), where=pooled > 0)
    return Points(centres, pooled, row_weights, limits, span, _knots(logits, ranks, limits, settings))


def _limits(uncertain: Floats, counts: Floats, epsilon: float | None) -> Floats:
    """Where scores of 0 and 1 stand. Left at the far ends, they would have all the leverage."""
    if epsilon is not None:
        return logit(np.array([epsilon])) * np.array([1, -1])
    low, high = (uncertain[0], uncertain[-1]) if len(uncertain) else (0, 0)
    near = np.clip([low - _CERTAIN_GAP, high + _CERTAIN_GAP], -MAX_LOGIT, MAX_LOGIT)
    return np.where(counts[:, [0, -1]].any(axis=0), near, [-MAX_LOGIT, MAX_LOGIT])


def _information_per_weight(totals: Floats, squares: Floats) -> float:
    """Kish's factor, but for the log-odds of the base rate: few heavy negatives do not devalue many positives."""
    residuals = (totals[::-1] / totals.sum()) ** 2
    return float(totals @ residuals / (squares @ residuals))


def _ranks(logits: Floats, rows: Floats, span: Floats) -> Floats:
    """From 0 to 1: a blend of the quantile and the place in the range, so that thin tails get knots too."""
    steps = np.minimum(rows, rows.sum() / 30) if len(rows) > 1 else rows  # a spike of ties needs only one knot
    quantiles = (np.cumsum(steps) - steps / 2) / steps.sum()
    low, high = np.arcsinh(span)
    return (1 - _EVEN_SHARE) * quantiles + _EVEN_SHARE * (np.arcsinh(logits) - low) / (high - low)


def _knots(logits: Floats, ranks: Floats, limits: Floats, settings: SplineSettings) -> Floats:
    count = settings.n_knots
    levels = np.linspace(0, 1, count) if settings.endpoint_knots else np.arange(1, count + 1) / (count + 1)
    chosen = logits[np.abs(ranks[:, None] - (ranks[0] + levels * np.ptp(ranks))).argmin(axis=0)]
    added = np.clip(logit(np.array(settings.added_knots, dtype=np.float64)), *limits)
    knots = np.unique(on_axis(np.r_[chosen, added], settings.log_odds))
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-9 * np.ptp(knots)]
    return knots if len(knots) > 1 else knots[0] + np.array([0.0, 1.0])
