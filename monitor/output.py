"""What the commands share for showing tables and writing files."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from core.errors import InputError


def plain_table(columns: dict[str, list[str]]) -> Table:
    """Empty columns are left out, and nothing is read as markup."""
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = Table(box=None, pad_edge=False)
    for heading in columns:
        table.add_column(Text(heading), justify="right" if heading == "rows" else "left", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    return table


def plain_console(file: IO[str] | None = None) -> Console:
    """Only a terminal has a width to fold at."""
    console = Console(file=file, markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 400
    return console


def plain_time(iso: str) -> str:
    return iso.replace("T", " ").removesuffix("Z")


def printable(text: str) -> str:
    """So that a newline or a terminal's escape code in a name is shown, and not obeyed."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write. A run that fails leaves any earlier file as it was."""
    is_plain = path.is_file() or not path.exists()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}") if is_plain and not path.is_symlink() else path
    try:
        yield draft
        if draft != path:
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if draft != path:
            draft.unlink(missing_ok=True)
