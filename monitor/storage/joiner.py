"""A running monitor's label join. It runs within each commit, so what it has taken in is never half stored.

`begin` and `finish` belong to the reading thread, and the job between them to the committing one. The job's changes
reach the engine only after that commit, so they are stored with it, and `restore` applies them. Each period that they
touch has a cost, so those that are scattered over many are applied a lot at a time.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from duckdb import DuckDBPyConnection

from core.durations import LONG_AGO_MS
from core.engine import Engine
from core.labels.join import Labels
from core.labels.ledger import LabelTime
from core.labels.rejoin import Held, HeldLabels, News, Rejoined, rejoin
from core.placed import Placed, Relabelled
from core.rows import UNKNOWN, Rows
from monitor.storage.held import HeldStore

_MOST_PENDING = 750_000
_MOST_PENDING_WHEN_LARGE = 1_000_000
_HELD_PER_PENDING = 25  # a job reads every held id, so the more are held, the more it takes on
_MOST_EARLY = 300_000
_EXPIRIES_PER_HORIZON = 500
_PERIODS_PER_LOT = 300


@dataclass(frozen=True, eq=False)
class Joined:
    """All that the join knows after a job, besides what is held."""

    counts: Counter[str] = field(default_factory=Counter)
    time: LabelTime = field(default_factory=lambda: LabelTime(LONG_AGO_MS))
    early: Labels = field(default_factory=Labels.empty)  # read while catching up, and not due yet
    changes: Relabelled | None = None

    def stored(self) -> dict[str, bytes]:
        summary = json.dumps({"counts": self.counts, "time": self.time}).encode()
        changes = {"join/changes": self.changes.to_bytes()} if self.changes else {}
        return {"join": summary, "join/early": self.early.to_bytes(), **changes}


@dataclass(eq=False)
class _Added:
    """Since the last job began."""

    predictions: list[Held] = field(default_factory=list)
    labels: list[Labels] = field(default_factory=list)
    without_id: int = 0
    size: int = 0  # in scores and labels


class Joiner:
    def __init__(self, engine: Engine, segments: tuple[str, ...], max_held: int) -> None:
        self._engine, self._segments, self._max_held = engine, segments, max_held
        self.joined = Joined()
        self._added = _Added()
        self._lots: list[Relabelled] = []
        self._after_lots = self.joined

    def open(self, database: DuckDBPyConnection, key: str) -> None:
        self.store = HeldStore(database, key, self._engine.layout, self._segments)
        self._expired_until_ms = LONG_AGO_MS

    def add_predictions(self, rows: Rows, placed: Placed) -> None:
        self._added.predictions.append(held := Held.of(rows, placed))
        self._added.without_id += len(rows) - len(held)
        self._added.size += rows.scores.size

    def add_labels(self, labels: Labels) -> None:
        self._added.labels.append(labels)
        self._added.size += len(labels)

    @property
    def is_full(self) -> bool:
        size = self._added.size
        return size > _MOST_PENDING and size > min(self.store.held[0] // _HELD_PER_PENDING, _MOST_PENDING_WHEN_LARGE)

    @property
    def is_far_ahead(self) -> bool:
        return len(self.joined.early) > _MOST_EARLY

    def begin(self, until_ms: float, all_read_ms: int) -> Callable[[], Joined]:
        """Labels that arrived after `until_ms` wait. Every one that arrived by `all_read_ms` has been added."""
        added, self._added = self._added, _Added()
        return partial(self._join, added, until_ms, all_read_ms)

    def finish(self, joined: Joined) -> None:
        """Call `apply_all` before the engine is next stored, or a job begins."""
        self._lots = _lots_of(joined.changes, self._engine.period_ms) if joined.changes else []
        self._after_lots = replace(joined, changes=None)
        self.apply_lot()

    @property
    def has_lots(self) -> bool:
        return bool(self._lots)

    def apply_lot(self) -> None:
        """The labels' time moves only with the last, or a period could mature without its labels."""
        if self._lots:
            self._engine.relabel(self._lots.pop())
        if not self._lots:
            self.joined = self._after_lots

    def apply_all(self) -> None:
        while self._lots:
            self.apply_lot()

    def restore(self, parts: dict[str, bytes]) -> None:
        if "join" in parts:
            summary, early = json.loads(parts["join"]), Labels.from_bytes(parts["join/early"])
            changes = Relabelled.from_bytes(parts["join/changes"]) if "join/changes" in parts else None
            self.finish(Joined(Counter(summary["counts"]), LabelTime(*summary["time"]), early, changes))
            self.apply_all()
        elif any(version.ledger.periods for version in self._engine.versions.values()):
            # The label topic is new. Earlier rows were not held, so their periods can never mature.
            self.finish(Joined(time=LabelTime(self._engine.now_ms or LONG_AGO_MS, self._engine.series.newest_ms + 1)))

    def _join(self, added: _Added, until_ms: float, all_read_ms: int) -> Joined:
        """It is done again if its commit fails."""
        before, counts, changes = self.joined, self.joined.counts.copy(), None
        added.predictions = [Held.joined([self.store.nothing, *added.predictions])]  # which frees the batches
        added.labels = [Labels.joined([Labels.empty(), *added.labels])]
        predictions, labels = added.predictions[0], Labels.joined([before.early, *added.labels])
        early, labels = labels[labels.times_ms > until_ms], labels[labels.times_ms <= until_ms]
        withdrawn = int(np.count_nonzero(labels.values == UNKNOWN))
        counts.update(without_id=added.without_id, received=len(labels) - withdrawn, withdrawn=withdrawn)
        if len(predictions) or len(labels):
            rejoined = self._rejoin(predictions, labels)
            self.store.write(rejoined.predictions, rejoined.labels)
            counts.update(rejoined.counts)
            changes = rejoined.changes
        time = before.time._replace(now_ms=max(before.time.now_ms, all_read_ms))
        return Joined(counts, self._expire(time, counts), early, changes)

    def _rejoin(self, predictions: Held, labels: Labels) -> Rejoined:
        held, held_labels = self.store.fetch(News(predictions, labels))
        held, held_labels = Held.joined([held, predictions]), HeldLabels.joined([held_labels, HeldLabels.of(labels)])
        return rejoin(held, held_labels, self._engine.policy.horizon_ms)

    def _expire(self, time: LabelTime, counts: Counter[str]) -> LabelTime:
        horizon_ms, store = self._engine.policy.horizon_ms, self.store
        if (before_ms := time.now_ms - horizon_ms) > self._expired_until_ms + horizon_ms // _EXPIRIES_PER_HORIZON:
            self._expired_until_ms = before_ms
            counts.update(expired=store.drop_predictions(before_ms), unmatched=store.drop_labels(before_ms))
        counts.update(unmatched=store.trim_labels(self._max_held))
        if (fitting_ms := store.time_to_fit(self._max_held)) is None:
            return time
        counts.update(evicted=store.drop_predictions(fitting_ms))
        return time._replace(held_from_ms=max(fitting_ms, time.held_from_ms or fitting_ms))


def _lots_of(changes: Relabelled, period_ms: int) -> list[Relabelled]:
    """Oldest first. The last, which the windows cover, is a full one."""
    if np.ptp(changes.times_ms) // period_ms < _PERIODS_PER_LOT:
        return [changes]
    ages = np.unique(-(changes.times_ms // period_ms), return_inverse=True)[1] // _PERIODS_PER_LOT
    return [changes[ages == age] for age in range(ages.max(), -1, -1)]
