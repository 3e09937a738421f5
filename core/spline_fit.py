"""Spline calibration (Lucena, arXiv:1809.07751) on binned counts: a fit costs the same for any number of rows."""

from collections.abc import Sequence

import numpy as np

from core.bins import BINS, Floats, Ints, bin_of
from core.calibrator import Calibrator, is_scored, scored_classes
from core.errors import InputError
from core.spline_curve import fit_curve
from core.spline_points import points_of
from core.spline_settings import SplineSettings

DEFAULTS = SplineSettings()
MIN_ROWS = 10


def fit_calibrator(
    positives: Floats,
    negatives: Floats,
    classes: Sequence[str],
    settings: SplineSettings = DEFAULTS,
    *,
    squares: tuple[Floats, Floats] | None = None,
    seen: Ints | None = None,
) -> Calibrator:
    """Fit on [scored class, bin] counts of the rows that are of that class, and of those that are not.

    Where the counts are sums of weights, `squares` has the sums of squared weights, positives first; without it, a
    count of 1 is taken to be worth one row. `seen` is the number of rows, by default the effective number.
    """
    counts = np.stack([positives, negatives], axis=1).astype(np.float64)
    squared = counts if squares is None else np.stack(squares, axis=1).astype(np.float64)
    _check_counts(counts, squared, classes)
    if seen is None:
        effective = np.divide(counts**2, squared, out=np.zeros_like(counts), where=squared > 0)
        seen = np.ceil(effective.sum(axis=1) - 1e-6).astype(np.int64)
    curves = tuple(fit_curve(points_of(*sums, settings), settings) for sums in zip(counts, squared, strict=True))
    return Calibrator(tuple(classes), curves, seen, settings)


def fit_rows(
    scores: Floats,
    labels: Ints,
    classes: Sequence[str],
    weights: Floats | None = None,
    settings: SplineSettings = DEFAULTS,
) -> Calibrator:
    """Fit on [row, scored class] scores in [0, 1], labels that index `classes`, and weights of 0 or more."""
    scored = scores.shape[1]
    is_other = ~is_scored(labels, scored)
    cells = (bin_of(scores) + BINS * (np.arange(scored) + scored * is_other)).ravel()

    def total(values: Floats | None) -> Floats:
        spread = None if values is None else np.repeat(values, scored)
        return np.bincount(cells, spread, 2 * scored * BINS).reshape(2, scored, BINS).astype(np.float64)

    if weights is None:
        positives, negatives = total(None)
        return fit_calibrator(positives, negatives, classes, settings)
    weights = weights / (weights.max(initial=0) or 1)
    weights = np.where(weights > 1e-100, weights, 0)  # so that no square underflows
    sums, squares, seen = total(weights), total(weights**2), total(np.sign(weights)).sum(axis=0).astype(np.int64)
    return fit_calibrator(sums[0], sums[1], classes, settings, squares=(squares[0], squares[1]), seen=seen)


def _check_counts(counts: Floats, squares: Floats, classes: Sequence[str]) -> None:
    if len(set(classes)) != len(classes) or len(classes) < 2:
        raise InputError(f"calibration needs 2 or more distinct classes, not {list(classes)}")
    scored = scored_classes(len(classes))
    if not counts.shape == squares.shape == (scored, 2, BINS):
        raise InputError(f"{len(classes)} classes need {scored} score column(s) of {BINS} bins")
    if not all(np.isfinite(sums).all() and (sums >= 0).all() for sums in (counts, squares)):
        raise InputError("counts must be finite and not negative")
    totals = counts.sum(axis=2)
    rows = totals[0].sum() ** 2 / (squares[0].sum() or 1)
    if rows < MIN_ROWS - 1e-6:
        raise InputError(f"calibration needs {MIN_ROWS} labelled rows or more, and these are worth {rows:.3g}")
    for name, total in zip(classes, totals[0, ::-1] if scored == 1 else totals.min(axis=1), strict=True):
        if total == 0:
            raise InputError(f"calibration needs rows of every class, and none is labelled {name!r}")
