"""Spline calibration as a scikit-learn estimator."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from core.bins import Floats
from core.errors import InputError
from core.spline_fit import DEFAULTS, fit_rows
from core.spline_settings import SplineSettings
from monitor.arrays import (
    as_columns,
    distinct_labels,
    probabilities_of,
    require_class_order,
    scored_columns,
    weights_of,
)

_ROWS_AT_ONCE = 32_768  # so that the working arrays stay in the processor's cache


class SplineCalibrator(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns a classifier's scores into probabilities with a cubic spline (Lucena, arXiv:1809.07751).

    Scores are one column for the positive class, or one column for each class in sorted order, as `predict_proba`
    gives them. `classes` names the columns where their order is another. `positive` names the label that a single
    column is the probability of; it is needed unless the labels are 0 and 1, or False and True.
    docs/calibration.md explains the other options.

    >>> rng = np.random.default_rng(0)
    >>> scores = rng.random(50_000)
    >>> labels = rng.random(50_000) < scores**2
    >>> SplineCalibrator().fit(scores, labels).calibrate([0.3, 0.9]).round(1)
    array([0.1, 0.8])
    """

    def __init__(
        self,
        *,
        positive: Hashable | None = None,
        classes: Sequence[Hashable] | None = None,
        penalty: str = DEFAULTS.penalty,
        solver: str = DEFAULTS.solver,
        n_knots: int = DEFAULTS.n_knots,
        added_knots: Sequence[float] = DEFAULTS.added_knots,
        endpoint_knots: bool = DEFAULTS.endpoint_knots,
        strengths: Sequence[float] = DEFAULTS.strengths,
        folds: int | None = DEFAULTS.folds,
        tie_tolerance: float = DEFAULTS.tie_tolerance,
        random_state: int = DEFAULTS.random_state,
        max_iter: int = DEFAULTS.max_iter,
        tol: float = DEFAULTS.tol,
        unity_prior: bool = DEFAULTS.unity_prior,
        unity_prior_weight: float = DEFAULTS.unity_prior_weight,
        unity_prior_grid_size: int = DEFAULTS.unity_prior_grid_size,
        log_odds: bool = DEFAULTS.log_odds,
        epsilon: float | None = DEFAULTS.epsilon,
        monotone: bool = DEFAULTS.monotone,
    ) -> None:
        self.positive = positive
        self.classes = classes
        self.penalty = penalty
        self.solver = solver
        self.n_knots = n_knots
        self.added_knots = added_knots
        self.endpoint_knots = endpoint_knots
        self.strengths = strengths
        self.folds = folds
        self.tie_tolerance = tie_tolerance
        self.random_state = random_state
        self.max_iter = max_iter
        self.tol = tol
        self.unity_prior = unity_prior
        self.unity_prior_weight = unity_prior_weight
        self.unity_prior_grid_size = unity_prior_grid_size
        self.log_odds = log_odds
        self.epsilon = epsilon
        self.monotone = monotone

    def fit(self, scores: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Sets `classes_`, `calibrator_`, and `knots_` and `strength_`, which are lists by class in multiclass."""
        settings = SplineSettings(**{name: getattr(self, name) for name in vars(DEFAULTS)})
        columns = as_columns(probabilities_of(scores))
        found, codes = distinct_labels(labels, len(columns))
        classes = self._classes(found, columns.shape[1])
        require_class_order(scores, classes)
        indexes = np.array([classes.index(label) for label in found])[codes]
        weights = None if sample_weight is None else weights_of(sample_weight, len(columns))
        names = [str(label) for label in classes]
        self.calibrator_ = fit_rows(scored_columns(columns, len(classes)), indexes, names, weights, settings)
        self.classes_, self.n_features_in_ = np.array(classes), columns.shape[1]
        curves = self.calibrator_.curves
        self.knots_ = curves[0].knot_scores if len(curves) == 1 else [curve.knot_scores for curve in curves]
        self.strength_ = curves[0].strength if len(curves) == 1 else [curve.strength for curve in curves]
        if not all(curve.converged for curve in curves):
            warnings.warn(f"{self.solver} did not converge: raise max_iter or tol", ConvergenceWarning, stacklevel=2)
        return self

    def calibrate(self, scores: ArrayLike) -> Floats:
        """Probabilities, in the shape that the scores came in."""
        given = probabilities_of(scores)
        probabilities = self.predict_proba(scores)
        return probabilities if probabilities.shape == given.shape else probabilities[:, 1].reshape(given.shape)

    def transform(self, scores: ArrayLike) -> Floats:
        return self.calibrate(scores)

    def predict_proba(self, scores: ArrayLike) -> Floats:
        """One column for each of `classes_`."""
        check_is_fitted(self)
        require_class_order(scores, self.classes_)
        columns = scored_columns(as_columns(probabilities_of(scores)), len(self.classes_))
        parts = np.array_split(columns, 1 + len(columns) // _ROWS_AT_ONCE)
        calibrated = np.concatenate([self.calibrator_.calibrate(part) for part in parts])
        return np.hstack([1 - calibrated, calibrated]) if len(self.classes_) == 2 else calibrated

    def predict(self, scores: ArrayLike) -> NDArray[Any]:
        """The likeliest class."""
        likeliest = self.predict_proba(scores).argmax(axis=1)
        return self.classes_[likeliest]

    def _classes(self, found: list[Any], columns: int) -> list[Any]:
        """In the order of the score columns; with one column, (negative, positive)."""
        classes = found if self.classes is None else list(self.classes)
        if strays := [label for label in found if label not in classes]:
            raise InputError(f"label {strays[0]!r} is not among classes {classes}")
        if len(classes) < 2:
            raise InputError(f"calibration needs rows of every class, and the labels hold only {classes}")
        if len(classes) != max(columns, 2):
            raise InputError(f"the labels have {len(classes)} classes, but the scores have {columns} column(s)")
        if self.positive is not None and self.positive not in classes:
            raise InputError(f"positive={self.positive!r} is not among the labels {classes}")
        if columns > 1:
            if self.positive is not None and classes[1:] != [self.positive]:
                raise InputError(
                    f"the score columns are taken to be {classes}, and of two the second is positive; "
                    f"give only the column of {self.positive!r}, or say the columns' order with classes="
                )
            return classes
        if self.positive is None and set(classes) != {0, 1}:
            raise InputError(f"say which of the labels {classes} the score is the probability of, with positive=")
        return sorted(classes, key=lambda label: label == (1 if self.positive is None else self.positive))
