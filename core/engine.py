"""One model's windows and ledgers. What they hold depends on the rows, labels and time, never on their batching."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from math import gcd

import numpy as np

from core.belief import Belief
from core.bins import Floats, Ints, bin_of
from core.causes.baseline import Baseline
from core.causes.breakdown import places_for, places_of_rows
from core.causes.corrections import Corrections
from core.causes.segments import coarse
from core.cells import OUTCOMES, Cells, coarsened
from core.counts import Counts
from core.durations import LONG_AGO_MS
from core.features.store import Spots
from core.labels.ledger import LabelTime
from core.learning import Reference
from core.pane import counts_by_pane
from core.pending import Entries, Pending
from core.placed import RETRACTED, Placed, Relabelled
from core.plan import Plan
from core.rows import UNKNOWN, Rows
from core.series import NO_SERIES, REJECTS, Series, SeriesTable
from core.version import Version
from core.window import Window


class Engine:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.layout, self.policy = plan, plan.layout, plan.labels
        self.reference_of: Callable[[str], Reference | None] = lambda version: None
        self.windows = {span.name: Window(span, plan.layout.measures) for span in plan.spans}
        self.longest_ms = max(span.length_ms for span in plan.spans)
        self.period_ms = plan.period_ms or gcd(*(span.length_ms for span in plan.spans))
        self._grain_ms = gcd(self.period_ms, *(span.pane_ms for span in plan.spans))
        self.series = SeriesTable(plan.segments, plan.max_versions, plan.max_segments)
        self.versions: dict[int, Version] = {}  # by series id
        self.expects_labels = plan.labels.is_joined  # until then, ledgers would cost and say nothing
        self.now_ms: int | None = None
        self.predictions = 0
        self.decided_from_ms = LONG_AGO_MS  # earlier rows were decided by another threshold
        self.late: Counter[str] = Counter()  # rows that came after the window of this name had passed them
        self._pending = Pending()

    def add(self, rows: Rows) -> Placed | None:
        if not len(rows):
            return None
        times_ms = rows.times_ms
        assert times_ms is not None
        self.predictions += len(rows)
        self.expects_labels |= rows.labels is not None and bool((rows.labels != UNKNOWN).any())
        first_ms = times_ms.min()
        for name, window in self.windows.items():
            self.late[name] += int(np.count_nonzero(times_ms < window.start_ms)) if first_ms < window.start_ms else 0
        series = np.array(self.series.assign(rows, times_ms), np.int32).T
        bins = bin_of(rows.scores) if rows.bins is None else rows.bins
        placed = Placed(times_ms, series, bins, self.layout.decisions(rows).astype(np.int8), rows.weights)
        self._queue_rows(placed, rows.labels, 1)
        if self.plan.features:
            self._add_features(rows, placed)
        return placed

    def relabel(self, rows: Relabelled) -> None:
        staying = rows[rows.new_labels != RETRACTED]
        self._queue_rows(staying, staying.new_labels, 1)
        self._queue_rows(rows, rows.old_labels, -1)

    def add_rejects(self, times_ms: Ints, reasons: Ints) -> None:
        """Reasons are small whole numbers, of the caller's choosing."""
        values = np.ones((self.layout.measures, len(reasons))) if self.layout.weighted else None
        keys = REJECTS * self.layout.series_size + reasons.astype(np.int64)
        self._queue(Entries(times_ms, keys, values), 1, False)

    def advance(self, now_ms: int, label_time: LabelTime | None = None) -> None:
        """Move every window up to this time, and bring every total and verdict up to date."""
        self.now_ms = now_ms if self.now_ms is None else max(self.now_ms, now_ms)
        for window in self.windows.values():
            window.advance(self.now_ms)
        self.review(label_time or LabelTime(self.now_ms))
        self.series.expire(min(window.start_ms for window in self.windows.values()), self.kept_from_ms)
        self.versions = {id_: self.versions[id_] for id_ in self.series.versions().values() if id_ in self.versions}
        for name, id_ in self.series.versions().items() if self.plan.segments or self.plan.features else ():
            traces = self._version(id_).traces
            if traces.features:
                traces.features.advance(self.now_ms)
            for window in self.windows.values():
                traces.remember(window, id_, self.series.segments_of(name))

    def review(self, label_time: LabelTime) -> None:
        self._count_pending()
        for version in self.versions.values() if self.expects_labels else ():
            touched = version.ledger.review(label_time, self.kept_from_ms)
            version.traces.labels.review(touched, version.ledger.retired_until_ms)

    @property
    def waiting_bytes(self) -> int:
        """Of the rows that are ahead of the model's time."""
        stores = filter(None, (version.traces.features for version in self.versions.values()))
        return sum(each.waiting_bytes for each in self.windows.values()) + sum(each.waiting_bytes for each in stores)

    @property
    def kept_from_ms(self) -> int:
        """A window is kept in the ledgers until the last of its rows can get no more labels."""
        return LONG_AGO_MS if self.now_ms is None else self.now_ms - self.policy.horizon_ms - self.longest_ms

    def version(self, name: str) -> Version:
        return self._version(self.series.id_of(Series(name)))

    def correcting(self, name: str) -> Callable[[Belief], Corrections]:
        baseline = reference.baseline if (reference := self.reference_of(name)) else Baseline()
        return self.version(name).traces.correcting(self.series.segments_of(name), baseline)

    def counts(self, series: Series, window: str) -> Counts:
        return self.layout.of_series(self.windows[window].total, self.series.id_of(series))

    def cells(self, series: Series, window: str) -> Cells:
        return self.layout.cells(self.counts(series, window))

    def rejects(self, window: str) -> Counter[int]:
        counts = self.layout.of_series(self.windows[window].total, REJECTS)
        return Counter(dict(zip(counts.keys.tolist(), map(int, counts.values[0]), strict=True)))

    def counted_from_ms(self, series: Series, window: str) -> int | None:
        """Where a change of settings left the window without its earlier rows, the time from which it has them."""
        found = self.windows[window]
        since_ms = max(found.since_ms, self.series.segment_since_ms.get(series.segment, LONG_AGO_MS))
        return since_ms if since_ms > max(found.end_ms - found.span.length_ms, LONG_AGO_MS + 1) else None

    def rows(self, window: str) -> int:
        """Of all versions together."""
        counted = sum(self.counts(Series(version), window).values[0].sum() for version in self.series.versions())
        return int(counted) // self.layout.scored_classes

    def stored(self) -> dict[str, bytes]:
        """Everything that `restore` needs. A part that has not changed is the same object as last time."""
        self._count_pending()
        summary = {name: getattr(self, name) for name in _STORED} | self.series.to_json()
        summary["since_ms"] = {window.span.length_ms: window.since_ms for window in self.windows.values()}
        parts = {"engine": json.dumps(summary).encode()}
        for window in self.windows.values():
            parts |= window.stored()
        for id_, version in self.versions.items():
            parts |= version.stored(f"version/{id_}")
        return parts

    def restore(self, parts: dict[str, bytes], keeps_decisions: bool = True) -> None:
        """Under a new threshold the windows start afresh. Labels say as much about scores as before, and stay."""
        summary = json.loads(parts["engine"])
        if not summary["expects_labels"]:  # nothing is kept by period yet, so it follows the windows
            summary["period_ms"] = self.period_ms
        vars(self).update({name: summary[name] for name in _STORED}, late=Counter(summary["late"]))
        self.expects_labels |= self.policy.is_joined
        self._grain_ms = gcd(self._grain_ms, self.period_ms)
        self.series.restore(summary)
        afresh_ms = self.series.newest_ms + 1
        self.decided_from_ms = self.decided_from_ms if keeps_decisions else afresh_ms
        for window in self.windows.values():
            window.since_ms = max(summary["since_ms"].get(str(window.span.length_ms), afresh_ms), self.decided_from_ms)
            window.restore(parts if keeps_decisions else {})
            if self.now_ms is not None:
                window.advance(self.now_ms)
        by_version: defaultdict[int, dict[str, dict[str, bytes]]] = defaultdict(lambda: defaultdict(dict))
        for name in (name for name in parts if name.startswith("version/")):
            _, id_, kind, rest = name.split("/", 3)
            by_version[int(id_)][kind][rest] = parts[name]
        for version_id, of_version in by_version.items():
            self._version(version_id).restore(of_version, keeps_decisions)

    def _version(self, id_: int) -> Version:
        if id_ not in self.versions:
            self.versions[id_] = Version(self.plan, self.period_ms)
        return self.versions[id_]

    def _add_features(self, rows: Rows, placed: Placed) -> None:
        spots = Spots(placed.times_ms, places_of_rows(placed.bins, placed.predicted), rows.weights)
        ids = placed.series[:, 0]
        names = {id_: name for name, id_ in self.series.versions().items()}
        for id_ in (present := np.flatnonzero(np.bincount(ids)).tolist()):
            own = np.flatnonzero(ids == id_) if len(present) > 1 else slice(None)
            store, reference = self._version(id_).traces.features, self.reference_of(names[id_])
            assert store is not None
            store.follow(reference.baseline.binnings if reference else {})
            store.add(spots[own], [values[own] for values in rows.features])

    def _queue_rows(self, placed: Placed, labels: Ints | None, sign: int) -> None:
        for position, ids in enumerate(placed.series.T if len(placed) else ()):
            kept = slice(None) if ids.min() != NO_SERIES else np.flatnonzero(ids != NO_SERIES)
            rows = placed[kept]
            bins = coarsened(rows.bins) if position else rows.bins
            keys = self.layout.keys(ids[kept], bins, rows.predicted, None if labels is None else labels[kept])
            times_ms = np.repeat(rows.times_ms, keys.shape[1]) if keys.shape[1] > 1 else rows.times_ms
            entries = Entries(times_ms, keys.ravel(), self.layout.values(rows.weights))
            self._queue(entries, sign, self.expects_labels and not position)

    def _queue(self, entries: Entries, sign: int, is_for_ledgers: bool) -> None:
        self._pending.add(entries, sign, is_for_ledgers)
        if self._pending.is_full:
            self._count_pending()

    def _count_pending(self) -> None:
        for queued, sign, is_for_ledgers in self._pending.take():
            entries = queued.merged(self._grain_ms, max(window.since_ms for window in self.windows.values()))
            if is_for_ledgers:
                self._enter_in_ledgers(*entries, sign)
            elif self.expects_labels and self.plan.segments:
                self._enter_segments(*entries, sign)
            for window in self.windows.values():
                window.add(*entries, sign)

    def _enter_in_ledgers(self, times_ms: Ints, keys: Ints, values: Floats | None, sign: int) -> None:
        known = set(self.series.versions().values())
        for index, counts in counts_by_pane(times_ms // self.period_ms, keys, values, sign):
            for id_ in known.intersection(np.unique(counts.keys // self.layout.series_size).tolist()):
                self._version(id_).ledger.add(index * self.period_ms, self.layout.of_series(counts, id_))

    def _enter_segments(self, times_ms: Ints, keys: Ints, values: Floats | None, sign: int) -> None:
        """Rows with no label matter only where that will come to mean negative."""
        if not self.policy.positives_only:
            kept = np.flatnonzero(self.layout.has_label(keys))
            times_ms, keys, values = times_ms[kept], keys[kept], None if values is None else values[:, kept]
        owners = {id_: list(self.series.segments_of(name).values()) for name, id_ in self.series.versions().items()}
        size = OUTCOMES * places_for(self.layout.scored_classes)
        for index, fine in counts_by_pane(times_ms // self.period_ms, keys, values, sign):
            counts = coarse(fine, self.layout)
            for id_, segment_ids in owners.items():
                if own := counts.where(np.isin(counts.keys // size, segment_ids)):
                    self._version(id_).traces.labels.add(index * self.period_ms, own)


_STORED = ("now_ms", "predictions", "late", "period_ms", "expects_labels", "decided_from_ms")
