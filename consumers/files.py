"""A file or a folder of predictions, labels or a reference, as batches of checked rows."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace as replace_fields

from consumers import spreadsheet
from consumers.file_columns import class_columns, find, is_known, sources
from consumers.file_rows import FileRows
from consumers.schema import BINARY, MOST_CLASSES, Fields, Schema
from consumers.storage import files_of, partition_of, unreadable
from consumers.tables import Table, open_table
from consumers.validation import Records, check, check_labels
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


def has_columns(path: Path, schema: Schema, *columns: tuple[str, ...]) -> bool:
    """Whether every file has each of these, by one of its names."""
    return all(find(names, *column) for names in _names(path, schema) for column in columns)


def read_rows(path: Path, schema: Schema, needs: tuple[str, ...]) -> FileRows[Rows]:
    """`needs` names the fields, besides scores and segments, that each file must have. A reference needs a label."""
    weight = schema.fields.weight
    if weight and "weight" not in needs and not find(next(_names(path, schema)), weight, "weight"):
        schema = without(schema, "weight")
    checking = partial(check, schema=schema, is_reference="label" in needs)
    return FileRows(path, schema, _batches(path, schema, ("score", *needs)), checking)


def read_labels(path: Path, schema: Schema) -> FileRows[Labels]:
    batches = _batches(path, schema, ("id", "label", "timestamp"))
    return FileRows(path, schema, batches, partial(check_labels, schema=schema))


def without(schema: Schema, *fields: str) -> Schema:
    return replace(schema, fields=replace_fields(schema.fields, **dict.fromkeys(fields)))


def _names(path: Path, schema: Schema) -> Iterator[list[str]]:
    for file in files_of(path):
        with _reading(file):
            yield [*open_table(file, is_known(schema)).names, *partition_of(file, path)]


def _batches(path: Path, schema: Schema, needs: tuple[str, ...]) -> Iterator[tuple[Path, Records]]:
    fields = schema.fields

    def all_times() -> Iterator[pa.Array]:
        return (records.column(fields.timestamp) for _, records in _as_written(path, schema, needs))

    readers: dict[str | None, Callable[[pa.Array], pa.Array]] = dict.fromkeys(schema.score_paths, spreadsheet.filled)
    readers[fields.timestamp] = spreadsheet.Times(f"{path}, column {fields.timestamp!r}", all_times).as_iso
    readers[fields.id] = partial(spreadsheet.plain_ids, where=f"{path}, column {fields.id!r}")
    for file, records in _as_written(path, schema, needs):
        read = {name: reader(records.column(name)) for name, reader in readers.items() if name in records.columns}
        records.columns = {**records.columns, **read}  # type: ignore[dict-item]
        yield file, records


def _as_written(path: Path, schema: Schema, needs: tuple[str, ...]) -> Iterator[tuple[Path, Records]]:
    for file in files_of(path):
        with _reading(file):
            table, partition = open_table(file, is_known(schema)), partition_of(file, path)
            yield from ((file, records) for records in _by_our_names(file, table, partition, schema, needs))


def _by_our_names(
    file: Path, table: Table, partition: dict[str, str | None], schema: Schema, needs: tuple[str, ...]
) -> Iterator[Records]:
    found = sources(file, [*partition, *table.names], schema, needs)
    constants = {ours: partition[theirs] for ours, theirs in found.items() if theirs in partition.keys() - table.names}
    read = {ours: theirs or ours for ours, theirs in found.items() if theirs or table.may_add_columns}
    read = {ours: theirs for ours, theirs in read.items() if ours not in constants}
    for records in table.batches(list(dict.fromkeys(read.values()))):
        columns = {ours: records.columns[theirs] for ours, theirs in read.items() if records.columns}
        rows = len(records.reasons)
        records.columns = columns | {ours: pa.repeat(pa.scalar(v, pa.string()), rows) for ours, v in constants.items()}
        yield records


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise unreadable(path, error) from None
