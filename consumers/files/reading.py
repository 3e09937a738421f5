"""A file or a folder of predictions, labels or a reference, as batches of checked rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace as replace_fields

from consumers.files import spreadsheet
from consumers.files.columns import class_columns, find, has_field
from consumers.files.records import Batch, batches_of
from consumers.files.rows import FileRows
from consumers.files.storage import READ_ERRORS, files_of, partition_of, unreadable
from consumers.files.tables import open_table
from consumers.schema import BINARY, MOST_CLASSES, Fields, Schema
from consumers.validation import check, check_labels
from core.errors import InputError
from core.labels.join import Labels
from core.rows import Rows


def classes_in(path: Path, fields: Fields) -> tuple[str, ...]:
    """A file with one score column, or two, is of a binary model. More columns name the classes."""
    names = next(_names(path, Schema(fields)))
    found = {} if find(names, fields.score, "score") else class_columns(names, fields)
    if len(found) > MOST_CLASSES:
        raise InputError(f"{path} has scores for {len(found)} classes; the limit is {MOST_CLASSES}")
    return tuple(found) if len(found) > 2 else BINARY


def has_fields(path: Path, schema: Schema, *fields: tuple[str, ...]) -> bool:
    """Whether every file has each of these, given as its path and then any default name."""
    return all(has_field(names, schema, *field) for names in _names(path, schema) for field in fields)


def read_rows(path: Path, schema: Schema, needs: tuple[str, ...]) -> FileRows[Rows]:
    """`needs` names the fields, besides scores and segments, that each file must have. A reference needs a label."""
    if (weight := schema.fields.weight) and "weight" not in needs:
        has_weights = any(has_field(names, schema, weight, "weight") for names in _names(path, schema))
        schema, needs = (schema, (*needs, "weight")) if has_weights else (without(schema, "weight"), needs)
    checking = partial(check, is_reference="label" in needs)
    return FileRows(path, schema, _batches(path, schema, ("score", *needs)), checking)


def read_labels(path: Path, schema: Schema) -> FileRows[Labels]:
    return FileRows(path, schema, _batches(path, schema, ("id", "label", "timestamp")), check_labels)


def without(schema: Schema, *fields: str) -> Schema:
    return replace(schema, fields=replace_fields(schema.fields, **dict.fromkeys(fields)))


def _names(path: Path, schema: Schema) -> Iterator[list[str]]:
    for file in _files(path):
        with _reading(file):
            yield [*open_table(file, schema).names, *partition_of(file, path)]


def _batches(path: Path, schema: Schema, needs: tuple[str, ...]) -> Iterator[Batch]:
    """With whatever a spreadsheet rewrote put back."""

    def all_times() -> Iterator[pa.Array]:
        return (each.records.column(each.schema.fields.timestamp) for each in _as_written(path, schema, needs))

    times = spreadsheet.Times(f"{path}, timestamps", all_times)
    for batch in _as_written(path, schema, needs):
        fields, records = batch.schema.fields, batch.records
        scores = [name for name in batch.schema.score_paths if isinstance(records.columns.get(name), pa.Array)]
        read = {name: spreadsheet.filled(records.columns[name]) for name in scores}
        whole = records.columns.get(fields.score)
        if isinstance(whole, pa.Array | list) and (vectors := spreadsheet.vectors(whole)):
            read[fields.score] = vectors
        if fields.timestamp and records.has(fields.timestamp):
            read[fields.timestamp] = times.as_iso(records.column(fields.timestamp))
        if fields.id and records.has(fields.id):
            read[fields.id] = spreadsheet.plain_ids(records.column(fields.id), f"{batch.file}, ids")
        yield batch._replace(records=replace(records, columns={**records.columns, **read}, _flat={}))


def _as_written(path: Path, schema: Schema, needs: tuple[str, ...]) -> Iterator[Batch]:
    for file in _files(path):
        with _reading(file):
            yield from batches_of(file, path, schema, needs)


def _files(path: Path) -> list[Path]:
    with _reading(path):
        return files_of(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise unreadable(path, error) from None
