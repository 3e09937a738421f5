"""A CSV file, as batches of text columns, so that one odd value cannot change how the others are read."""

import csv
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumers.decoding.documents import Documents
from consumers.files.columns import refuse_repeats
from consumers.files.storage import BATCH_ROWS, open_text, unreadable
from consumers.records import Reason, Records
from core.errors import InputError

_SEPARATORS = ",;\t|"
_HEAD_LINES, _HEAD_CHARACTERS = 100, 1 << 20
_MOST_BROKEN_LINES = 100_000
_DIALECT: dict[str, Any] = {"quotechar": '"', "escapechar": '"', "lineterminator": "\\n", "null_padding": True}
_READING: dict[str, Any] = {"header": False, "auto_detect": False, "parallel": False, "buffer_size": 4_000_000}
_REJECTS: dict[str, Any] = {"store_rejects": True, "rejects_limit": _MOST_BROKEN_LINES}
_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 1, "temp_directory": ""}
_END = "\x04end"  # a last line of our own, which a quote that is never closed swallows


class CsvTable:
    may_add_columns = False

    def __init__(self, path: Path, is_known: Callable[[str], bool]) -> None:
        """The header is the first of the rows with the most known names, under any separator."""
        self._path = path
        with open_text(path) as text:
            lines = text.read(_HEAD_CHARACTERS).split("\n", _HEAD_LINES)[:_HEAD_LINES]
        headers = (header for separator in _SEPARATORS for header in _rows(lines, separator))
        self.names, self._separator, self._lines_above = max(
            headers,
            key=lambda header: (len(set(filter(is_known, header[0]))), any(header[0]), -header[2], len(header[0])),
            default=([], ",", 0),
        )

    def batches(self, names: Sequence[str]) -> Iterator[Records]:
        refuse_repeats(self._path, self.names, names)
        rows, is_whole = 0, False
        most_mb = 96 + len(self.names) // 4  # DuckDB caches the file up to this, and needs room for each column
        with self._body() as path, duckdb.connect(config=_CONFIG | {"memory_limit": f"{most_mb}MB"}) as db:
            for batch in self._scan(db, path, names):
                is_whole = bool(batch["is_end"][-1].as_py())
                columns = map(pc.utf8_trim_whitespace, batch[: len(batch) - is_whole].columns[:-1])
                rows += len(batch)
                yield self._less_headers(dict(zip(names, columns, strict=True)))
            broken = self._broken_lines(db)
        if not is_whole:
            raise InputError(f"cannot read {self._path}, row {rows}: a quote is never closed")
        yield from broken

    def decoded(self, documents: Documents) -> Iterator[tuple[int, Records]]:
        names = [name for name in self.names if name in (documents.names or [name])]
        for records in self.batches(names or self.names[:1]):
            yield len(records.reasons), documents.of_table(pa.table(records.columns)) if records.columns else records

    def _scan(self, db: duckdb.DuckDBPyConnection, path: str, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        columns = {f"c{place}": "varchar" for place in range(len(self.names))}
        rows = db.read_csv(path, columns=columns, sep=self._separator, **_DIALECT, **_READING, **_REJECTS)
        is_filled = f"c0 >= '!' or concat({', '.join(columns)}).trim() != ''"  # the first test spares most the second
        wanted = ", ".join(f"c{self.names.index(name)}" for name in names)
        return rows.filter(is_filled).project(f"{wanted}, c0 = '{_END}' as is_end").to_arrow_reader(BATCH_ROWS)

    @contextmanager
    def _body(self) -> Iterator[str]:
        """The path of a nameless copy of the text below the header, as DuckDB wants it: UTF-8 with line feeds.

        A pipe would spare the copy, but DuckDB keeps in memory all that it reads from one.
        """
        with tempfile.TemporaryFile("w+", encoding="utf-8") as copy, open_text(self._path) as text:
            for _ in range(self._lines_above):
                text.readline()
            shutil.copyfileobj(text, copy, 1 << 20)
            copy.write(f"\n{_END}\n")
            copy.seek(0)
            try:
                yield f"/dev/fd/{copy.fileno()}"
            except duckdb.Error as error:
                raise unreadable(self._path, error) from None

    def _less_headers(self, columns: dict[str, pa.Array]) -> Records:
        """Files that were joined end to end repeat theirs. One in another order would put values in wrong columns."""
        table, any_name = pa.record_batch(columns), pa.array(filter(None, self.names), pa.string())
        if pc.any(pc.is_in(table.columns[-1], any_name)).as_py():
            cells = {name: pc.utf8_ltrim(each, "\ufeff") for name, each in columns.items()}
            is_header = np.logical_and.reduce([pc.is_in(each, any_name) for each in cells.values()])
            for name, each in cells.items():
                if others := set(each.filter(is_header).to_pylist()) - {name}:
                    fault = f"has a second header, with {min(others)!r} in place of {name!r}"
                    raise InputError(f"{self._path} {fault}; put the files that were joined in a folder instead")
            table = table.filter(~is_header)
        return Records(dict(zip(columns, table.columns, strict=True)), np.zeros(len(table), np.int8))

    def _broken_lines(self, db: duckdb.DuckDBPyConnection) -> list[Records]:
        query = """
            select count(distinct line), arg_min((line, error_message), (error_type != 'UNQUOTED VALUE', line)),
                   bool_or(error_type = 'UNQUOTED VALUE'), count(*) from reject_errors
        """
        ((broken, first, has_open_quote, faults),) = db.execute(query).fetchall()
        if not broken:
            return []
        fault = f"line {first[0] + self._lines_above}: {first[1]}"
        if has_open_quote or faults >= _MOST_BROKEN_LINES:  # an open quote swallows the lines after it
            raise InputError(f"cannot read {self._path}, {fault}")
        return [Records({}, np.full(broken, Reason.MALFORMED, np.int8), {Reason.MALFORMED: (-1, fault)})]


def _rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], str, int]]:
    """Each with its separator, and the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        yield from (([cell.strip() for cell in row], separator, reader.line_num) for row in reader)
