"""The state folder. Whatever is written in one commit is there after a crash, or none of it is."""

import errno
import fcntl
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

from core.errors import InputError
from monitor.storage import tally

log = logging.getLogger(__name__)

FORMAT = 1
FILE = "state.duckdb"
RAW = "using compression uncompressed"  # for hashes and packed bytes, on which trying would only cost time
WAY_FORWARD = "It is left as it is: put a backup in its place, or move it away to start afresh from the topics"
_SETTINGS = {
    "threads": "1",
    "memory_limit": "128MB",
    "autoinstall_known_extensions": "false",
    "storage_compatibility_version": "v2.0.0",  # or a later DuckDB would make files that an earlier one cannot open
}
_RETRY_S = 2.0
_PIECE_BYTES = 16 << 10  # DuckDB holds 2,048 rows in memory at once, however large, so a part takes several
_PARTS = pa.schema({"key": pa.string(), "name": pa.string(), "piece": pa.int32(), "data": pa.large_binary()})
_NO_DAMAGE = [os.strerror(code) for code in (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_OF_THE_DISK = OSError, duckdb.IOException, duckdb.FatalException, duckdb.TransactionException

Parts = Mapping[str, bytes]
_Result = TypeVar("_Result")


class StateInUseError(InputError):
    pass


class State:
    """Named parts of bytes, under keys. A write stores only those that differ from the last."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fault: str | None = None  # why the commit under way keeps failing
        self._committed: dict[str, Parts] = {}
        self._written: dict[str, Parts] = {}
        self._has_committed = False
        with self.explaining("open"):
            folder.mkdir(parents=True, exist_ok=True)
            _make_if_missing(folder)
            self._commits = self._open()

    def load(self, key: str) -> dict[str, bytes]:
        self._committed[key] = parts = self._whole("select name, piece, data from parts where key = ?", key)
        return parts

    def parts_named(self, name: str) -> dict[str, bytes]:
        """By key."""
        return self._whole("select key, piece, data from parts where name = ?", name)

    def commit(
        self,
        work: Callable[[], _Result],
        on_reopen: Callable[[], None] = lambda: None,
        give_up: threading.Event | None = None,
    ) -> _Result:
        """Do the work in one transaction. While the disk refuses, do it again and again, until told to give up."""
        done: list[_Result] = []
        with self.explaining("write"):
            while True:
                try:
                    if self.fault and self._reopen(on_reopen):
                        break
                    self.database.begin()
                    done = [work()]
                    self.database.execute("update format set commits = commits + 1").commit()
                    break
                except _OF_THE_DISK as error:
                    if _is_corrupt(error):
                        raise
                    if self.fault is None:
                        log.error("cannot write the state, and will keep trying: %s", _first_line(error))
                    self.fault = _first_line(error)
                    if give_up is None or give_up.wait(_RETRY_S):
                        raise
        if self.fault:
            log.info("the state is being written again")
        self._committed |= self._written
        self._commits, self._written, self.fault, self._has_committed = self._commits + 1, {}, None, True
        tally.write(self.folder, self._commits)
        return done[0]

    def write(self, parts_by_key: Mapping[str, Parts]) -> None:
        """Within a commit's work. Each key that is named has exactly these parts afterwards."""
        changes: list[tuple[str, str, int, bytes | None]] = []
        for key, parts in parts_by_key.items():
            before = self._committed.get(key, {})
            changed = ((name, data) for name, data in parts.items() if before.get(name) != data)
            changes += [(key, name, *piece) for name, data in changed for piece in enumerate(_pieces(data))]
            changes += [(key, name, 0, None) for name in before.keys() - parts.keys()]
        self._written = dict(parts_by_key)
        if not changes:
            return
        table = pa.table(list(zip(*changes, strict=True)), schema=_PARTS)
        self.database.register("changes", table).execute(
            """delete from parts using changes c where parts.key = c.key and parts.name = c.name and c.piece = 0;
            insert into parts select * from changes where data is not null"""
        ).unregister("changes")

    def copy_to(self, path: Path) -> None:
        """As of one commit. Any thread may call it."""
        quoted = str(path).replace("'", "''")
        with self.explaining("copy"), self.database.cursor() as cursor:
            cursor.execute(f"attach '{quoted}' as backup")
            try:
                cursor.execute("begin; copy from database state to backup; commit; checkpoint backup")
            finally:
                self.database.cursor().execute("detach backup")

    def close(self) -> None:
        """A state that was in use is left with no log, which only the DuckDB that wrote it is sure to read."""
        with suppress(*_OF_THE_DISK):
            if self._has_committed and not self.fault:
                self.database.execute("pragma enable_checkpoint_on_shutdown")
            self.database.close()

    @contextmanager
    def explaining(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.Error) as error:
            said, cause = f"cannot {doing} the state in {self.folder}", _first_line(error)
            if "Conflicting lock" in cause:
                raise StateInUseError(f"{said}: another monitor is using it; each needs its own `state`") from None
            is_of_access = isinstance(error, OSError) or any(each in cause for each in _NO_DAMAGE)
            is_damaged = _is_corrupt(error) or (doing in ("open", "read") and not is_of_access)
            raise InputError(f"{said}: {cause}" + (f". {WAY_FORWARD}" if is_damaged else "")) from None

    def _whole(self, query: str, parameter: str) -> dict[str, bytes]:
        pieces = defaultdict[str, dict[int, bytes]](dict)
        with self.explaining("read"):
            for name, number, piece in self.database.execute(query, [parameter]).fetchall():
                pieces[name][number] = piece
        return {name: b"".join(piece for _, piece in sorted(pieces.pop(name).items())) for name in sorted(pieces)}

    def _open(self) -> int:
        """Returns how many commits it has had."""
        self.database = duckdb.connect(self.folder / FILE, config={**_SETTINGS})
        self.database.execute("pragma disable_checkpoint_on_shutdown")  # so that a refused file is not touched
        with ExitStack() as if_refused:
            if_refused.callback(self.database.close)
            _check_format(self.folder, self.database.execute("select version from format").fetchall()[0][0])
            tally.check(self.folder, commits := self.database.execute("select commits from format").fetchall()[0][0])
            if_refused.pop_all()
        return int(commits)

    def _reopen(self, on_reopen: Callable[[], None]) -> bool:
        """Whether the commit that seemed to fail is there after all. A database that has failed takes no more work."""
        self.close()
        if (commits := self._open()) not in (self._commits, self._commits + 1):
            raise InputError(f"another monitor has written to the state in {self.folder}")
        on_reopen()
        return commits > self._commits


def _make_if_missing(folder: Path) -> None:
    """All at once, so that a full disk or a crash leaves nothing that would later be taken for damage."""
    with ExitStack() as stack:
        stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        fcntl.flock(handle, fcntl.LOCK_EX)
        if (folder / FILE).exists():
            return
        if left := [name for name in (f"{FILE}.wal", tally.FILE) if (folder / name).exists()]:
            raise InputError(f"the state in {folder} has {left[0]}, but no {FILE}. {WAY_FORWARD}")
        remove_database(draft := folder / f"{FILE}.new")
        with duckdb.connect(draft, config={**_SETTINGS}) as database:
            database.execute(
                f"""create table format as select {FORMAT} as version, 0::bigint as commits;
                create table slots (key varchar, model varchar, unused_since_s double);
                create table parts (key varchar, name varchar, piece integer, data blob {RAW});
                checkpoint"""
            )
        draft.rename(folder / FILE)
        os.fsync(handle)


def _check_format(folder: Path, found: int) -> None:
    if found != FORMAT:
        said = f"the state in {folder} has format {found}, and this release reads {FORMAT}"
        raise InputError(f"{said}. Upgrade cbpe-monitor to go on with it. {WAY_FORWARD}")


def remove_database(path: Path) -> None:
    for each in path, path.with_name(f"{path.name}.wal"):
        each.unlink(missing_ok=True)


def _pieces(data: bytes) -> Iterator[bytes]:
    """Copies, as pyarrow never lets go of a memoryview."""
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data) or 1, _PIECE_BYTES))


def _is_corrupt(error: Exception) -> bool:
    """Blocks are checked as they are read, so damage may show only in a later commit."""
    return "Corrupt database file" in str(error)


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0]
