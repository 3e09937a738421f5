"""The fixed score bins. Every histogram shares them, so any two can be added.

They are even in asinh(log-odds): fine near 0.5, and still able to rank scores near 1e-9.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

BINS = 4096
MAX_LOGIT = 40.0
TINY = 1e-300  # to divide by, in place of 0
_BINS_PER_UNIT = BINS / (2 * np.arcsinh(MAX_LOGIT))


def logit(scores: Floats) -> Floats:
    """Log-odds, held within the bins' range so that 0 and 1 stay finite."""
    with np.errstate(divide="ignore"):
        return np.clip(np.log(scores / (1 - scores)), -MAX_LOGIT, MAX_LOGIT)


def sigmoid(logits: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))


def bin_of(scores: Floats) -> Ints:
    """The bin of each score in [0, 1]. A higher score never has a lower bin."""
    position = np.arcsinh(logit(scores)) * _BINS_PER_UNIT + BINS // 2
    return np.minimum(position.astype(np.int16), BINS - 1)


BIN_LOGITS: Floats = np.sinh((np.arange(BINS) + 0.5 - BINS // 2) / _BINS_PER_UNIT)
BIN_SCORES: Floats = sigmoid(BIN_LOGITS)
BIN_LOWER_EDGES: Floats = np.r_[0.0, sigmoid(np.sinh((np.arange(1, BINS) - BINS // 2) / _BINS_PER_UNIT))]
