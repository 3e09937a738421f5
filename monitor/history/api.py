"""The read-only JSON API. An answer is bounded in rows, in size and in the time that it takes."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from core.errors import InputError
from monitor.history.database import reading
from monitor.history.reader import Place, Reader, Row
from monitor.history.selection import Query, Table, only, select

MOST_ROWS = 2000
MOST_CHARACTERS = 16 << 20
_DEFAULT_ROWS = 500
_PATIENCE_S = 5.0
_PAGING = "limit", "cursor", "points"


def history_document(state: Path, query: Query) -> dict[str, Any]:
    """`query` is as `parse_qs` gives it. A bad one raises InputError, and a bad file its subclass HistoryError."""
    return _document("evaluations", state, query)


def firings_document(state: Path, query: Query) -> dict[str, Any]:
    return _document("firings", state, query)


def _document(table: Table, state: Path, query: Query) -> dict[str, Any]:
    limit, cursor, points = _count(query, "limit"), _cursor(query), _count(query, "points")
    if points and (limit or cursor or table == "firings"):
        raise InputError("`points` is for evaluations, in place of `limit` and `cursor`")
    with _reader(table, state, query) as reader:
        if reader is None:
            return {table: [], "next": None}
        rows, rest = _thinned(reader, points) if points else _page(reader, limit or _DEFAULT_ROWS, cursor)
    return {table: [row.document for row in rows], "next": rest and f"{rest.time_ms}_{rest.id}"}


@contextmanager
def _reader(table: Table, state: Path, query: Query) -> Iterator[Reader | None]:
    selection = select(table, {name: values for name, values in query.items() if name not in _PAGING})
    deadline_s = time.monotonic() + _PATIENCE_S
    with reading(state) as database:
        if database:
            database.set_progress_handler(lambda: time.monotonic() > deadline_s, 200_000)
        try:
            yield Reader(database, selection) if database else None
        except Exception:
            if time.monotonic() > deadline_s:
                raise InputError(f"the search took over {_PATIENCE_S:.0f} s; narrow it by model or by time") from None
            raise


def _page(reader: Reader, limit: int, cursor: Place | None) -> tuple[list[Row], Place | None]:
    rows, rest = _fitting(reader.newest_first(limit + 1, cursor), limit)
    return rows[::-1], rest


def _thinned(reader: Reader, points: int) -> tuple[list[Row], None]:
    rows, rest = _fitting(reader.thinned(points), points)
    if rest:
        raise InputError(f"the answer would be over {MOST_CHARACTERS >> 20} MiB; ask for {len(rows)} points or fewer")
    return rows, None


def _fitting(rows: Iterable[Row], most: int) -> tuple[list[Row], Place | None]:
    """With the place of the first that does not fit."""
    taken, size = list[Row](), 0
    for row in rows:
        size += row.size
        if taken and (len(taken) == most or size > MOST_CHARACTERS):
            return taken, row.place
        taken.append(row)
    return taken, None


def _count(query: Query, name: str) -> int | None:
    if (text := only(query, name)) is None:
        return None
    if not (re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= MOST_ROWS):
        raise InputError(f"`{name}` must be a whole number from 1 to {MOST_ROWS}")
    return int(text)


def _cursor(query: Query) -> Place | None:
    if (text := only(query, "cursor")) is None:
        return None
    if not (match := re.fullmatch("(-?[0-9]{1,18})_([0-9]{1,18})", text)):
        raise InputError("`cursor` must be the `next` of an earlier answer")
    return Place(*map(int, match.groups()))
