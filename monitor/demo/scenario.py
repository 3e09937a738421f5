"""The demo's world and the model that was trained in it.

Only the inputs drift, toward the model's decision boundary, and mostly in one channel. The rule that gives them their
labels never changes, which is the condition for estimating without labels.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from core.bins import Floats, Ints, sigmoid

TRAINING_ROWS = 20_000
CHANNELS = "app", "web", "phone"

_EFFECTS = np.array([3.2, -2.4, 1.6, 1.0])
_BASE_LOGIT = -1.5
_SHARES = 0.6, 0.25, 0.15
_NARROWING = np.array([0.75, 0.15, 0.0])  # of the inputs' spread in each channel, at full drift
_DRIFT_AT_S = {0: 0, 10: 0, 20: 1, 55: 1, 60: 0, 150: 0}  # and then it repeats


def drift_at(elapsed_s: float) -> float:
    """From 0, for inputs like those in training, to 1."""
    return float(np.interp(elapsed_s % max(_DRIFT_AT_S), list(_DRIFT_AT_S), list(_DRIFT_AT_S.values())))


@dataclass(frozen=True, eq=False)
class Scored:
    scores: Floats
    labels: Ints
    channels: Ints


class Scenario:
    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        # Balancing the classes skews the scores, as it does in practice, so the calibrator has work to do.
        self._model = LogisticRegression(class_weight="balanced").fit(*self._draw(np.ones(TRAINING_ROWS)))

    def score_new_rows(self, rows: int, drift: float) -> Scored:
        channels = self._random.choice(len(CHANNELS), rows, p=_SHARES)
        inputs, labels = self._draw(1 - drift * _NARROWING[channels])
        return Scored(self._model.predict_proba(inputs)[:, 1], labels, channels)

    def _draw(self, spreads: Floats) -> tuple[Floats, Ints]:
        inputs = self._random.normal(scale=spreads[:, None], size=(len(spreads), len(_EFFECTS)))
        return inputs, self._random.binomial(1, sigmoid(inputs @ _EFFECTS + _BASE_LOGIT))
