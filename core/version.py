"""What is known of one model version beyond its windows: its labels, and what has been learned from them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from core.belief import Belief
from core.bins import BINS, Floats
from core.causes.traces import Traces
from core.cells import Cells
from core.counts import Counts
from core.durations import LONG_AGO_MS
from core.labels.concept_drift import has_drifted, residuals
from core.labels.history import Block, table_of
from core.labels.ledger import Ledger, has_enough
from core.labels.period import Period, RunningSum
from core.labels.policy import Verdict
from core.labels.realized import Realized, realize
from core.labels.study import Lesson
from core.learning import LabelledCounts
from core.metrics import Metric
from core.plan import Plan

_MOST_EPOCHS = 256
_PERIODS_FOR_CONCEPT_DRIFT = 100


class Epoch(NamedTuple):
    from_ms: int
    logits: bytes  # of the calibrator then in force, or empty


class Version:
    def __init__(self, plan: Plan, period_ms: int) -> None:
        self.layout = layout = plan.layout
        self.ledger = Ledger(layout, plan.labels, period_ms)
        self.traces = Traces(layout, plan.spans, plan.features)
        self.lesson: Lesson | None = None
        self._epochs: tuple[Epoch, ...] = ()
        self._residuals: WeakKeyDictionary[Period, Floats] = WeakKeyDictionary()
        self._sums: defaultdict[tuple[str, int], RunningSum] = defaultdict(lambda: RunningSum(layout.measures))
        self._latest: dict[int, tuple[Counts | None, Realized]] = {}  # by window length
        self._fresh: tuple[tuple[tuple[Block, ...], int], LabelledCounts] | None = None

    def note_calibrator(self, belief: Belief | None, now_ms: int) -> None:
        """Remember which was in force when. The first is taken to have met the rows that came before it was found."""
        logits = b"" if belief is None else belief.logits.astype("<f4").tobytes()
        if not self._epochs or self._epochs[-1].logits != logits:
            kept = tuple(epoch for epoch in self._epochs[1 - _MOST_EPOCHS :] if epoch.from_ms < now_ms)
            self._epochs = (*kept, Epoch(now_ms if kept else LONG_AGO_MS, logits))

    def trusts_labels(self, start_ms: int, end_ms: int) -> bool:
        """Whether all the labels that this window has can be used as they are."""
        return all(period.verdict == Verdict.USABLE for period in self.ledger.touching(start_ms, end_ms))

    def with_usable_labels(self, counts: Counts, start_ms: int, end_ms: int) -> tuple[Counts, int]:
        """A window's counts with only the labels that are unbiased, and the time from which the others lie."""
        periods = self.ledger.touching(start_ms, end_ms)
        last_start_ms = end_ms - self.ledger.period_ms
        inside = [period for period in periods if period.verdict and start_ms <= period.start_ms <= last_start_ms]
        usable = self._sums["own", end_ms - start_ms].of(inside)
        open_from_ms = next((period.start_ms for period in periods if not period.verdict), start_ms)
        is_sampled = self.ledger.policy.sampling != "unknown"
        counts = (self.layout.unlabelled(counts + -usable) + usable).occupied()
        return counts, start_ms if is_sampled else max(start_ms, open_from_ms)

    def belief(self, start_ms: int, end_ms: int, histogram: Floats) -> Belief | None:
        drift = self.lesson.drift if self.lesson else None
        if drift is None:
            return None
        asked = self.ledger.history.blocks, drift.fresh_from_ms
        if self._fresh is None or self._fresh[0] != asked:  # every window asks for the same
            self._fresh = asked, table_of(asked[0], self.layout, asked[1])
        return drift.belief(self._fresh[1], start_ms, end_ms, histogram)

    def realized(self, cells: Cells, start_ms: int, end_ms: int, metrics: Mapping[str, Metric]) -> Realized | None:
        if not has_enough(np.array(cells.labelled_rows), np.array(cells.rows)):
            return None
        logits = self._in_force(start_ms)
        belief = None if logits is None else Belief(logits, np.zeros((len(logits), BINS, 0)))
        return realize(cells, end_ms, metrics, belief, self.ledger.policy.sampling == "by_score")

    def realized_between(self, start_ms: int, end_ms: int, metrics: Mapping[str, Metric]) -> Realized | None:
        """For a window of whole periods, with the labels that it has by now."""
        periods = self.ledger.touching(start_ms, end_ms)
        cells = self.layout.cells(self._sums["past", end_ms - start_ms].of(periods))
        is_usable = all(period.verdict for period in periods) or cells.labelled_rows == cells.rows
        return self.realized(cells, start_ms, end_ms, metrics) if is_usable and not self.ledger.is_echo else None

    def latest_realized(self, length_ms: int, now_ms: int, metrics: Mapping[str, Metric]) -> Realized | None:
        """For the latest window of whole periods whose labels are usable, however far back that is."""
        if (end_ms := self.ledger.latest_usable_end(length_ms, now_ms)) is None:
            return None
        counts = self._sums["latest", length_ms].of(self.ledger.touching(end_ms - length_ms, end_ms))
        known_counts, found = self._latest.get(length_ms, (None, None))
        if counts is not known_counts and (
            found := self.realized(self.layout.cells(counts), end_ms - length_ms, end_ms, metrics)
        ):
            self._latest[length_ms] = counts, found
        return found

    def has_drifted(self) -> bool | None:
        """None until some period has both usable labels and a calibrator to judge by them."""
        periods = self.ledger.newest_with_labels(_PERIODS_FOR_CONCEPT_DRIFT)
        for period in periods:
            if period not in self._residuals and (logits := self._in_force(period.start_ms)) is not None:
                self._residuals[period] = residuals(self.layout.cells(period.counts()), logits)
        return has_drifted([self._residuals[period] for period in periods if period in self._residuals])

    def stored(self, prefix: str) -> dict[str, bytes]:
        epochs = {f"{prefix}/epoch/{at}": logits for at, logits in self._epochs}
        return self.ledger.stored(prefix) | self.traces.stored(prefix) | epochs

    def restore(self, parts: dict[str, dict[str, bytes]], keeps_decisions: bool) -> None:
        self.ledger.restore(parts)
        self.traces.restore(parts, self.ledger, keeps_decisions)
        self._epochs = tuple(sorted(Epoch(int(at), logits) for at, logits in parts.get("epoch", {}).items()))

    def _in_force(self, time_ms: int) -> Floats | None:
        logits = next((epoch.logits for epoch in reversed(self._epochs) if epoch.from_ms <= time_ms), None)
        return np.frombuffer(logits, "<f4").reshape(-1, BINS).astype(float) if logits else None
