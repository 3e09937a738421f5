import numpy as np
import pytest

from core.bins import sigmoid
from core.learning import LabelledCounts, Reference
from core.rows import Rows
from core.spline_fit import fit_calibrator

HOUR = 3_600_000


class World:
    """A binary model whose true log-odds are `truth(score's log-odds, hour)`. The stream begins at hour 0."""

    def __init__(self, truth=lambda logits, hours: logits, seed=0, rate=1000, score_mean=lambda hours: -1):
        self.truth, self.rate, self.score_mean = truth, rate, score_mean
        self.random = np.random.default_rng(seed)

    def rows(self, start_hour, end_hour):
        hours = np.linspace(start_hour, end_hour, round((end_hour - start_hour) * self.rate), endpoint=False)
        logits = self.random.normal(self.score_mean(hours), 1.5, len(hours))
        labels = self.random.random(len(hours)) < sigmoid(self.truth(logits, hours))
        return Rows(sigmoid(logits)[:, None], np.rint(hours * HOUR).astype(np.int64), labels=labels.astype(np.int64))

    def counts(self, start_hour, end_hour, period_ms=HOUR):
        rows = self.rows(start_hour, end_hour)
        return LabelledCounts.from_labels(rows.scores, rows.labels, rows.times_ms, period_ms)

    def calibrated(self, hours=16):
        """The calibrator's belief and the reference, from the hours before the stream."""
        reference = Reference.from_rows(self.rows(-hours, 0))
        return fit_calibrator(reference.positives, reference.negatives, ["0", "1"]).belief, reference


@pytest.fixture
def world():
    return World
