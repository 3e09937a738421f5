"""How drift unfolds in time: a sum of mean-reverting (Ornstein-Uhlenbeck) processes, each slower than the last."""

import numpy as np

from core.bins import Floats

SCALE_RATIO = 4.0
MOST_SCALES = 10


def time_scales(spans_ms: Floats) -> Floats:
    """A ladder from well within the shortest block to well beyond all the time that the blocks cover."""
    lengths = spans_ms[:, 1] - spans_ms[:, 0]
    fastest, slowest = lengths.min() / SCALE_RATIO, lengths.sum() * SCALE_RATIO
    rungs = min(round(np.log(slowest / fastest) / np.log(SCALE_RATIO)) + 1, MOST_SCALES)
    return np.geomspace(fastest, slowest, rungs)


def covariances(left: Floats, right: Floats, scales_ms: Floats) -> Floats:
    """By [scale, left span, right span], the covariance of a unit process's averages over two spans of time."""
    scale = scales_ms[:, None, None]
    (start, end), (other_start, other_end) = left.T[:, :, None], right.T[:, None, :]

    def decay(gap: Floats) -> Floats:
        return np.expm1(-np.abs(gap) / scale)

    overlap = np.maximum(np.minimum(end, other_end) - np.maximum(start, other_start), 0)
    ends = decay(end - other_start) + decay(start - other_end) - decay(start - other_start) - decay(end - other_end)
    return scale * (2 * overlap + scale * ends) / ((end - start) * (other_end - other_start))
