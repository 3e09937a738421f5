"""Rows of the history, as JSON documents. They are read a few at a time, so a slow reader holds nothing open."""

from collections.abc import Iterator
from itertools import pairwise
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec

from core.durations import LONG_AGO_MS
from monitor.history.selection import Selection

_ROWS_AT_ONCE = 200


class Place(NamedTuple):
    """Rows are in this order."""

    time_ms: int
    id: int


class Row(NamedTuple):
    place: Place
    document: dict[str, Any]
    size: int  # in characters, as stored


class Reader:
    def __init__(self, database: Connection, selection: Selection) -> None:
        self._database, self._selection = database, selection
        self._first, self._last = Place(selection.since_ms, 0), Place(selection.until_ms, -LONG_AGO_MS)

    def oldest_first(self, newest: int | None = None) -> Iterator[Row]:
        """All of them, or only so many of the newest."""
        first = self._first
        if newest is not None:
            first = self._place(first, self._last, "desc", newest - 1) or first
        while places := self._places(first, self._last, "asc", _ROWS_AT_ONCE):
            yield from self._rows(places)
            first = Place(places[-1].time_ms, places[-1].id + 1)

    def newest_first(self, most: int, last: Place | None) -> Iterator[Row]:
        return self._rows(self._places(self._first, min(last or self._last, self._last), "desc", most))

    def thinned(self, points: int) -> Iterator[Row]:
        """The newest in each of so many equal stretches of time, oldest first."""
        places = self._places(self._first, self._last, "asc", points + 1)
        if len(places) > points:
            first_ms, newest = places[0].time_ms, self._place(self._first, self._last, "desc") or places[-1]
            edges_ms = [first_ms + (newest.time_ms + 1 - first_ms) * n // points for n in range(points + 1)]
            found = (self._place(Place(start, 0), Place(end, 0), "desc") for start, end in pairwise(edges_ms))
            places = list(filter(None, found))
        return self._rows(places)

    def _place(self, first: Place, last: Place, order: str, skipped: int = 0) -> Place | None:
        return next(iter(self._places(first, last, order, 1, skipped)), None)

    def _places(self, first: Place, last: Place, order: str, most: int, skipped: int = 0) -> list[Place]:
        chosen = self._selection
        found = self._database.execute(
            f"""select time_ms, id from {chosen.table} where {chosen.condition}
            and time_ms between ? and ? and (time_ms > ? or id >= ?) and (time_ms < ? or id <= ?)
            order by time_ms {order}, id {order} limit ? offset ?""",
            (*chosen.arguments, first.time_ms, last.time_ms, *first, *last, most, skipped),
        )
        return [Place(*each) for each in found]

    def _rows(self, places: list[Place]) -> Iterator[Row]:
        table = self._selection.table
        sql = f"select tags, document{', realized' * (table == 'evaluations')} from {table} where id = ?"
        for place in places:
            for texts in self._database.execute(sql, (place.id,)).fetchall():  # none, if it has just expired
                tags, *parts = map(msgspec.json.decode, texts)
                document = {name: value for part in parts for name, value in part.items()} | {"tags": tags}
                yield Row(place, self._narrowed(document), sum(map(len, texts)))

    def _narrowed(self, document: dict[str, Any]) -> dict[str, Any]:
        if wanted := self._selection.metrics:
            latest = document.get("latest_realized", {})
            by_metric = [document.get(name, {}) for name in ("estimated", "realized", "best_thresholds", "absent")]
            for values in *by_metric, latest.get("metrics", {}), latest.get("gaps", {}):
                for name in values.keys() - wanted:
                    del values[name]
        return document
