"""Penalised logistic regression on counts, for coefficients (height, *slopes) of a spline."""

from dataclasses import dataclass

import numpy as np

from core.bins import Floats, Mask, sigmoid
from core.spline_settings import SplineSettings

_L1_ROUNDING = 1e-3  # |bend| is rounded off within this of 0, so that every solver has a gradient
_STEP_SIZES = 0.5 ** np.arange(40)


def log_loss(logits: Floats, positives: Floats, negatives: Floats) -> float:
    """Summed over rows, not averaged."""
    return float(positives @ np.logaddexp(0, -logits) + negatives @ np.logaddexp(0, logits))


@dataclass(frozen=True, eq=False)
class Problem:
    """Log loss, plus a penalty on bends, plus a weak normal prior that keeps separable data finite. Convex."""

    design: Floats  # [point, coefficient]
    positives: Floats
    negatives: Floats
    bends: Floats  # [bend, coefficient], each of prior variance 1 / strength
    prior_mean: Floats
    prior_precision: Floats  # [coefficient, coefficient]
    strength: float
    settings: SplineSettings

    def cost(self, coefficients: Floats) -> float:
        bends, offset = self.bends @ coefficients, coefficients - self.prior_mean
        if self.settings.penalty == "l2":
            penalty = self.strength * (bends @ bends) / 2
        else:
            penalty = np.sqrt(2 * self.strength) * np.hypot(bends, _L1_ROUNDING).sum()
        misfit = log_loss(self.design @ coefficients, self.positives, self.negatives)
        return float(misfit + penalty + offset @ self.prior_precision @ offset / 2)

    def gradient(self, coefficients: Floats) -> Floats:
        logits = self.design @ coefficients
        excess = self.negatives * sigmoid(logits) - self.positives * sigmoid(-logits)
        pull = self.stiffness(coefficients) * (self.bends @ coefficients)
        return excess @ self.design + pull @ self.bends + self.prior_precision @ (coefficients - self.prior_mean)

    def stiffness(self, coefficients: Floats) -> Floats | float:
        """Of the quadratic penalty that touches this one here, and nowhere lies below it."""
        if self.settings.penalty == "l2":
            return self.strength
        return np.sqrt(2 * self.strength) / np.hypot(self.bends @ coefficients, _L1_ROUNDING)

    def information(self, coefficients: Floats) -> Floats:
        logits = self.design @ coefficients
        return (self.positives + self.negatives) * sigmoid(logits) * sigmoid(-logits)

    def curvature(self, coefficients: Floats, stiffness: Floats | float) -> Floats:
        of_data = (self.design.T * self.information(coefficients)) @ self.design
        return of_data + (self.bends.T * stiffness) @ self.bends + self.prior_precision

    @property
    def bounded(self) -> Mask:
        """The coefficients that may not be negative."""
        return (np.arange(len(self.prior_mean)) > 0) & bool(self.settings.monotone)


def solve(problem: Problem, start: Floats) -> tuple[Floats, bool]:
    """The best coefficients, and whether they were reached within the iteration limit."""
    return _newton(problem, start) if problem.settings.solver == "newton" else _scipy(problem, start)


def _newton(problem: Problem, coefficients: Floats) -> tuple[Floats, bool]:
    cost = problem.cost(coefficients)
    for _ in range(problem.settings.max_iter):
        curvature = problem.curvature(coefficients, problem.stiffness(coefficients))
        floor = np.where(problem.bounded, -coefficients, -np.inf)
        step = _bounded_step(curvature, problem.gradient(coefficients), floor)
        size, lowered = _backtrack(problem, coefficients, step, cost)
        coefficients, gain, cost = coefficients + size * step, cost - lowered, lowered
        if gain <= problem.settings.tol:
            return coefficients, True
    return coefficients, False


def _backtrack(problem: Problem, coefficients: Floats, step: Floats, cost: float) -> tuple[float, float]:
    for size in _STEP_SIZES:
        if (lowered := problem.cost(coefficients + size * step)) <= cost:
            return size, lowered
    return 0.0, cost


def _bounded_step(curvature: Floats, gradient: Floats, floor: Floats) -> Floats:
    """Minimise a quadratic over steps at or above `floor`, by the active-set method."""
    if np.isinf(floor).all():
        return np.asarray(np.linalg.solve(curvature, -gradient), dtype=np.float64)
    step, held = np.zeros_like(gradient), floor == 0
    for _ in range(4 * len(step)):
        free, move = ~held, np.zeros_like(step)
        move[free] = np.linalg.solve(curvature[np.ix_(free, free)], -(gradient + curvature @ step)[free])
        room = np.divide(floor - step, move, out=np.full_like(step, np.inf), where=move < 0)
        step = np.maximum(step + min(room.min(), 1) * move, floor)
        if room.min() < 1:
            held[room.argmin()] = True
            continue
        push = np.where(held, gradient + curvature @ step, 0)
        if push.min() > -1e-9:
            break
        held[push.argmin()] = False
    return step


def _scipy(problem: Problem, start: Floats) -> tuple[Floats, bool]:
    from scipy.optimize import minimize  # slow to import, and the default solver does without it

    settings = problem.settings
    curvature = problem.curvature(start, problem.stiffness(start))
    # These methods crawl on a badly scaled problem. Bounds survive only a scaling of each coefficient alone.
    if settings.monotone:
        scaling = np.diag(np.diag(curvature) ** -0.5)
    else:
        scaling = np.linalg.inv(np.linalg.cholesky(curvature)).T
    offset = problem.cost(start)
    found = minimize(
        lambda scaled: (problem.cost(scaling @ scaled) - offset, problem.gradient(scaling @ scaled) @ scaling),
        np.linalg.solve(scaling, start),
        jac=True,
        method=settings.solver,
        bounds=[(0 if bounded else None, None) for bounded in problem.bounded],
        tol=settings.tol,
        options={"maxfun" if settings.solver == "TNC" else "maxiter": settings.max_iter},
    )
    return scaling @ found.x, bool(found.success)
