"""A running monitor's label join. It runs within each commit, so what it has taken in is never half stored."""

import json
from collections import Counter

import numpy as np
from duckdb import DuckDBPyConnection

from core.engine import Engine, Placed
from core.labels.join import Labels
from core.labels.rejoin import Held, News, rejoin
from core.rows import UNKNOWN, Rows
from monitor.held import HeldStore

_MOST_PENDING = 600_000
_MOST_EARLY = 300_000
_EXPIRIES_PER_HORIZON = 500
_EARLY = np.dtype([("ids", "<i8"), ("times_ms", "<i8"), ("values", "i1")])


class Joiner:
    def __init__(self, model: str, engine: Engine, segments: tuple[str, ...], max_held: int) -> None:
        self._model, self._engine, self._segments, self._max_held = model, engine, segments, max_held
        self.counts: Counter[str] = Counter()
        self.held_from_ms: int | None = None
        self._expired_until_ms = -(2**62)
        self._predictions: list[Held] = []
        self._labels: list[Labels] = []
        self._early = Labels.empty()  # read while catching up, and not due until the stream's time reaches them

    def open(self, database: DuckDBPyConnection) -> None:
        self.store = HeldStore(database, self._model, self._engine.layout, self._segments)

    def add_predictions(self, rows: Rows, placed: Placed) -> None:
        self._predictions.append(held := Held.of(rows, placed))
        self.counts["without_id"] += len(rows) - len(held)

    def add_labels(self, labels: Labels) -> None:
        self._labels.append(labels)
        withdrawn = int((labels.values == UNKNOWN).sum())
        self.counts.update(received=len(labels) - withdrawn, withdrawn=withdrawn)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._predictions)) + sum(map(len, self._labels)) > _MOST_PENDING

    @property
    def has_early_labels(self) -> bool:
        return len(self._early) > 0

    @property
    def is_far_ahead(self) -> bool:
        return len(self._early) > _MOST_EARLY

    def join(self, until_ms: float) -> None:
        """Labels that arrived after this time wait."""
        labels, self._labels = Labels.joined([self._early, *self._labels]), []
        self._early, labels = labels[labels.times_ms > until_ms], labels[labels.times_ms <= until_ms]
        predictions, self._predictions = Held.joined([self.store.nothing, *self._predictions]), []
        if len(predictions) or len(labels):
            news = News(predictions, labels)
            old, old_labels = self.store.fetch(news)
            rejoined = rejoin(self._engine, news, old, predictions, old_labels, labels)
            self.store.write(rejoined.predictions, rejoined.labels)
            self.counts.update(rejoined.counts)

    def expire(self, now_ms: int) -> None:
        horizon_ms, store = self._engine.policy.horizon_ms, self.store
        if (before_ms := now_ms - horizon_ms) > self._expired_until_ms + horizon_ms // _EXPIRIES_PER_HORIZON:
            self._expired_until_ms = before_ms
            self.counts.update(expired=store.drop_predictions(before_ms), unmatched=store.drop_labels(before_ms))
        if (fitting_ms := store.time_to_fit(self._max_held)) is not None:
            self.held_from_ms = max(fitting_ms, self.held_from_ms or fitting_ms)
            self.counts.update(evicted=store.drop_predictions(fitting_ms))
        self.counts.update(unmatched=store.trim_labels(self._max_held))

    def stored(self) -> dict[str, bytes]:
        early = np.rec.fromarrays(list(vars(self._early).values()), _EARLY).tobytes()
        summary = json.dumps({"counts": self.counts, "held_from_ms": self.held_from_ms}).encode()
        return {"join": summary, "join/early": early}

    def restore(self, parts: dict[str, bytes]) -> None:
        if "join" in parts:
            summary, early = json.loads(parts["join"]), np.frombuffer(parts["join/early"], _EARLY)
            self.counts, self.held_from_ms = Counter(summary["counts"]), summary["held_from_ms"]
            self._early = Labels(early["ids"], early["times_ms"], early["values"])
