"""Sends the model's scores at once, and their labels well after the rows have left the shortest window."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Producer
from sklearn import metrics

from consumers.wall_clock import now_ms
from monitor.demo.scenario import CHANNELS, Scenario, Scored

PREDICTIONS, LABELS, TRIGGERS = TOPICS = "demo-predictions", "demo-labels", "demo-triggers"
VERSION = "v1"
THRESHOLD = 0.5
LABEL_DELAY_S = 15

_BURST_ROWS = 150


class _Burst(NamedTuple):
    sent_ms: int
    rows: Scored

    @property
    def ids(self) -> list[str]:
        return [f"{self.sent_ms}-{number}" for number in range(len(self.rows.scores))]


class Traffic:
    def __init__(self, scenario: Scenario, producer: Producer) -> None:
        self._scenario, self._producer = scenario, producer
        self._unlabelled: deque[_Burst] = deque()

    def send_burst(self, drift: float) -> None:
        wall_ms = now_ms()
        self._send_predictions(_Burst(wall_ms, self._scenario.score_new_rows(_BURST_ROWS, drift)))
        while wall_ms - self._unlabelled[0].sent_ms >= LABEL_DELAY_S * 1000:
            self._send_labels(self._unlabelled.popleft())

    def true_metrics(self, since_ms: int, rows: int) -> dict[str, float] | None:
        """Of the first `rows` sent since then: those that the monitor's window held when it was evaluated.

        None if the labels of some have been sent.
        """
        bursts = [burst.rows for burst in self._unlabelled if burst.sent_ms >= since_ms]
        if not bursts or since_ms <= self._unlabelled[-1].sent_ms - LABEL_DELAY_S * 1000:
            return None
        scores = np.concatenate([burst.scores for burst in bursts])[:rows]
        labels = np.concatenate([burst.labels for burst in bursts])[:rows]
        return {
            "accuracy": metrics.accuracy_score(labels, scores >= THRESHOLD),
            "roc_auc": metrics.roc_auc_score(labels, scores),
            "f1": metrics.f1_score(labels, scores >= THRESHOLD),
        }

    def _send_predictions(self, burst: _Burst) -> None:
        shared = {"timestamp": burst.sent_ms, "version": VERSION}
        rows = zip(burst.ids, burst.rows.scores.tolist(), burst.rows.channels, strict=True)
        self._send(PREDICTIONS, (shared | {"id": i, "score": score, "channel": CHANNELS[c]} for i, score, c in rows))
        self._unlabelled.append(burst)

    def _send_labels(self, burst: _Burst) -> None:
        rows = zip(burst.ids, burst.rows.labels.tolist(), strict=True)
        self._send(LABELS, ({"id": i, "label": label} for i, label in rows))

    def _send(self, topic: str, messages: Iterable[dict[str, Any]]) -> None:
        for message in messages:
            self._producer.produce(topic, msgspec.json.encode(message))
        self._producer.poll(0)
