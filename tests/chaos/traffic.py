"""Predictions, late labels, others' messages and bad records, with the sender's own account of them."""

import heapq
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np

PARTITIONS = 4
MODEL = "fraud"
_STEP_S = 0.02
_UNBOUNDED = {"queue.buffering.max.messages": 0}
_SHAPES = {True: (0.2, 0.2), False: (20, 20)}  # of the scores, while the model is well and while it is not
_BAD = {
    "malformed": '{"model": "fraud", "score"',
    "bad_score": json.dumps({"model": MODEL, "score": 7}),
    "missing_score": json.dumps({"model": MODEL}),
}


class Traffic:
    def __init__(self, broker, rate, seed):
        self.predictions, self.labels = (broker.create_topic(PARTITIONS) for _ in range(2))
        self.is_well = True
        self.scores, self.outcomes, self.rejected, self.filtered, self.bad_labels = [], [], Counter(), 0, 0
        self._broker, self._producer, self._turn = broker, broker.producer(**_UNBOUNDED), threading.Lock()
        self._rows, self._random = round(rate * _STEP_S), np.random.default_rng(seed)
        self._due, self._failures = [], []  # labels, by when they are to be sent
        self._ending, self._thread = threading.Event(), threading.Thread(target=self._send, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._thread.join()

    def finish(self):
        """Returns once the broker has every prediction's label."""
        self.__exit__()
        self._send_labels(np.inf)
        assert not self._producer.flush(90) and not self._failures, self._failures[:1]

    @contextmanager
    def paused(self):
        """For a broker's restart, after which a producer can stall. A new one could not tell what the old had sent."""
        with self._turn:
            assert not self._producer.flush(90)
            yield
            self._producer = self._broker.producer(**_UNBOUNDED)

    def _send(self):
        while not self._ending.wait(_STEP_S):
            with self._turn:
                self._send_predictions()
                self._send_labels(time.monotonic())
                self._send_strays()
                self._producer.poll(0)

    def _send_predictions(self):
        """No two scores share a bin, so that ranks are exact."""
        scores = self._random.beta(*_SHAPES[self.is_well], self._rows).round(2)
        outcomes, now_ms = (self._random.random(self._rows) < scores).astype(int).tolist(), time.time_ns() // 10**6
        for number, (score, outcome) in enumerate(zip(scores.tolist(), outcomes, strict=True), len(self.scores)):
            fields = {"id": number, "model": MODEL, "timestamp": now_ms, "score": score, "shop": f"s{number % 5}"}
            self._produce(self.predictions, json.dumps(fields), number)
            heapq.heappush(self._due, (time.monotonic() + self._random.uniform(0, 8), number, outcome))
        self.scores += scores.tolist()
        self.outcomes += outcomes

    def _send_labels(self, until_s):
        while self._due and self._due[0][0] <= until_s:
            _, number, outcome = heapq.heappop(self._due)
            self._produce(self.labels, json.dumps({"id": number, "label": outcome}), number + 1)

    def _send_strays(self):
        reason, partition = self._random.choice(list(_BAD)), int(self._random.integers(PARTITIONS))
        self._produce(self.predictions, _BAD[reason], partition)
        self._produce(self.predictions, json.dumps({"model": "churn", "score": 0.5}), partition)
        self._produce(self.labels, json.dumps({"id": 0, "label": "perhaps"}), partition)
        self.rejected[str(reason)] += 1
        self.filtered += 1
        self.bad_labels += 1

    def _produce(self, topic, value, number):
        self._producer.produce(topic, value, partition=number % PARTITIONS, on_delivery=self._settle)

    def _settle(self, error, _):
        if error:
            self._failures.append(error)
