"""A CSV file, as batches of text columns, so that one odd value cannot change how the others are read."""

import csv
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumers.decoding.documents import Documents
from consumers.files.columns import is_known, refuse_repeats, score_columns
from consumers.files.storage import BATCH_ROWS, open_text, unreadable
from consumers.files.totals import cut_totals
from consumers.records import Reason, Records
from consumers.schema import Schema
from core.errors import InputError

log = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_HEAD_LINES, _HEAD_CHARACTERS = 100, 1 << 20
_MOST_BROKEN_LINES = 100_000
_DIALECT: dict[str, Any] = {"quotechar": '"', "escapechar": '"', "lineterminator": "\\n", "null_padding": True}
_READING: dict[str, Any] = {"header": False, "auto_detect": False, "parallel": False, "buffer_size": 4_000_000}
_REJECTS: dict[str, Any] = {"store_rejects": True, "rejects_limit": _MOST_BROKEN_LINES}
# An empty value is then told from one that the row lacks.
_EVERY_VALUE: dict[str, Any] = {"na_values": ["\x04"], "strict_mode": False, "ignore_errors": True}
_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 1, "temp_directory": ""}
_END = "\x04end"  # a last line of our own, which a quote that is never closed swallows


class CsvTable:
    may_add_columns = False

    def __init__(self, path: Path, schema: Schema) -> None:
        """The header is the first of the rows with the most known names, under any separator."""
        self._path, is_name = path, is_known(schema)
        with open_text(path) as text:
            lines = text.read(_HEAD_CHARACTERS).split("\n", _HEAD_LINES)[:_HEAD_LINES]
        headers = (header for separator in _SEPARATORS for header in _rows(lines, separator))
        self.names, self._separator, self._lines_above = max(
            headers,
            key=lambda header: (len(set(filter(is_name, header[0]))), any(header[0]), -header[2], len(header[0])),
            default=([], ",", 0),
        )
        scores = score_columns(self.names, schema.fields) if self._separator == "," else []
        splits = (_split_at(place) for place in map(self.names.index, scores) if place + 1 < len(self.names))
        self._split_score = f"coalesce({', '.join([*splits, 'null'])})"

    def batches(self, names: Sequence[str]) -> Iterator[Records]:
        refuse_repeats(self._path, self.names, names)
        rows, is_whole, may_be_split = 0, False, False
        most_mb = 96 + len(self.names) // 4  # DuckDB caches the file up to this, and needs room for each column
        with self._body() as path, duckdb.connect(config=_CONFIG | {"memory_limit": f"{most_mb}MB"}) as db:
            for batch in self._scan(db, path, names):
                is_whole = bool(batch["is_end"][-1].as_py())
                may_be_split |= pc.any(batch["may_be_split"]).as_py()
                columns = map(pc.utf8_trim_whitespace, batch[: len(batch) - is_whole].columns[: len(names)])
                rows += len(batch)
                yield self._less_headers(dict(zip(names, columns, strict=True)))
            broken = self._broken_lines(db)
            if may_be_split:
                self._refuse_split_scores(db, path)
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
        signs = f"c0 = '{_END}' as is_end, {self._split_score} is not null as may_be_split"
        return rows.filter(is_filled).project(f"{wanted}, {signs}").to_arrow_reader(BATCH_ROWS)

    def _refuse_split_scores(self, db: duckdb.DuckDBPyConnection, path: str) -> None:
        """Before an empty last value, `0,81` passes for two values and a trailing comma."""
        width = max(place for place, name in enumerate(self.names, 1) if name)
        columns = {f"c{place}": "varchar" for place in range(len(self.names) + 1)}
        rows = db.read_csv(path, columns=columns, sep=",", **_DIALECT, **_READING, **_EVERY_VALUE)
        longer = rows.filter(f"c{width} is not null and concat({', '.join(columns)}).trim() != ''")
        ((example, is_always),) = longer.aggregate(
            f"first({self._split_score}), bool_and({self._split_score} is not null)"
        ).fetchall()
        if is_always:
            fault = f"has rows with more values than its header, where {example.strip()!r} could be one score"
            raise InputError(f"{self._path} {fault}; write scores with a decimal point, or put them in quotes")

    @contextmanager
    def _body(self) -> Iterator[str]:
        """The path of a nameless copy of the text below the header, as DuckDB wants it: UTF-8 with line feeds.

        A pipe would spare the copy, but DuckDB keeps in memory all that it reads from one.
        """
        with tempfile.TemporaryFile() as copy, open_text(self._path) as text:
            for _ in range(self._lines_above):
                text.readline()
            while part := text.read(1 << 20):
                copy.write(part.encode())
            if totals := cut_totals(copy, self._separator):
                log.warning("%s: left out the totals at its foot: %s", self._path, ", ".join(totals))
            copy.write(f"\n{_END}\n".encode())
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


def _split_at(place: int) -> str:
    """As SQL, this value and the next, if together they look like one number with a decimal comma."""
    pair, form = f"concat(c{place}, ',', c{place + 1})", r"' *-?\d+,\d+(?:[eE]-?\d+| ?%)? *'"
    return f"case when contains(c{place}, '.') then null when {pair} ~ {form} then {pair} end"


def _rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], str, int]]:
    """Each with its separator, and the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        yield from (([cell.strip() for cell in row], separator, reader.line_num) for row in reader)
