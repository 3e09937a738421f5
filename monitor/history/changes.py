"""What can be written to the history. Doing any of it again after a crash adds nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from sqlite3 import Connection
from typing import Any

import msgspec

from core.checks.reading import Firing
from core.evaluation import Evaluation
from core.labels.realized import Realized
from core.series import Series
from monitor.history.settings import HistorySettings
from monitor.page.numbers import encoded

_OLDEST_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Source:
    model: str
    tags: Mapping[str, str]
    meaning: int  # a digest of the settings, such as the threshold, under which the rows were counted


@dataclass(frozen=True)
class NewEvaluation:
    """The first for its series, window and end stands."""

    source: Source
    evaluation: Evaluation

    def apply(self, database: Connection, wall_ms: int) -> None:
        made, source = self.evaluation, self.source
        document, realized = replace(made, realized=None).to_json(), _realized_fields(made.realized)
        key = made.model, made.series.version, made.window, made.series.segment, made.series.value, made.end_ms
        rest = bool(made.series.segment), source.meaning, wall_ms, *map(_json, (source.tags, realized, document))
        database.execute("insert or ignore into evaluations values (null, ?,?,?,?,?,?, ?,?,?,?,?,?)", key + rest)


@dataclass(frozen=True)
class NewRealized:
    """None takes back values whose labels no longer support them."""

    source: Source
    version: str
    window: str
    end_ms: int
    realized: Realized | None

    def apply(self, database: Connection, wall_ms: int) -> None:
        realized, source = _json(_realized_fields(self.realized)), self.source
        database.execute(
            """update evaluations set realized = ?1 where realized != ?1
            and (model, version, span, segment, value, time_ms, meaning) = (?2, ?3, ?4, '', '', ?5, ?6)""",
            (realized, source.model, self.version, self.window, self.end_ms, source.meaning),
        )


@dataclass(frozen=True)
class NewFiring:
    """A check fires and clears by turns. Reading again finds the same change at a slightly different time."""

    source: Source
    firing: Firing

    def apply(self, database: Connection, wall_ms: int) -> None:
        reading, at_ms, has_fired = self.firing
        key = reading.model, reading.version, reading.check
        last = database.execute(
            """select time_ms, has_fired from firings where (model, version, check_name) = (?, ?, ?)
            order by time_ms desc limit 1""",
            key,
        ).fetchone()
        began_ms = reading.since_ms if has_fired else None  # a state that was wiped never cleared the incident before
        if last is None or (last[0] < at_ms and (last[1] != has_fired or last[0] < (began_ms or last[0]))):
            document = self.firing.to_json()
            row = *key, at_ms, has_fired, wall_ms, _json(self.source.tags), _json(document)
            database.execute("insert into firings values (null, ?,?,?, ?,?,?,?,?)", row)


@dataclass(frozen=True)
class NewCustom:
    """A custom metric joins its entry when it is ready. The first estimate stands, and the last realized value."""

    source: Source
    series: Series
    window: str
    end_ms: int
    values: Mapping[str, object]  # by JSON path
    is_realized: bool = False

    def apply(self, database: Connection, wall_ms: int) -> None:
        realized = "realized = json_set(realized, ?, json(?)) where realized != '{}' and"
        update = realized if self.is_realized else "document = json_insert(document, ?, json(?)) where"
        entry = "(model, meaning, version, segment, value, span, time_ms) = (?, ?, ?, ?, ?, ?, ?)"
        key = self.source.model, self.source.meaning, *self.series, self.window, self.end_ms
        rows = [(path, msgspec.json.encode(value).decode(), *key) for path, value in self.values.items()]
        database.executemany(f"update evaluations set {update} {entry}", rows)


Change = NewEvaluation | NewRealized | NewFiring | NewCustom


def expire(database: Connection, settings: HistorySettings, times_ms: Mapping[str, int], wall_ms: int) -> None:
    """By each model's own time, so that a backlog is kept. What no model adds to goes by the wall clock."""
    kept_ms = settings.retention_ms(of_segments=False)
    for model, time_ms in times_ms.items():
        database.executemany(
            "delete from evaluations where model = ? and is_segment = ? and time_ms <= ?",
            [(model, is_segment, time_ms - settings.retention_ms(is_segment)) for is_segment in (False, True)],
        )
        database.execute("delete from firings where model = ? and time_ms <= ?", (model, time_ms - kept_ms))
    for table in "evaluations", "firings":
        oldest = f"select id, written_ms from {table} order by id limit {_OLDEST_ROWS_AT_ONCE}"
        if (first := database.execute(oldest).fetchone()) and first[1] <= wall_ms - kept_ms:
            expired = f"select id from ({oldest}) where written_ms <= ?"
            database.execute(f"delete from {table} where id in ({expired})", (wall_ms - kept_ms,))


def _realized_fields(realized: Realized | None) -> dict[str, Any]:
    if realized is None or not realized.metrics:
        return {}
    return {"realized": realized.metrics, "realized_labelled_share": realized.labelled_share}


def _json(document: Mapping[str, Any]) -> str:
    return encoded(document).decode()
