"""The few ways in which one class's calibration can move: a shift, a slope and smooth bends, in log-odds."""

from dataclasses import dataclass

import numpy as np

from core.bins import TINY, Floats, Ints, sigmoid

SHAPES = 4
GROUPS = 32
REACH = 4.0  # in spreads from the centre; beyond it, shapes are flat rather than extrapolated
LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Shapes:
    """Functions of calibrated log-odds, scaled to where labels are informative, so that each has a size near 1."""

    centre: float
    spread: float
    usual_logit: float  # of the mean calibrated score
    row_variance: float  # of those log-odds, times the number of rows in the mean

    @classmethod
    def around(cls, logits: Floats, rows: Floats) -> "Shapes":
        chances = sigmoid(logits)
        information = rows * chances * (1 - chances) + TINY
        centre = np.average(logits, weights=information)
        spread = np.sqrt(np.average((logits - centre) ** 2, weights=information))
        usual_logit = mean_logit(rows @ chances, rows.sum())
        usual = sigmoid(usual_logit)
        row_variance = np.average((chances - usual) ** 2, weights=rows) / (usual * (1 - usual)) ** 2
        return cls(float(centre), max(float(spread), LEAST_SPREAD), float(usual_logit), max(float(row_variance), 1e-6))

    def _position(self, logits: Floats) -> Floats:
        return np.clip((logits - self.centre) / self.spread, -REACH, REACH)

    def at(self, logits: Floats) -> Floats:
        """The value of every shape, on a new last axis. The bends are bounded, and orthogonal to a line."""
        z = self._position(logits)
        bell = np.exp(-z * z / 2)
        bends = 3.6 * (bell - np.sqrt(0.5)), 3.8 * z * (bell - np.sqrt(0.125))
        return np.stack([np.ones_like(z), z, *bends], axis=-1)

    def group_of(self, logits: Floats) -> Ints:
        """Groups of log-odds so narrow that every shape is nearly constant within one."""
        return np.minimum(((self._position(logits) + REACH) * (GROUPS / 2 / REACH)).astype(np.int64), GROUPS - 1)


def mean_logit(expected: Floats, rows: Floats) -> Floats:
    """The log-odds of `expected` positives in `rows`, which is 0 where there are no rows."""
    tiny = 1e-12 * rows + TINY
    return np.log((expected + tiny) / (np.maximum(rows - expected, 0) + tiny))
