"""What `history` writes. Files are streamed, so memory does not grow with them."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any

from core.errors import InputError
from core.metrics import HEADLINE
from monitor.history.database import FILE_NAME, reading, require_other_file
from monitor.history.flat import Columns, columns_of, flattened
from monitor.history.reader import Reader
from monitor.history.selection import Selection
from monitor.output import plain_console, plain_table, plain_time, printable, replacing

Document = dict[str, Any]

_MOST_TABLE_ROWS = 5000
_ROW_GROUP = 10_000
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def export(folder: Path, selection: Selection, limit: int | None, format_: str, output: Path | None) -> None:
    _check(folder, limit, format_, output)
    with reading(folder) as database, ExitStack() as stack:
        if database is None:
            raise InputError(f"there is no history in {folder}: `run` keeps one there as {FILE_NAME}")
        reader = Reader(database, selection)
        draft = stack.enter_context(replacing(output) if output else _explaining_standard_output())
        file = stack.enter_context(_opened(draft, format_))
        _write(lambda: (row.document for row in reader.oldest_first(limit)), selection, limit, format_, file)


def _check(folder: Path, limit: int | None, format_: str, output: Path | None) -> None:
    if output:
        require_other_file(folder, output)
    if format_ == "parquet" and not output and sys.stdout.isatty():
        raise InputError("Parquet is not for a terminal; give --output FILE.parquet")
    if format_ == "table" and (limit or 0) > _MOST_TABLE_ROWS:
        raise InputError(f"a table holds at most {_MOST_TABLE_ROWS:,} rows; for more, give --format csv")


@contextmanager
def _explaining_standard_output() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # as from `head`, which has all that it wants
        pass
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror}") from None


def _opened(path: Path | None, format_: str) -> IO[Any]:
    target, is_own = (path, True) if path else (sys.stdout.fileno(), False)
    if format_ == "parquet":
        return open(target, "wb", closefd=is_own)
    return open(target, "w", encoding="utf-8", newline="", closefd=is_own)


def _write(
    documents: Callable[[], Iterator[Document]], selection: Selection, limit: int | None, format_: str, file: IO[Any]
) -> None:
    if format_ == "jsonl":
        file.writelines(json.dumps(document) + "\n" for document in documents())
    elif format_ == "table":
        _show(list(documents()), selection, limit, file)
    else:
        columns = columns_of(selection.table, documents(), selection.metrics)
        (_write_csv if format_ == "csv" else _write_parquet)(map(flattened, documents()), columns, file)


def _write_csv(rows: Iterable[Document], columns: Columns, file: IO[str]) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([_as_text(row.get(name)) for name in columns] for row in rows)


def _as_text(cell: object) -> object:
    """A spreadsheet takes a leading apostrophe to mean text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_STARTS_A_FORMULA) else cell


def _write_parquet(rows: Iterator[Document], columns: Columns, file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    stored = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), datetime: pa.string()}
    given = pa.schema({name: stored[kind] for name, kind in columns.items()})
    schema = pa.schema({name: (stored | {datetime: pa.timestamp("ms", "UTC")})[kind] for name, kind in columns.items()})
    narrow = ({name: row.get(name) for name in columns} for row in rows)
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(islice(narrow, _ROW_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, given).cast(schema))


def _show(documents: Sequence[Document], selection: Selection, limit: int | None, file: IO[str]) -> None:
    if not documents:
        print(f"No {selection.table} match. A window is recorded once it has ended.", file=sys.stderr)
        return
    metrics = selection.metrics or HEADLINE
    rows = [_firing_cells(each) if "fired" in each else _evaluation_cells(each, metrics) for each in documents]
    console = plain_console(file)
    console.print(plain_table({printable(heading): [printable(row[heading]) for row in rows] for heading in rows[0]}))
    for name in selection.metrics:
        if not any(row[name] or row[f"realized {name}"] for row in rows):
            print(f"None of these rows has a value for {name!r}.", file=sys.stderr)
    if len(rows) == limit:
        print(f"These are the newest {limit:,}; --limit shows more.", file=sys.stderr)


def _evaluation_cells(document: Document, metrics: Sequence[str]) -> dict[str, str]:
    cells = {
        "end (UTC)": plain_time(document["end"]),
        **{name: document[name] for name in ("model", "version", "window")},
    }
    cells |= {"segment": _pairs(document["segment"]), "rows": f"{document['predictions']:,}"}
    for name in metrics:
        realized = document.get("realized", {}).get(name)
        cells[name] = _band(**document["estimated"][name]) if name in document["estimated"] else ""
        cells[f"realized {name}"] = "" if realized is None else f"{realized:.3f}"
    status = document.get("gap", "") if document["status"] == "ok" else document["status"]
    return cells | {"calibrator": str(document.get("calibrator", "")), "status": status}


def _firing_cells(document: Document) -> dict[str, str]:
    cells = {"at (UTC)": plain_time(document["at"]), **{name: document[name] for name in ("model", "version", "check")}}
    return cells | {"change": "fired" if document["fired"] else "cleared", "reason": document["reason"]}


def _band(value: float, lower: float | None, upper: float | None) -> str:
    return f"{value:.3f}" if lower is None or upper is None else f"{value:.3f} ({lower:.3f}-{upper:.3f})"


def _pairs(mapping: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in mapping.items())
