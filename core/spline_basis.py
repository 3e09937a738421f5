"""Cubic splines, written as a height at the first knot and a run of slopes.

In that form a spline is straight where neighbouring slopes are equal, and rises wherever none is negative.
"""

import numpy as np

from core.bins import Floats, sigmoid


def on_axis(logits: Floats, log_odds: bool) -> Floats:
    """Scores on the scale that the spline is a cubic in."""
    return logits if log_odds else sigmoid(logits)


def basis(points: Floats, knots: Floats) -> Floats:
    """[point, len(knots) + 2]: times (height, *slopes), the spline. It goes on straight past the end knots."""
    inside = np.clip(points, knots[0], knots[-1])
    padded = np.r_[[knots[0]] * 3, knots, [knots[-1]] * 3]
    columns = np.cumsum(_b_splines(inside, padded)[:, ::-1], axis=1)[:, ::-1]
    columns[:, 1:] *= (padded[4:-1] - padded[1:-4]) / 3
    columns[:, 1] += np.minimum(points - inside, 0)
    columns[:, -1] += np.maximum(points - inside, 0)
    return np.ascontiguousarray(columns)


def spline(points: Floats, knots: Floats, coefficients: Floats) -> Floats:
    """`basis(points, knots) @ coefficients`, in memory that does not grow with the number of knots."""
    nodes, widths = np.linspace(0, 1, 4), np.diff(knots)
    samples = basis((knots[:-1, None] + widths[:, None] * nodes).ravel(), knots) @ coefficients
    cubic, square, linear, constant = np.linalg.solve(np.vander(nodes), samples.reshape(-1, 4).T)
    inside = np.clip(points, knots[0], knots[-1])
    piece = np.searchsorted(knots[1:-1], inside)
    t = (inside - knots[piece]) / widths[piece]
    straight = (points - inside) * np.where(points < inside, coefficients[1], coefficients[-1])
    return ((cubic[piece] * t + square[piece]) * t + linear[piece]) * t + constant[piece] + straight


def _b_splines(points: Floats, padded: Floats) -> Floats:
    """The Cox-de Boor recursion, from steps up to cubics."""
    piece = np.searchsorted(padded[4:-4], points, side="right") + 3
    values = (piece[:, None] == np.arange(len(padded) - 1)).astype(np.float64)
    for degree in (1, 2, 3):
        widths = padded[degree:] - padded[:-degree]
        rising = values * (points[:, None] - padded[:-degree]) / np.where(widths > 0, widths, 1)
        values = rising[:, :-1] + (values - rising)[:, 1:]
    return values
