"""What the estimator believes about P(label | score)."""

from dataclasses import dataclass

import numpy as np

from core.bins import BIN_LOGITS, BINS, Floats


@dataclass(frozen=True, eq=False)
class Belief:
    """For each scored class and bin, the log-odds that a row there is of that class.

    The truth is taken to be `logits + factors @ z`, with z standard normal and drawn anew for each class.
    """

    logits: Floats  # [scored class, bin]
    factors: Floats  # [scored class, bin, factor]

    @classmethod
    def at_face_value(cls, scored_classes: int) -> "Belief":
        """Scores that are calibrated as they come, with no doubt about it."""
        return cls(np.tile(BIN_LOGITS, (scored_classes, 1)), np.zeros((scored_classes, BINS, 0)))
