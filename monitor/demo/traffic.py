"""Sends the model's scores to the broker, and keeps back the labels that the monitor never sees."""

import time
from collections import deque

import msgspec
import numpy as np
from sklearn import metrics

from consumers.embedded import EmbeddedBroker
from monitor.demo.scenario import Scenario, Scored, drift_at

VERSION = "v1"
THRESHOLD = 0.5

_BURST_ROWS = 200
_BURSTS_KEPT = 600


class Traffic:
    def __init__(self, scenario: Scenario, broker: EmbeddedBroker) -> None:
        self.drift = 0.0
        self._scenario, self._broker = scenario, broker
        self._sent: deque[tuple[int, Scored]] = deque(maxlen=_BURSTS_KEPT)

    def send_burst(self, elapsed_s: float) -> None:
        self.drift, now_ms = drift_at(elapsed_s), time.time_ns() // 1_000_000
        burst = self._scenario.score_new_rows(_BURST_ROWS, self.drift)
        messages = ({"timestamp": now_ms, "version": VERSION, "score": score} for score in burst.scores.tolist())
        self._broker.send(map(msgspec.json.encode, messages))
        self._sent.append((now_ms, burst))

    def true_metrics(self, since_ms: int, rows: int) -> dict[str, float]:
        """Of the first `rows` sent since then: those that the monitor's window held when it was evaluated."""
        bursts = [burst for sent_ms, burst in self._sent if sent_ms >= since_ms]
        scores = np.concatenate([burst.scores for burst in bursts])[:rows]
        labels = np.concatenate([burst.labels for burst in bursts])[:rows]
        return {
            "accuracy": metrics.accuracy_score(labels, scores >= THRESHOLD),
            "roc_auc": metrics.roc_auc_score(labels, scores),
            "f1": metrics.f1_score(labels, scores >= THRESHOLD),
        }
