"""One version's features in every window. A row adds to one coarse cell of each, and all are counted together."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from core.bins import Floats, Ints
from core.causes.breakdown import Breakdown, Field, places_for
from core.cells import Layout
from core.columns import Columns
from core.counts import Counts
from core.features.binning import SLOTS, Binning
from core.features.edges import edges_for
from core.rows import Values
from core.window import Span, Window

SAMPLE_ROWS = 200  # with no reference, this many numbers settle a feature's edges
_MOST_PENDING = 8_000_000
_SPARSEST = 8  # with more cells than this for each row, sorting is quicker than a dense count


@dataclass(frozen=True, eq=False)
class Spots(Columns):
    """Where rows are counted."""

    times_ms: Ints
    places: Ints  # [row, scored class]
    weights: Floats | None


@dataclass(frozen=True, eq=False)
class _Sample(Spots):
    numbers: Floats


@dataclass(frozen=True, eq=False)
class _Table:
    id: int  # never used twice, so counts by bins that are no longer in use just leave with their panes
    binning: Binning
    sample: _Sample | None = None

    @cached_property
    def parts(self) -> dict[str, bytes]:
        sample = {f"sample/{self.id}": self.sample.to_bytes()} if self.sample else {}
        return {f"bins/{self.id}": json.dumps(self.binning.to_json()).encode(), **sample}


@dataclass(frozen=True, eq=False)
class FeatureCounts:
    """One window's, as they were at one moment."""

    total: Counts
    tables: Mapping[str, _Table]
    places: int

    @cached_property
    def fields(self) -> dict[Field, Breakdown]:
        found, size = {}, SLOTS * self.places
        for name, table in self.tables.items():
            if own := self.total.between(table.id * size, (table.id + 1) * size):
                slots, places = np.divmod(own.keys % size, self.places)
                found[Field("feature", name)] = table.binning.breakdown(self.places, slots, places, own.values)
        return found

    def rows_by_slot(self) -> Floats:
        """[table id, slot], in cells, of which every row has as many."""
        size = (1 + max((table.id for table in self.tables.values()), default=-1)) * SLOTS
        rows = np.bincount(self.total.keys // self.places, self.total.values[0], size).astype(float)
        return rows[:size].reshape(-1, SLOTS)


class FeatureStore:
    def __init__(self, names: Sequence[str], spans: Sequence[Span], layout: Layout) -> None:
        self._names, self._layout, self._places = names, layout, places_for(layout.scored_classes)
        self._windows = {span.name: Window(span, layout.measures) for span in spans}
        self._tables: dict[str, _Table] = {}
        self._next_id = 0
        self._pending: list[tuple[Spots, Ints]] = []  # with slots by [feature, row]
        self._pending_cells = 0

    @property
    def waiting_bytes(self) -> int:
        return sum(window.waiting_bytes for window in self._windows.values())

    def follow(self, binnings: Mapping[str, Binning]) -> None:
        """The reference's bins. A feature that had others starts afresh, as counts cannot be parted again."""
        for name in self._names:
            table, wanted = self._tables.get(name), binnings.get(name)
            if table is None or (wanted and wanted.scheme != table.binning.scheme):
                self.count_pending()
                self._tables[name], self._next_id = _Table(self._next_id, wanted or Binning()), self._next_id + 1

    def add(self, spots: Spots, features: Sequence[Values]) -> None:
        slots = np.stack([self._slots(name, spots, values) for name, values in zip(self._names, features, strict=True)])
        self._pending.append((spots, slots))
        self._pending_cells += spots.places.size * len(features)
        if self._pending_cells > _MOST_PENDING:
            self.count_pending()

    def advance(self, now_ms: int) -> None:
        for window in self._windows.values():
            window.advance(now_ms)
        self.count_pending()

    def count_pending(self) -> None:
        if self._pending:
            (spots, slots), self._pending, self._pending_cells = zip(*self._pending, strict=True), [], 0
            self._count(Spots.joined(spots), np.hstack(slots), [self._tables[name].id for name in self._names])

    def counts(self, window: str) -> FeatureCounts:
        return FeatureCounts(self._windows[window].total, dict(self._tables), self._places)

    def stored(self) -> dict[str, bytes]:
        self.count_pending()
        summary = {"next_id": self._next_id, "ids": {name: table.id for name, table in self._tables.items()}}
        parts = {"summary": json.dumps(summary).encode()}
        for each in [table.parts for table in self._tables.values()] + [w.stored() for w in self._windows.values()]:
            parts |= each
        return parts

    def restore(self, parts: dict[str, bytes]) -> None:
        summary = json.loads(parts["summary"])
        self._next_id = summary["next_id"]
        for name, id_ in ((name, id_) for name, id_ in summary["ids"].items() if name in self._names):
            sample = _Sample.from_bytes(parts[f"sample/{id_}"]) if f"sample/{id_}" in parts else None
            self._tables[name] = _Table(id_, Binning.from_json(json.loads(parts[f"bins/{id_}"])), sample)
        for window in self._windows.values():
            window.restore(parts)

    def _slots(self, name: str, spots: Spots, values: Values) -> Ints:
        table = self._tables[name]
        if (binning := table.binning.with_names_of(values.texts)) is not table.binning:
            table = replace(table, binning=binning)
        if not (binning.edges or binning.is_of_reference):
            table = self._sampled(table, spots, values.numbers)
        self._tables[name] = table
        return table.binning.slots(values)

    def _sampled(self, table: _Table, spots: Spots, numbers: Floats) -> _Table:
        """Until there are edges, all numbers are counted in one range. Those are then moved to their own."""
        held = table.sample
        if not len(wanted := np.flatnonzero(~np.isnan(numbers))[: SAMPLE_ROWS - len(held or ())]):
            return table
        sample = _Sample.joined([*filter(None, [held]), _Sample(**vars(spots), numbers=numbers)[wanted]])
        if len(sample) < SAMPLE_ROWS:
            return replace(table, sample=sample)
        binning = replace(table.binning, edges=edges_for(sample.numbers))
        if held:
            self.count_pending()
            self._count(held, binning.slots_of_numbers(held.numbers)[None], [table.id])
            self._count(held, table.binning.slots_of_numbers(held.numbers)[None], [table.id], -1)
        return _Table(table.id, binning)

    def _count(self, spots: Spots, slots: Ints, ids: list[int], sign: int = 1) -> None:
        if (spots.times_ms[1:] < spots.times_ms[:-1]).any():
            order = np.argsort(spots.times_ms, kind="stable")
            spots, slots = spots[order], slots.take(order, axis=1)
        finer: dict[int, tuple[int, Counts]] = {}  # by first row: where a run of the last window ends, and its counts
        for window in sorted(self._windows.values(), key=lambda window: window.span.pane_ms):
            panes, first = spots.times_ms // window.span.pane_ms, int(np.searchsorted(spots.times_ms, window.start_ms))
            starts = first + np.flatnonzero(np.diff(panes[first:], prepend=panes[0] - 1))
            runs = {}
            for start, end in pairwise([*starts.tolist(), len(panes)]):
                parts = _tiling(finer, start, end) or [
                    self._counts_of(spots[start:end], slots[:, start:end], ids, sign)
                ]
                runs[start] = end, Counts.total(parts, self._layout.measures)
            window.add_counts((int(panes[start]), counts) for start, (_, counts) in runs.items())
            finer = runs

    def _counts_of(self, spots: Spots, slots: Ints, ids: list[int], sign: int) -> Counts:
        size, weights = SLOTS * self._places, self._layout.values(spots.weights)
        if spots.places.size * _SPARSEST < size:
            keys = (slots + np.array(ids)[:, None] * SLOTS)[..., None] * self._places + spots.places
            counts = Counts.of(keys.ravel(), None if weights is None else np.tile(weights, len(ids)))
            return Counts(counts.keys, counts.values * sign)
        places, parts = spots.places.astype(kind := np.min_scalar_type(size)), []
        for place in np.argsort(ids).tolist():  # one feature's counts fit the processor's cache
            own = (slots[place, :, None] * kind.type(self._places) + places).ravel()
            keys = np.flatnonzero((rows := np.bincount(own)) > 0)
            sums = [rows] if weights is None else [rows, *(np.bincount(own, each) for each in weights[1:])]
            parts.append((keys + ids[place] * size, np.stack([each[keys] for each in sums])))
        return Counts(
            np.concatenate([keys for keys, _ in parts]), np.hstack([sums for _, sums in parts], dtype=float) * sign
        )


def _tiling(runs: dict[int, tuple[int, Counts]], start: int, end: int) -> list[Counts]:
    """The counts of the runs that make up just these rows, if some do. Adding them is quicker than counting again."""
    parts = []
    while start < end and start in runs:
        start, counts = runs[start]
        parts.append(counts)
    return parts if start == end else []
