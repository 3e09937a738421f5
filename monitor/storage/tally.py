"""A count of the state's commits, kept apart: DuckDB takes a log that is missing or cut short for a mere crash."""

from contextlib import suppress
from pathlib import Path

from core.errors import InputError

FILE = "state.duckdb.tally"


def write(folder: Path, commits: int) -> None:
    """In place, and after the commit: a crash or a full disk may leave it behind, but never ahead."""
    path = folder / FILE
    with suppress(OSError), path.open("r+b" if path.exists() else "wb") as file:
        file.write(commits.to_bytes(8, "little"))


def check(folder: Path, commits: int) -> None:
    path = folder / FILE
    if path.exists() and (made := int.from_bytes(path.read_bytes(), "little")) > commits:
        raise InputError(
            f"the state in {folder} has only {commits:,} of its {made:,} commits, as its log (.wal) is missing or cut "
            f"short. Put that back, or delete {FILE} to go on from the older commit: Kafka's records are then read "
            "again if it still has them, and an incident may trigger again"
        )
