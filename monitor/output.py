"""What the commands share for showing tables and writing files."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.table import Table
from rich.text import Text

from core.errors import InputError


def plain_table(columns: dict[str, list[str]], numbers: Collection[str] = ("rows",)) -> Table:
    """Empty columns are left out, and nothing is read as markup."""
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = Table(box=None, pad_edge=False)
    for heading in columns:
        table.add_column(Text(heading), justify="right" if heading in numbers else "left", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    return table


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
