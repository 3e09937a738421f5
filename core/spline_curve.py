"""Fit one class's curve: a fit for each penalty strength, cross-validation among them, and the doubt that is left."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.bins import Floats, sigmoid
from core.calibrator import FACTORS, Curve
from core.spline_basis import basis, on_axis
from core.spline_points import Points
from core.spline_settings import SplineSettings
from core.spline_solver import Problem, log_loss, solve

_HEIGHT_PRIOR_SD = 30.0
_RISE_PRIOR_SD = 5.0  # of the log-odds gained over one standard deviation of the scores


@dataclass(frozen=True, eq=False)
class _Fit:
    problem: Problem
    coefficients: Floats
    converged: bool

    @cached_property
    def posterior(self) -> Floats:
        """The coefficients' covariance. An L1 penalty counts as the L2 penalty of the same prior variance."""
        curvature = self.problem.curvature(self.coefficients, self.problem.strength)
        return np.asarray(np.linalg.inv(curvature), dtype=np.float64)


def fit_curve(points: Points, settings: SplineSettings) -> Curve:
    problem = _problem(points, settings)
    fits = _path(problem)
    if settings.folds is None:
        losses = np.array([_leave_one_out(fit, points) for fit in fits])
    else:
        losses = _k_fold(problem, points, settings.folds)
    best = fits[int(np.argmax(losses <= losses.min() + settings.tie_tolerance))]  # the smoothest comes first

    # Every strength that the data cannot rule out has a say, which brings the smoothing bias into the doubt.
    says = np.exp(losses.min() - losses)
    errors = [_squared_error(fit, best, points) for fit in fits]
    anchors = np.unique(np.r_[points.span[0], points.logits[2:-2:5].clip(*points.span), _even(points.span, 12)[1:]])
    doubt = _doubt(np.average(errors, axis=0, weights=says), best, anchors, points)
    log_odds, strength = bool(settings.log_odds), best.problem.strength
    return Curve(log_odds, points.knots, best.coefficients, points.limits, anchors, doubt, strength, best.converged)


def _even(span: Floats, count: int) -> Floats:
    """Log-odds across the span, spaced as the bins are."""
    low, high = np.arcsinh(span)
    return np.r_[span[0], np.sinh(np.linspace(low, high, count)[1:-1]), span[1]]


def _problem(points: Points, settings: SplineSettings) -> Problem:
    """The rows come first, then the unity prior: made-up rows whose scores are exactly right."""
    grid = _even(points.span, settings.unity_prior_grid_size)
    made_up = sigmoid(np.stack([grid, -grid])) * settings.unity_prior * settings.unity_prior_weight / len(grid)
    positives, negatives = np.hstack([points.counts, made_up])
    axis = on_axis(np.r_[points.logits, grid], settings.log_odds)
    design, rows = basis(axis, points.knots), positives + negatives

    # Measured against the scores' own spread, the priors suit narrow, wide and tiny scores alike.
    spread = max(float(np.sqrt(np.cov(axis, aweights=rows, ddof=0))), np.ptp(points.knots) / 20)
    slopes = np.eye(design.shape[1])[1:]
    height, rise = rows @ design / rows.sum(), slopes.mean(axis=0) * spread
    precision = np.outer(height, height) / _HEIGHT_PRIOR_SD**2 + np.outer(rise, rise) / _RISE_PRIOR_SD**2
    bends = np.diff(slopes, axis=0) * spread * np.sqrt(len(points.knots) / 30)
    level = np.r_[np.log(positives.sum() / negatives.sum()), np.zeros(len(slopes))]
    return Problem(design, positives, negatives, bends, level, precision, 0.0, settings)


def _path(problem: Problem) -> list[_Fit]:
    """From the smoothest fit to the roughest, each starting at the one before."""
    fits, coefficients = [], problem.prior_mean
    for strength in sorted(set(problem.settings.strengths), reverse=True):
        problem = replace(problem, strength=float(strength))
        coefficients, converged = solve(problem, coefficients)
        fits.append(_Fit(problem, coefficients, converged))
    return fits


def _leave_one_out(fit: _Fit, points: Points) -> float:
    """The log loss of each row under a fit without it, which is one Newton step away."""
    design = fit.problem.design[: len(points.logits)]
    logits, leverage = design @ fit.coefficients, ((design @ fit.posterior) * design).sum(axis=1)
    misses = sigmoid(np.stack([-logits, logits]))
    pull = np.minimum(points.row_weights, points.counts) * leverage
    shifts = pull * misses / np.maximum(1 - pull * misses.prod(axis=0), 1e-6)
    return float((points.counts * np.logaddexp(0, np.stack([-logits, logits]) + shifts)).sum())


def _k_fold(problem: Problem, points: Points, folds: int) -> Floats:
    """The held-out log loss of each strength. Each count is dealt out to the folds as the rows it stands for."""
    rows = np.maximum(np.rint(points.counts / points.row_weights), 1).astype(np.int64)
    dealt = np.random.default_rng(problem.settings.random_state).multinomial(rows, np.full(folds, 1 / folds))
    made_up = len(problem.design) - len(points.logits)
    losses = []
    for held_out in np.moveaxis(dealt, -1, 0) / rows * points.counts:
        positives, negatives = np.pad(held_out, [(0, 0), (0, made_up)])
        rest = replace(problem, positives=problem.positives - positives, negatives=problem.negatives - negatives)
        losses.append([log_loss(problem.design @ fit.coefficients, positives, negatives) for fit in _path(rest)])
    return np.sum(losses, axis=0)


def _squared_error(fit: _Fit, best: _Fit, points: Points) -> Floats:
    """Of the best fit's coefficients, if `fit` has the right strength. Uneven weights make it a sandwich."""
    design = fit.problem.design[: len(points.logits)]
    logits = design @ fit.coefficients
    dispersion = (points.row_weights * sigmoid(np.stack([-logits, logits]))).sum(axis=0)
    extra = (design.T * (dispersion - 1) * fit.problem.information(fit.coefficients)[: len(design)]) @ design
    gap = fit.coefficients - best.coefficients
    return fit.posterior + fit.posterior @ extra @ fit.posterior + np.outer(gap, gap)


def _doubt(covariance: Floats, best: _Fit, anchors: Floats, points: Points) -> Floats:
    """[anchor, factor]: the directions that move sums over score ranges most, stretched to each anchor's variance."""
    variances, directions = np.linalg.eigh(covariance)
    root = directions * np.sqrt(np.maximum(variances, 0))
    size = len(points.logits)
    moved = best.problem.information(best.coefficients)[:size, None] * (best.problem.design[:size] @ root)
    sums = np.vstack([np.cumsum(moved, axis=0), np.cumsum(moved[::-1], axis=0)])
    leading = np.linalg.eigh(sums.T @ sums).eigenvectors[:, ::-1][:, :FACTORS]
    whole = basis(on_axis(anchors, best.problem.settings.log_odds), points.knots) @ root
    kept = whole @ leading
    kept *= np.copysign(1, kept[0])  # an eigenvector's sign is arbitrary
    kept *= np.linalg.norm(whole, axis=1, keepdims=True) / np.linalg.norm(kept, axis=1, keepdims=True)
    return np.pad(kept, [(0, 0), (0, FACTORS - kept.shape[1])])
