"""The arithmetic of the status page's charts: few enough points to draw, and true to the counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.bins import BIN_LOGITS, BIN_LOWER_EDGES, BIN_SCORES, BINS, Floats, Ints, Mask, logit, sigmoid
from core.cells import POSITIVE, Cells
from core.curves import Curves

BREAK = -1  # in place of an index, where a line must not be joined up

_BARS = 40
_BARS_A_BAND = 4
_LEAST_BAND_ROWS = 5
_LEAST_PLAIN_SPREAD = 0.2  # of the middle 90% of scores; any narrower, and a plain axis lumps them together
_Z = 1.96


@dataclass(frozen=True, eq=False)
class ScoreAxis:
    """Bars of equal width, in score or in log-odds. The first and last also hold all scores beyond them."""

    edges: Floats
    is_log_odds: bool

    @classmethod
    def showing(cls, *histograms: Floats) -> "ScoreAxis":
        mixed = sum((each / each.sum() for each in histograms if each.any()), np.zeros(BINS))
        if np.ptp(BIN_SCORES[_quantile_bins(mixed, 0.05)]) >= _LEAST_PLAIN_SPREAD or not mixed[1:-1].any():
            return cls(np.linspace(0, 1, _BARS + 1), False)
        low, high = BIN_LOGITS[1 + _quantile_bins(mixed[1:-1], 0.0001)]  # exact 0s and 1s would stretch the axis
        margin = max((high - low) / _BARS, 0.05)
        return cls(sigmoid(np.linspace(low - margin, high + margin, _BARS + 1)), True)

    def shares(self, histogram: Floats) -> Floats:
        """A bin that straddles an edge is split, or the bars would ripple."""
        below = np.interp(logit(self.edges[1:-1]), logit(BIN_LOWER_EDGES), histogram.cumsum() - histogram)
        return np.maximum(np.diff(np.r_[0, below / histogram.sum(), 1]), 0)

    def bands(self, bins: Ints) -> Ints:
        return np.searchsorted(self.edges[_BARS_A_BAND:-1:_BARS_A_BAND], BIN_SCORES[bins], side="right")


class Reliability(NamedTuple):
    """For each band of scores with enough labels: its mean score, and its share of positives with a 95% interval."""

    score: Floats
    rate: Floats
    lower: Floats
    upper: Floats
    rows: Floats


def reliability_of_labels(axis: ScoreAxis, sample: Cells, scored_class: int) -> Reliability:
    cells = sample[sample.scored == scored_class]
    positives = cells.weights * (cells.outcomes == POSITIVE)
    return _reliability(axis, cells.bins, positives, cells.weights, cells.counts)


def reliability_of_histograms(axis: ScoreAxis, positives: Floats, negatives: Floats) -> Reliability:
    rows = positives + negatives
    bins = np.flatnonzero(rows)
    return _reliability(axis, bins, positives[bins], rows[bins], rows[bins])


def spaced(curves: Curves, most_points: int) -> Curves:
    """Some of the thresholds, evenly spaced along the curves, with both ends."""
    if len(curves.thresholds) <= most_points:
        return curves
    steps = sum(abs(np.diff(each)) for each in (curves.false_positive_rate, curves.recall, curves.precision))
    travelled = np.r_[0, np.cumsum(steps)]
    inner = np.searchsorted(travelled, np.linspace(0, travelled[-1], most_points)[:-1])
    kept = np.unique(np.r_[inner, len(travelled) - 1])
    return Curves(*(column[kept] for column in vars(curves).values()))


def thinned(times: Floats, columns: Floats, stretches: int) -> Ints:
    """The indices of the points to draw, with BREAK wherever a value is missing (NaN) between two of them.

    In each of so many equal stretches of time, every one of `columns` [column, point] keeps its lowest and its
    highest point, so no dip or spike is lost. A stretch with a gap also keeps its first and last.
    """
    is_missing = np.isnan(columns.sum(axis=0))
    kept = known = np.flatnonzero(~is_missing)
    missing_before = is_missing.cumsum()
    if len(known) > 2 * len(columns) * stretches:
        cuts = np.searchsorted(times[known], np.linspace(times[known[0]], times[known[-1]], stretches + 1)[1:-1])
        parts = (part for part in np.split(known, cuts) if len(part))
        kept = np.unique(np.concatenate([known[[0, -1]], *(_extremes(part, columns, is_missing) for part in parts)]))
    return np.insert(kept, np.flatnonzero(np.diff(missing_before[kept])) + 1, BREAK)


def _extremes(part: Ints, columns: Floats, is_missing: Mask) -> Ints:
    ends = [0, len(part) - 1] if is_missing[max(part[0] - 1, 0) : part[-1] + 2].any() else []
    return part[[*columns[:, part].argmin(axis=1), *columns[:, part].argmax(axis=1), *ends]]


def _quantile_bins(histogram: Floats, tail: float) -> Ints:
    return np.searchsorted(histogram.cumsum(), np.array([tail, 1 - tail]) * histogram.sum())


def _reliability(axis: ScoreAxis, bins: Ints, positives: Floats, weights: Floats, counts: Floats) -> Reliability:
    columns = counts, weights, weights**2 / counts, weights * BIN_SCORES[bins], positives
    sums = np.array([np.bincount(axis.bands(bins), column) for column in columns])
    rows, weight, squares, scores, found = sums[:, (sums[0] >= _LEAST_BAND_ROWS) & (sums[1] > 0)]
    rate = found / weight
    return Reliability(scores / weight, rate, *_wilson(rate, weight**2 / squares), rows)


def _wilson(rate: Floats, rows: Floats) -> tuple[Floats, Floats]:
    centre, reach = rate + _Z**2 / (2 * rows), _Z * np.sqrt(rate * (1 - rate) / rows + (_Z / (2 * rows)) ** 2)
    lower, upper = ((centre + side * reach) / (1 + _Z**2 / rows) for side in (-1, 1))
    return np.clip(lower, 0, rate), np.clip(upper, rate, 1)
