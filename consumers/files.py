"""A file of predictions, or a reference, as checked rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic

import duckdb
import numpy as np
import pyarrow as pa
from msgspec.structs import replace as replace_fields

from consumers.schema import BINARY, MOST_CLASSES, Fields, Schema, steps
from consumers.tables import Table, open_table
from consumers.validation import Checked, Good, Reason, Records, check, check_labels, filled_times
from consumers.values import canonical_label
from core.bins import Ints
from core.errors import InputError
from core.labels.join import Labels
from core.rows import Rows


@dataclass(frozen=True, eq=False)
class FileRows(Generic[Good]):
    rows: Good
    examples: dict[Reason, str]  # where the first such record is, and its fault
    rejected_times_ms: Ints  # one whose time cannot be read goes with its neighbour
    rejected_reasons: Ints
    bad_labels: tuple[int, str]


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
) -> FileRows[Rows]:
    """`needs` names the fields, besides the scores, that the file must have. A reference needs a label."""
    with _reading(path):
        table = open_table(path)
        if schema.fields.weight and "weight" not in needs and not _find(table.names, schema.fields.weight, "weight"):
            schema = without(schema, "weight")
        wanted = schema.fields.score
        is_flat = schema.classes == BINARY and len(steps(wanted)) == 1
        if is_flat and "label" not in needs and not _find(table.names, wanted) and _find(table.names, "score"):
            raise InputError(f"{path} has no column {wanted!r}, only 'score'; name that one if it is meant")
        sources = {segment: _find(table.names, segment) for segment in schema.segments}
        sources |= zip(schema.score_paths, _score_sources(path, table.names, schema), strict=True)
        checking = partial(check, schema=schema, is_reference="label" in needs)
        return _read(path, table, _sources(path, table, schema.fields, needs, sources), checking, Rows, on_progress)


def has_column(path: Path, *names: str) -> bool:
    with _reading(path):
        return _find(open_table(path).names, *names) is not None


def read_labels(
    path: Path, schema: Schema, on_progress: Callable[[int], None] = lambda records: None
) -> FileRows[Labels]:
    with _reading(path):
        table = open_table(path)
        sources = _sources(path, table, schema.fields, ("id", "label", "timestamp"), {})
        return _read(path, table, sources, partial(check_labels, schema=schema), Labels, on_progress)


def _read(
    path: Path,
    table: Table,
    sources: dict[str, str],
    checking: Callable[[Records], Checked[Good]],
    kind: type[Good],
    on_progress: Callable[[int], None],
) -> FileRows[Good]:
    parts: list[Checked[Good]] = []
    examples: dict[Reason, str] = {}
    seen = 0
    for records in table.batches(list(dict.fromkeys(sources.values()))):
        records.columns = {ours: records.columns[theirs] for ours, theirs in sources.items() if records.columns}
        parts.append(checked := checking(records))
        for reason, (index, fault) in checked.examples.items():
            examples.setdefault(reason, fault if index < 0 else f"row {seen + index + 1}: {fault}")
        seen += len(checked.reasons)
        on_progress(len(checked.reasons))
    if not seen:
        raise InputError(f"{path} has no rows")
    reasons = np.concatenate([part.reasons for part in parts])
    bad = np.flatnonzero(reasons)
    bad_times_ms = filled_times(np.concatenate([part.times_ms for part in parts]), 0)[bad] if len(bad) else bad
    bad_labels = sum(part.bad_labels[0] for part in parts), max(part.bad_labels for part in parts)[1]
    return FileRows(kind.joined([part.rows for part in parts]), examples, bad_times_ms, reasons[bad], bad_labels)


def without(schema: Schema, *fields: str) -> Schema:
    return replace(schema, fields=replace_fields(schema.fields, **dict.fromkeys(fields)))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error, pa.ArrowException) as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip() and "Original Line" not in line]
        raise InputError(f"cannot read {path}: {' '.join(lines[:2])[:300]}") from None


def _sources(
    path: Path, table: Table, fields: Fields, needs: tuple[str, ...], of_required: dict[str, str | None]
) -> dict[str, str]:
    """The file's column for each path. A file may use the default name where messages do not."""
    named = {
        field: where for field in Fields.__struct_fields__ if field != "score" and (where := getattr(fields, field))
    }
    sources = {where: _find(table.names, where, field) for field, where in named.items()} | of_required
    required = [*reversed(of_required), *(named[field] for field in needs if field in named)]
    if missing := [where for where in required if sources[where] is None]:
        shown = ", ".join(repr(name[:40]) for name in table.names[:20]) + (", ..." if len(table.names) > 20 else "")
        raise InputError(f"{path} has no column {missing[0]!r}; its columns are {shown or 'not readable'}")
    late = {where: where for where in named.values() if table.may_add_columns}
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
