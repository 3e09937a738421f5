"""A file of predictions, or a reference, as checked rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from msgspec.structs import replace as replace_fields

from consumers.schema import BINARY, MOST_CLASSES, Fields, Schema
from consumers.tables import Table, open_table
from consumers.validation import Reason, check, filled_times
from consumers.values import canonical_label
from core.bins import Ints
from core.errors import InputError
from core.rows import Rows


@dataclass(frozen=True, eq=False)
class FileRows:
    rows: Rows
    examples: dict[Reason, str]  # where the first such record is, and its fault
    rejected_times_ms: Ints  # one whose time cannot be read goes with its neighbour
    rejected_reasons: Ints


def classes_in(path: Path, fields: Fields) -> tuple[str, ...]:
    """A file with one score column, or two, is of a binary model. More columns name the classes."""
    with _reading(path):
        names = open_table(path).names
    found = {} if _find(names, fields.score, "score") else _class_columns(names, fields)
    if len(found) > MOST_CLASSES:
        raise InputError(f"{path} has scores for {len(found)} classes; the limit is {MOST_CLASSES}")
    return tuple(found) if len(found) > 2 else BINARY


def read_rows(
    path: Path, schema: Schema, needs: tuple[str, ...], on_progress: Callable[[int], None] = lambda records: None
) -> FileRows:
    """`needs` names the fields, besides the scores, that the file must have."""
    parts, times, reasons = [], [], []
    examples: dict[Reason, str] = {}
    with _reading(path):
        table, seen = open_table(path), 0
        sources = _sources(path, table, schema, needs)
        for records in table.batches(list(dict.fromkeys(sources.values()))):
            records.columns = {ours: records.columns[theirs] for ours, theirs in sources.items() if records.columns}
            checked = check(records, schema, needs_times="timestamp" in needs)
            parts.append(checked.rows)
            times.append(checked.times_ms)
            reasons.append(checked.reasons)
            for reason, (index, fault) in checked.examples.items():
                examples.setdefault(reason, fault if index < 0 else f"row {seen + index + 1}: {fault}")
            seen += len(checked.reasons)
            on_progress(len(checked.reasons))
    if not seen:
        raise InputError(f"{path} has no rows")
    every_reason = np.concatenate(reasons)
    bad = every_reason != Reason.NONE
    bad_times_ms = filled_times(np.concatenate(times), 0)[bad] if bad.any() else np.zeros(0, np.int64)
    return FileRows(Rows.joined(parts), examples, bad_times_ms, every_reason[bad])


def without(schema: Schema, *fields: str) -> Schema:
    return replace(schema, fields=replace_fields(schema.fields, **dict.fromkeys(fields)))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error, pa.ArrowException) as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip() and "Original Line" not in line]
        raise InputError(f"cannot read {path}: {' '.join(lines[:2])[:300]}") from None


def _sources(path: Path, table: Table, schema: Schema, needs: tuple[str, ...]) -> dict[str, str]:
    """The file's column for each of the schema's paths. A file may use the default name where messages do not."""
    named = {field: where for field in Fields.__struct_fields__ if (where := getattr(schema.fields, field))}
    sources = {where: _find(table.names, where, field) for field, where in named.items() if field != "score"}
    sources |= {segment: _find(table.names, segment) for segment in schema.segments}
    sources |= dict(zip(schema.score_paths, _score_sources(path, table.names, schema), strict=True))
    required = [*schema.score_paths, *schema.segments, *(named[f] for f in (*needs, "weight") if f in named)]
    if missing := [where for where in required if sources[where] is None]:
        shown = ", ".join(repr(name[:40]) for name in table.names[:20]) + (", ..." if len(table.names) > 20 else "")
        raise InputError(f"{path} has no column {missing[0]!r}; its columns are {shown or 'not readable'}")
    late = {where: where for where in named.values() if table.may_add_columns and where in schema.paths}
    return late | {ours: theirs for ours, theirs in sources.items() if theirs is not None}


def _score_sources(path: Path, names: list[str], schema: Schema) -> list[str | None]:
    by_class = {canonical_label(name): column for name, column in _class_columns(names, schema.fields).items()}
    if schema.classes != BINARY:
        return [
            _find(names, where) or by_class.get(canonical_label(name))
            for name, where in zip(schema.classes, schema.score_paths, strict=True)
        ]
    single = _find(names, schema.fields.score, "score")
    if single or len(by_class) != 2:
        return [single]
    if (positive := canonical_label(schema.positive or "1")) not in by_class or not (
        schema.positive or "0" in by_class
    ):
        raise InputError(f"{path} has scores for {' and '.join(by_class)}; name the positive one with `positive`")
    return [by_class[positive]]


def _class_columns(names: list[str], fields: Fields) -> dict[str, str]:
    for before, after in fields.score_pattern, Fields().score_pattern:
        fitting = [name for name in names if name.lower().startswith(before.lower()) and name.endswith(after)]
        if fitting:
            return {name[len(before) : len(name) - len(after)].replace("\\.", "."): name for name in fitting}
    return {}


def _find(names: list[str], *wanted: str) -> str | None:
    def plain(name: str) -> str:
        return name.replace("\\", "").strip().casefold()

    loose = {plain(name): name for name in reversed(names)}
    return next((each if each in names else loose[plain(each)] for each in wanted if plain(each) in loose), None)
