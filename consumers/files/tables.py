"""CSV, JSON Lines and Parquet files, as batches of columns."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from consumers.decoding.documents import Documents
from consumers.decoding.lines import JsonDecoder
from consumers.decoding.paths import escaped
from consumers.files.columns import refuse_repeats
from consumers.files.storage import BATCH_ROWS, open_bytes, open_seekable, open_text
from consumers.records import Records
from consumers.schema import Schema
from core.errors import InputError

_BATCH_CHARACTERS, _LONGEST_LINE = 2 << 20, 64 << 20
_NAMING_LINES = 1000
_DECODED_ROWS = 10_000  # they become Python's objects
_CONVERT = "save it as CSV, JSON Lines or Parquet"
_OTHER_FORMATS = {
    b"PK\x03\x04": f"a workbook or an archive; {_CONVERT}",
    b"\xd0\xcf\x11\xe0": f"a workbook; {_CONVERT}",
    b"Obj\x01": f"Avro; {_CONVERT}",
    b"ARROW1": f"an Arrow or Feather file; {_CONVERT}",
    b"\x1f\x8b": "gzipped; end its name with .gz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; end its name with .zst",
}


class Table(Protocol):
    names: list[str]  # of the columns, as paths
    may_add_columns: bool  # past the rows that the names were taken from

    def batches(self, names: Sequence[str]) -> Iterator[Records]: ...

    def decoded(self, documents: Documents) -> Iterator[tuple[int, Records]]:
        """Each batch, with the number of the file's rows that it came from."""


def open_table(path: Path, schema: Schema) -> Table:
    """The content says which format it is. The schema's names tell a header from a title above it."""
    with open_bytes(path) as stream:
        magic = stream.read(8)
    if magic.startswith(b"PAR1"):
        return Parquet(path)
    if other := [fault for start, fault in _OTHER_FORMATS.items() if magic.startswith(start)]:
        raise InputError(f"{path} is {other[0]}")
    with open_text(path) as text:
        if text.read(1000).lstrip().startswith(("{", "[{", "[[", "[\n")) or {".jsonl", ".ndjson"} & {*path.suffixes}:
            return JsonLines(path)
    from consumers.files.csv_table import CsvTable  # DuckDB is slow to import

    return CsvTable(path, schema)


class Parquet:
    may_add_columns = False

    def __init__(self, path: Path) -> None:
        from pyarrow.parquet import ParquetFile

        self._path = path
        self._file = ParquetFile(open_seekable(path), buffer_size=1 << 20, pre_buffer=False)
        self.names = _flat(self._file.schema_arrow.empty_table()).column_names

    def batches(self, names: Sequence[str]) -> Iterator[Records]:
        for table in map(_flat, self._tables(names, BATCH_ROWS)):
            yield Records({name: _plain(table[name]) for name in names}, np.zeros(len(table), np.int8))

    def decoded(self, documents: Documents) -> Iterator[tuple[int, Records]]:
        tables = self._tables(documents.names or self.names, _DECODED_ROWS)
        return ((len(table), documents.of_table(table)) for table in tables)

    def _tables(self, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        refuse_repeats(self._path, self.names, names)
        tops = [top for top in self._file.schema_arrow.names if any(f"{n}.".startswith(f"{top}.") for n in names)]
        return map(pa.table, self._file.iter_batches(rows, columns=tops, use_threads=False))


class JsonLines:
    may_add_columns = True

    def __init__(self, path: Path) -> None:
        self._path = path
        found: dict[str, None] = {}
        for line in islice(chain.from_iterable(self._lines()), _NAMING_LINES):
            with suppress(ValueError, RecursionError):
                found |= dict.fromkeys(_leaves(json.loads(line), ""))
        if not found:
            raise InputError(f"{path} is not JSON Lines: each line must hold one whole record")
        self.names = list(found)

    def batches(self, names: Sequence[str]) -> Iterator[Records]:
        return map(JsonDecoder(names).decode, self._lines())

    def decoded(self, documents: Documents) -> Iterator[tuple[int, Records]]:
        return ((len(lines), documents.of_json(lines)) for lines in self._lines())

    def _lines(self) -> Iterator[list[bytes]]:
        with open_text(self._path) as text:
            while batch := text.read(_BATCH_CHARACTERS) + text.readline(_LONGEST_LINE):
                if lines := list(filter(bytes.strip, batch.encode().split(b"\n"))):
                    yield lines


def _leaves(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{escaped(key)}" if path else escaped(key))
    elif isinstance(value, list):
        for index, inner in enumerate(value[:100]):
            yield from _leaves(inner, f"{path}[{index}]")
    elif path:
        yield path


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _plain(column: pa.ChunkedArray) -> pa.Array:
    whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which always copies
    whole = whole.dictionary_decode() if pa.types.is_dictionary(whole.type) else whole
    return whole.cast(pa.string()) if pa.types.is_string_view(whole.type) else whole
