"""Which rows of the history someone asks for. The command's options and the API's parameters are both read here."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from consumers.wall_clock import now_ms
from core.durations import LONG_AGO_MS, duration_ms
from core.errors import InputError

Table = Literal["evaluations", "firings"]
Query = Mapping[str, Sequence[str]]

_MOST_VALUES = 100
_COLUMNS = {
    "evaluations": {"model": "model", "version": "version", "window": "span"},
    "firings": {"model": "model", "version": "version", "check": "check_name"},
}
_OTHERS = {"evaluations": ("segment", "metric", "tag", "since", "until"), "firings": ("tag", "since", "until")}


@dataclass(frozen=True)
class Selection:
    table: Table
    condition: str  # SQL, on all but the time
    arguments: tuple[str, ...]
    since_ms: int
    until_ms: int
    metrics: tuple[str, ...]


def select(table: Table, query: Query) -> Selection:
    _check(query, [*_COLUMNS[table], *_OTHERS[table]])
    clauses = [_any_of(column, query[name]) for name, column in _COLUMNS[table].items() if query.get(name)]
    clauses += map(_tagged, query.get("tag", ()))
    if table == "evaluations":
        clauses.append(_in_segments(query.get("segment", ())))
    since_ms, until_ms = _time_ms(query, "since", LONG_AGO_MS), _time_ms(query, "until", -LONG_AGO_MS)
    if since_ms > until_ms:
        raise InputError("`since` is later than `until`")
    condition = " and ".join(f"({sql})" for sql, _ in clauses) or "true"
    arguments = tuple(argument for _, of_clause in clauses for argument in of_clause)
    return Selection(table, condition, arguments, since_ms, until_ms, tuple(query.get("metric", ())))


def only(query: Query, name: str) -> str | None:
    if len(values := query.get(name, ())) > 1:
        raise InputError(f"give `{name}` only once")
    return values[0] if values else None


def _check(query: Query, known: list[str]) -> None:
    for name, values in query.items():
        if name not in known:
            raise InputError(f"cannot filter by {name!r}: choose from {', '.join(known)}")
        if len(values) > _MOST_VALUES:
            raise InputError(f"give `{name}` at most {_MOST_VALUES} times")
        try:
            "".join(values).encode()
        except UnicodeEncodeError:
            raise InputError(f"`{name}` is not valid UTF-8") from None


def _any_of(column: str, values: Sequence[str]) -> tuple[str, Sequence[str]]:
    return f"{column} in ({', '.join('?' * len(values))})", values


def _tagged(text: str) -> tuple[str, Sequence[str]]:
    if "=" not in text:
        raise InputError(f"write a tag as NAME=VALUE, not {text!r}")
    return "exists (select 1 from json_each(tags) as tag where tag.key || '=' || tag.value = ?)", [text]


def _in_segments(texts: Sequence[str]) -> tuple[str, Sequence[str]]:
    if not texts:
        return "is_segment = 0 and segment = '' and value = ''", []  # each index needs one or the others
    if "*" in texts:
        return "is_segment in (0, 1)", []  # lets an index go on to the time
    matches = " or ".join("? in (segment, segment || '=' || value)" for _ in texts)
    return f"is_segment = 1 and ({matches})", texts


def _time_ms(query: Query, name: str, default_ms: int) -> int:
    if (text := only(query, name)) is None:
        return default_ms
    with suppress(InputError):
        return now_ms() - duration_ms(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        choices = "a time like 2026-01-31T12:00:00Z, or how long ago, like 24h"
        raise InputError(f"`{name}` must be {choices}, not {text!r}") from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
