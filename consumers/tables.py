"""CSV, JSON Lines and Parquet files, as batches of columns."""

import glob
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from consumers.json_decoder import JsonDecoder
from consumers.schema import escaped
from consumers.validation import Reason, Records
from core.errors import InputError

_BATCH_ROWS = 100_000


class Table(Protocol):
    names: list[str]  # of the columns, as paths
    may_add_columns: bool  # past the rows that the names were taken from

    def batches(self, names: Sequence[str]) -> Iterator[Records]: ...


def open_table(path: Path) -> Table:
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".parquet", ".pq"}:
        return _Parquet(path)
    if suffixes & {".jsonl", ".ndjson", ".json"}:
        return _JsonLines(path)
    if suffixes & {".csv", ".tsv", ".txt"}:
        return _Csv(path)
    raise InputError(f"cannot tell the format of {path}: its name must end in .csv, .jsonl or .parquet")


class _Parquet:
    may_add_columns = False

    def __init__(self, path: Path) -> None:
        from pyarrow.parquet import ParquetFile

        self._file = ParquetFile(path)
        self.names = _flat(self._file.schema_arrow.empty_table()).column_names

    def batches(self, names: Sequence[str]) -> Iterator[Records]:
        tops = [top for top in self._file.schema_arrow.names if any(f"{n}.".startswith(f"{top}.") for n in names)]
        for batch in self._file.iter_batches(_BATCH_ROWS, columns=tops):
            yield _records(_flat(pa.table(batch)), names)


class _Csv:
    """Every column is read as text, so that one odd value cannot change how the others are read."""

    may_add_columns = False

    def __init__(self, path: Path) -> None:
        import duckdb

        self._path = path
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        options: dict[str, Any] = {"all_varchar": True, "header": True, "store_rejects": True, "comment": ""}
        options |= {"quotechar": '"', "escapechar": '"'}  # left to guess, it misses quotes that start late in a file
        # DuckDB would take the name as a pattern, and a folder such as `score=1` as a column.
        self._relation = self._connection.read_csv(glob.escape(str(path)), hive_partitioning=False, **options)
        self.names = self._relation.columns

    def batches(self, names: Sequence[str]) -> Iterator[Records]:
        quoted = ", ".join('"{}"'.format(name.replace('"', '""')) for name in names)
        for batch in self._relation.project(quoted).to_arrow_reader(_BATCH_ROWS):
            yield _records(pa.table(batch), names)
        self._refuse_if_fault_spreads()
        query = "select count(distinct line), min(line), arg_min(error_message, line) from reject_errors"
        ((broken, line, fault),) = self._connection.execute(query).fetchall()
        if broken:
            example = {Reason.MALFORMED: (-1, f"line {line}: {fault}")}
            yield Records({}, np.full(broken, Reason.MALFORMED, np.int8), example)

    def _refuse_if_fault_spreads(self) -> None:
        """An open quote swallows the lines after it, and a wrong encoding drops every row of some segments."""
        query = "select line, error_message from reject_errors where error_type in (?, ?) order by line"
        if found := self._connection.execute(query, ["UNQUOTED VALUE", "INVALID ENCODING"]).fetchone():
            raise InputError(f"cannot read {self._path}, line {found[0]}: {found[1]}")


class _JsonLines:
    may_add_columns = True

    def __init__(self, path: Path) -> None:
        self._path = path
        found: dict[str, None] = {}
        for line in islice(self._lines(), 1000):
            with suppress(ValueError, RecursionError):
                found |= dict.fromkeys(_leaves(json.loads(line), ""))
        self.names = list(found)

    def batches(self, names: Sequence[str]) -> Iterator[Records]:
        decoder, lines = JsonDecoder(names), self._lines()
        while batch := list(islice(lines, _BATCH_ROWS // 5)):
            yield decoder.decode(batch)

    def _lines(self) -> Iterator[bytes]:
        with io.BufferedReader(pa.input_stream(self._path)) as stream:
            yield from filter(bytes.strip, stream)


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


def _records(table: pa.Table, names: Sequence[str]) -> Records:
    columns = {name: table[name].combine_chunks() for name in names}
    plain = {name: c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for name, c in columns.items()}
    return Records(plain, np.zeros(len(table), np.int8))
