"""Every option of the spline fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from core.errors import InputError

PENALTIES = ("l2", "l1")
SOLVERS = ("newton", "L-BFGS-B", "SLSQP", "TNC")
MAX_KNOTS = 200


@dataclass(frozen=True)
class SplineSettings:
    """docs/calibration.md explains each. Settings that exist are valid."""

    penalty: str = "l2"
    solver: str = "newton"
    n_knots: int = 30
    added_knots: Sequence[float] = ()
    endpoint_knots: bool = True
    strengths: Sequence[float] = tuple(10 ** (half / 2) for half in range(-5, 7))
    folds: int | None = None
    tie_tolerance: float = 1.0
    random_state: int = 0
    max_iter: int = 1000
    tol: float = 1e-6
    unity_prior: bool = True
    unity_prior_weight: float = 2.0
    unity_prior_grid_size: int = 50
    log_odds: bool = True
    epsilon: float | None = None
    monotone: bool = False

    def __post_init__(self) -> None:
        rules = {
            "penalty": (self.penalty in PENALTIES, " or ".join(PENALTIES)),
            "solver": (self.solver in SOLVERS, f"one of {', '.join(SOLVERS)}"),
            "n_knots": (_whole(self.n_knots, 0, MAX_KNOTS), f"a whole number from 0 to {MAX_KNOTS}"),
            "added_knots": (_listed(self.added_knots, 0, 1), f"a list of up to {MAX_KNOTS} scores in [0, 1]"),
            "strengths": (_listed(self.strengths, 1e-6, 1e9) and len(self.strengths) > 0, "a list in [1e-6, 1e9]"),
            "folds": (self.folds is None or _whole(self.folds, 2, 100), "None or a whole number from 2 to 100"),
            "tie_tolerance": (_within(self.tie_tolerance, 0), "0 or more"),
            "random_state": (_whole(self.random_state, 0), "a whole number, 0 or more"),
            "max_iter": (_whole(self.max_iter, 1), "a whole number, 1 or more"),
            "tol": (_within(self.tol, 0) and self.tol > 0, "above 0"),
            "unity_prior_weight": (_within(self.unity_prior_weight, 0), "0 or more"),
            "unity_prior_grid_size": (_whole(self.unity_prior_grid_size, 2, 10_000), "a whole number from 2 to 10000"),
            "epsilon": (self.epsilon is None or _within(self.epsilon, 1e-300, 0.25), "None or in (0, 0.25]"),
        }
        for switch in ("endpoint_knots", "unity_prior", "log_odds", "monotone"):
            rules[switch] = (getattr(self, switch) in (True, False), "True or False")
        for name, (valid, rule) in rules.items():
            if not valid:
                raise InputError(f"{name} must be {rule}, not {' '.join(repr(getattr(self, name)).split())}")
        if self.n_knots + len(set(self.added_knots)) < 2:
            raise InputError("a spline needs 2 knots or more: raise n_knots or give added_knots")

    def to_json(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in vars(self).items()}


def _plain(value: Any) -> Any:
    """From numpy's arrays and numbers too."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if hasattr(value, "__len__") and not isinstance(value, str) else value


def _within(value: float, low: float, high: float = math.inf) -> bool:
    return issubclass(type(value), Real) and math.isfinite(value) and low <= value <= high


def _whole(value: int, low: int, high: float = math.inf) -> bool:
    return issubclass(type(value), Integral) and _within(value, low, high)


def _listed(values: Sequence[float], low: float, high: float) -> bool:
    return hasattr(values, "__len__") and len(values) <= MAX_KNOTS and all(_within(v, low, high) for v in values)
