"""One file's records, with a column for each of the schema's paths, whatever the file calls it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace as replace_fields

from consumers.decoding.documents import Documents
from consumers.decoding.paths import is_plain
from consumers.decoding.selection import Condition
from consumers.files.columns import find, is_layered, require_label_times, require_tops, sources
from consumers.files.storage import partition_of
from consumers.files.tables import Table, open_table
from consumers.records import Records
from consumers.schema import PATH_FIELDS, Schema

Partition = dict[str, str | None]

_HOUR_FOLDER = re.compile(r"/(\d{4})/(\d\d)/(\d\d)/(\d\d)$")  # as SageMaker files labels


class Batch(NamedTuple):
    file: Path
    rows_before: int  # in the file
    schema: Schema  # as it applies to the file
    records: Records
    mismatch: str = ""  # why the filter left nothing


def batches_of(file: Path, root: Path, schema: Schema, needs: tuple[str, ...]) -> Iterator[Batch]:
    partition = partition_of(file, root)
    conditions = Condition.each(schema.fields.filter, schema.fields)
    of_folders = {each: partition[name] for each in conditions if (name := find(list(partition), each.path))}
    if not all((value or "") in condition.wanted for condition, value in of_folders.items()):
        return
    rest = {each.path: schema.fields.filter[each.path] for each in conditions if each not in of_folders}
    schema = _with(schema, filter=rest, timestamp=schema.fields.timestamp or "timestamp")
    table = open_table(file, schema)
    if is_layered([*partition, *table.names], schema, needs):
        yield from _layered(file, table, partition, schema, needs)
    else:
        yield from _flat(file, table, partition, schema if schema.is_plain else _flattened(schema), needs)


def _flat(file: Path, table: Table, partition: Partition, schema: Schema, needs: tuple[str, ...]) -> Iterator[Batch]:
    found, seen = sources(file, [*partition, *table.names], schema, needs), 0
    constants = {ours: partition[theirs] for ours, theirs in found.items() if theirs in partition.keys() - table.names}
    read = {ours: theirs or ours for ours, theirs in found.items() if theirs or table.may_add_columns}
    read = {ours: theirs for ours, theirs in read.items() if ours not in constants}
    for records in table.batches(list(dict.fromkeys(read.values()))):
        columns = {ours: records.columns[theirs] for ours, theirs in read.items() if records.columns}
        records.columns = columns | _repeated(constants, len(records.reasons))
        yield Batch(file, seen, schema, records)
        seen += len(records.reasons)


def _layered(file: Path, table: Table, partition: Partition, schema: Schema, needs: tuple[str, ...]) -> Iterator[Batch]:
    documents, seen = Documents(schema, of_labels="score" not in needs), 0
    require_tops(file, [*partition, *table.names], schema, needs)
    defaults = {getattr(schema.fields, field): field for field in PATH_FIELDS}
    named = {path: find(list(partition), path, defaults.get(path, path)) for path in schema.paths}
    constants = {path: partition[name] for path, name in named.items() if name}
    if "score" not in needs:
        if hour := _HOUR_FOLDER.search(file.absolute().parent.as_posix()):
            constants[schema.fields.timestamp or ""] = hour.expand(r"\1-\2-\3T\4:59:59.999Z")
        elif schema.fields.timestamp not in constants:
            require_label_times(file, table.names, schema)
    for rows, records in table.decoded(documents):
        lacking = {path: value for path, value in constants.items() if not records.has(path)}
        messages = len(records.reasons if records.places is None else records.places)
        records.columns = {**records.columns, **_repeated(lacking, messages)}
        yield Batch(file, seen, schema, records, documents.mismatch)
        seen += rows


def _flattened(schema: Schema) -> Schema:
    """With default names in place of a preset's paths, and of those that no flat file could have."""
    paths, of_preset = {field: getattr(schema.fields, field) for field in PATH_FIELDS}, schema.fields.preset_settings
    plain = {field: path for field, path in paths.items() if path and is_plain(path)}
    return _with(schema.flat(), **{field: path for field, path in plain.items() if path != of_preset.get(field)})


def _with(schema: Schema, **settings: object) -> Schema:
    return replace(schema, fields=replace_fields(schema.fields, **settings))


def _repeated(constants: Partition, rows: int) -> dict[str, pa.Array]:
    return {path: pa.repeat(pa.scalar(value, pa.string()), rows) for path, value in constants.items()}
