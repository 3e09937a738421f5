"""The history's file. It is in WAL mode, so readers in any process neither wait for the monitor nor hold it up."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from core.errors import InputError
from monitor.output import replacing

FILE_NAME = "history.sqlite"
FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"CBPE")
_LOCK_PATIENCE_S = 1.0
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_WAY_FORWARD = "restore it from a backup, or move it away with its -wal and -shm files to start an empty history"
_SCHEMA = f"""
begin immediate;
create table evaluations (
    id integer primary key, model text, version text, span text, segment text, value text, time_ms integer,
    is_segment integer, meaning integer, written_ms integer, tags text, realized text, document text,
    unique (model, version, span, segment, value, time_ms)
);
create index evaluations_by_time on evaluations (time_ms, is_segment);
create index evaluations_by_model on evaluations (model, is_segment, time_ms);
create table firings (
    id integer primary key, model text, version text, check_name text, time_ms integer, has_fired integer,
    written_ms integer, tags text, document text,
    unique (model, version, check_name, time_ms)
);
create index firings_by_time on firings (time_ms);
pragma application_id = {_APPLICATION_ID};
pragma user_version = {FORMAT};
commit;
"""


class HistoryError(InputError):
    """The file cannot be used just now."""


class RefusedError(HistoryError):
    """The file cannot be used until someone acts."""


def open_to_write(folder: Path) -> sqlite3.Connection:
    with explaining(folder, "write"), ExitStack() as on_failure:
        folder.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(folder / FILE_NAME, _LOCK_PATIENCE_S, check_same_thread=False)
        on_failure.callback(database.close)
        is_new = _is_blank(database, folder)
        database.execute("pragma journal_mode = wal")
        database.execute(f"pragma journal_size_limit = {16 << 20}")
        if is_new:
            database.executescript(_SCHEMA)
        on_failure.pop_all()
        return database


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection | None]:
    """Yields None if nothing has been stored yet."""
    with explaining(folder, "read"):
        if not (path := (folder / FILE_NAME).absolute()).exists():
            yield None
            return
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", _LOCK_PATIENCE_S, uri=True)) as database:
            yield None if _is_blank(database, folder) else database


def backup(folder: Path, destination: Path) -> bool:
    """Copy the history, as of one moment, to a file. The monitor may be running. False if there is none to copy."""
    require_other_file(folder, destination)
    with reading(folder) as database:
        if database is None:
            return False
        try:
            with replacing(destination) as draft, closing(sqlite3.connect(draft)) as copy:
                database.backup(copy)
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot copy the history to {destination}: {error}") from None
    return True


def require_other_file(folder: Path, path: Path) -> None:
    if path.resolve().parent == folder.resolve() and path.resolve().name.startswith((FILE_NAME, "state.")):
        raise InputError(f"cannot write {path}: it is one of the monitor's own files")


@contextmanager
def explaining(folder: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            raise RefusedError(f"{folder / FILE_NAME} is damaged ({error}); {_WAY_FORWARD}") from None
        raise HistoryError(f"cannot {doing} {folder / FILE_NAME}: {error}") from None


def _is_blank(database: sqlite3.Connection, folder: Path) -> bool:
    """Refuses any other file that is not a history of this format."""
    owner, found, tables = database.execute(
        "select *, (select count(*) from sqlite_master) from pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (owner or found or tables):
        return True
    if owner != _APPLICATION_ID:
        raise RefusedError(f"{folder / FILE_NAME} is some other database; {_WAY_FORWARD}")
    if found != FORMAT:
        raise RefusedError(
            f"{folder / FILE_NAME} has format {found}, from a newer cbpe-monitor; upgrade, or move it away"
        )
    return False
