"""One model's held predictions and labels, in the state's database. Call it within the state's transaction."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from core.bins import Ints
from core.cells import Layout
from core.labels.join import LEAD_MS
from core.labels.rejoin import NEW, Held, HeldLabels, News
from core.rows import UNKNOWN
from core.series import NO_SERIES
from monitor.storage.state import RAW

_Table = TypeVar("_Table", Held, HeldLabels)
_Columns = dict[str, np.ndarray]

_BATCH_ROWS = 500_000
_MOST_SAMPLED = 5_000_000
_PAST_ALL = 2**62  # a place
_IS_NEWS = "id in (select id from news)"
_ROOM_TO_MAKE = 0.05  # of the limit, so that a full table is not trimmed at every commit


class HeldStore:
    def __init__(self, database: DuckDBPyConnection, key: str, layout: Layout, segments: tuple[str, ...]) -> None:
        self._database, self._layout = database, layout
        self._predictions, self._labels = table_names(key)
        self._series = ["version", *(f"segment_{_digest(segment)}" for segment in segments)]
        self._bins = [f"bin_{scored}" for scored in range(layout.scored_classes)]
        columns = [f"{name} smallint" for name in self._bins] + ["weight double"] * layout.weighted
        database.execute(
            f"""create table if not exists {self._predictions} (id bigint {RAW}, time_ms bigint, mark integer {RAW},
                predicted tinyint, own_label tinyint, label tinyint, {", ".join(columns)});
            create table if not exists {self._labels} (id bigint {RAW},
                time_ms bigint, label tinyint, has_matched boolean, number bigint)"""
        )
        for name in self._series:
            database.execute(f"alter table {self._predictions} add if not exists {name} integer default {NO_SERIES}")
        no_rows = database.execute(f"select rowid as place, * from {self._predictions} limit 0").fetchnumpy()
        self.nothing = self._as_held({name: np.asarray(column) for name, column in no_rows.items()})
        self.sizes = {table: self._number(f"select count(*) from {table}") for table in table_names(key)}
        # Labels are numbered as they are read, which settles ties in time.
        self._next_number = self._number(f"select coalesce(max(number) + 1, 0) from {self._labels}")
        self._last_reach = _PAST_ALL  # the first place at which the last fetch found a prediction

    @property
    def held(self) -> tuple[int, int]:
        """Predictions and labels."""
        return self.sizes[self._predictions], self.sizes[self._labels]

    def fetch(self, news: News) -> tuple[Held, HeldLabels]:
        """What is held with these ids. A long past is cut down as it is read, so memory stays bounded."""
        self._database.register("news", pa.table({"id": news.distinct_ids}))
        found = self._having_news(self._predictions, f"rowid >= {self._reach()}")
        predictions = _gathered(map(self._as_held, found), news.needed)
        self._last_reach = int(predictions.places.min(initial=_PAST_ALL))
        # No label from long before all these predictions can be theirs. That spares most of the table a reading.
        recent = f"time_ms >= {predictions.times_ms.min(initial=news.first_ms) - LEAD_MS}"
        found = self._having_news(self._labels, recent, "order by number")
        labels = _gathered(map(_as_labels, found), news.needed_labels)
        self._database.unregister("news")
        return predictions, labels

    def write(self, predictions: Held, labels: HeldLabels) -> None:
        columns = {"id": predictions.ids, "time_ms": predictions.times_ms, "mark": predictions.marks}
        columns |= {
            "predicted": predictions.predicted,
            "own_label": predictions.own_labels,
            "label": predictions.labels,
        }
        columns |= zip(self._series + self._bins, [*predictions.series.T, *predictions.bins.T], strict=True)
        weights = {} if predictions.weights is None else {"weight": predictions.weights}
        self._write(self._predictions, columns | weights, predictions.places, "label")
        of_labels = {
            "id": labels.ids,
            "time_ms": labels.times_ms,
            "label": labels.values,
            "has_matched": labels.has_matched,
            "number": self._next_number + np.arange(len(labels)),
        }
        self._next_number += len(labels)
        self._write(self._labels, of_labels, labels.places, "has_matched")

    def drop_predictions(self, before_ms: int) -> int:
        """Returns how many of them had no label."""
        return self._drop(self._predictions, before_ms, f"label = {UNKNOWN}")

    def drop_labels(self, before_ms: int) -> int:
        """Those that no prediction from this time on can have. Returns how many of them never matched."""
        return self._drop(self._labels, before_ms - LEAD_MS, f"not has_matched and label != {UNKNOWN}")

    def time_to_fit(self, most: int) -> int | None:
        """Where the predictions are too many, a time before which to drop them."""
        return self._time_to_fit(self._predictions, most)

    def trim_labels(self, most: int) -> int:
        """Returns how many that never matched were dropped to make room."""
        before_ms = self._time_to_fit(self._labels, most)
        return 0 if before_ms is None else self.drop_labels(before_ms + LEAD_MS)

    def _time_to_fit(self, table: str, most: int) -> int | None:
        if self.sizes[table] <= most:
            return None
        share = 1 - most * (1 - _ROOM_TO_MAKE) / self.sizes[table]
        read = min(self.sizes[table], _MOST_SAMPLED)  # in whole blocks, of which a few rows each are enough
        percent, step = 100 * read / self.sizes[table], 1 + read // 100_000
        sample = f"{table} tablesample {percent}% (system, 0) where rowid % {step} = 0"
        return self._number(f"select quantile_disc(time_ms, {share}) + 1 from {sample}")

    def _drop(self, table: str, before_ms: int, condition: str) -> int:
        counted = self._number(f"select count(*) from {table} where time_ms < {before_ms} and {condition}")
        self.sizes[table] -= self._number(f"delete from {table} where time_ms < {before_ms}")
        return counted

    def _number(self, query: str) -> int:
        return int(self._database.execute(query).fetchall()[0][0])

    def _reach(self) -> int:
        """A place before which no prediction has an id of the news. Ids alone are read twice as fast as whole rows."""
        earlier = f"{self._predictions} where rowid < {self._last_reach} and {_IS_NEWS}"
        return self._number(f"select coalesce(min(rowid), {self._last_reach}) from {earlier}")

    def _having_news(self, table: str, condition: str, order: str = "") -> Iterator[_Columns]:
        """In batches, of which the first is empty."""
        query = f"select rowid as place, * from {table} where {condition} and {_IS_NEWS} {order}"
        reader = self._database.sql(query).to_arrow_reader(_BATCH_ROWS)
        for batch in chain([pa.RecordBatch.from_pylist([], reader.schema)], reader):
            yield {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.schema.names}

    def _as_held(self, columns: _Columns) -> Held:
        series, bins = (np.column_stack([columns[name] for name in names]) for names in (self._series, self._bins))
        rest = (columns[name] for name in ("id", "mark", "own_label", "label", "place"))
        return Held(columns["time_ms"], series, bins, columns["predicted"], columns.get("weight"), *rest)

    def _write(self, table: str, columns: _Columns, places: Ints, changing: str) -> None:
        new = int(np.count_nonzero(places == NEW))
        database = self._database.register("given", pa.table(columns | {"place": places}))
        if new < len(places):
            changes = f"(select place, {changing} as value from given where place != {NEW})"
            database.execute(f"update {table} set {changing} = value from {changes} where {table}.rowid = place")
        if new:
            database.execute(f"insert into {table} by name select * exclude place from given where place = {NEW}")
        database.unregister("given")
        self.sizes[table] += new


def table_names(key: str) -> tuple[str, str]:
    return f"predictions_{_digest(key)}", f"labels_{_digest(key)}"


def _digest(name: str) -> str:
    """Users' names never enter a query."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _as_labels(columns: _Columns) -> HeldLabels:
    return HeldLabels(*(columns[name] for name in ("id", "time_ms", "label", "has_matched", "place")))


def _gathered(batches: Iterator[_Table], needed: Callable[[_Table], _Table]) -> _Table:
    gathered = next(batches)
    for batch in batches:
        gathered = type(batch).joined([gathered, batch])
        if len(gathered) > 2 * _BATCH_ROWS:
            gathered = needed(gathered)
    return gathered
