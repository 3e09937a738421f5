"""Copies a state folder, whether or not its monitor is running.

A running monitor locks its database, so it makes that copy itself. It is asked through a file in the folder, so that
only who can write there can have one.
"""

import logging
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from core.errors import InputError
from monitor.history import database as history
from monitor.storage import tally
from monitor.storage.state import FILE, State, StateInUseError, remove_database

log = logging.getLogger(__name__)

_PREFIX = "backup-"
_LOOK_EVERY_S = 1.0
_PATIENCE_S = 30.0
_ABANDONED_S = 3600.0
_OF_REQUESTS = f"{_PREFIX}{32 * '[0-9a-f]'}.*"


def back_up(folder: Path, calibrators: str, destination: Path) -> None:
    """`destination` becomes a state folder, all at once. Calibrators go with it if they are kept inside the state."""
    if not (folder / FILE).exists():
        raise InputError(f"there is no state in {folder}")
    if destination.exists() or destination.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{destination} must be a new folder, outside the state")
    draft = destination.with_name(f".{destination.name}.{uuid.uuid4().hex}")
    try:
        draft.mkdir(parents=True)
        _copy_database(folder, draft / FILE)
        history.backup(folder, draft / history.FILE_NAME)
        _add_blanks(draft)
        if (store := Path(calibrators)).is_relative_to(folder) and store.is_dir():
            shutil.copytree(store, draft / store.relative_to(folder), ignore=shutil.ignore_patterns(".*"))
        draft.rename(destination)
    except OSError as error:
        raise InputError(f"cannot back up to {destination}: {error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _add_blanks(folder: Path) -> None:
    """If the backup is copied over a state, these replace its tally and the logs that a crash left."""
    for name in tally.FILE, f"{FILE}.wal", f"{history.FILE_NAME}-wal":
        (folder / name).touch()


def _copy_database(folder: Path, path: Path) -> None:
    try:
        with closing(State(folder)) as state:
            state.copy_to(path)
    except StateInUseError:
        _ask_monitor(folder / f"{_PREFIX}{uuid.uuid4().hex}", path)


def _ask_monitor(stem: Path, path: Path) -> None:
    asked, done, failed = (stem.with_suffix(suffix) for suffix in (".asked", ".done", ".failed"))
    try:
        asked.touch()
        while not done.exists():
            if failed.exists():
                raise InputError(failed.read_text() or f"the monitor could not make a copy in {stem.parent}")
            if time.time() - asked.stat().st_mtime > _PATIENCE_S:  # the monitor touches it while it works
                raise InputError(f"the monitor that has the state in {stem.parent} does not answer")
            time.sleep(0.1)
        shutil.move(done, path)
    finally:
        for leftover in stem.parent.glob(f"{stem.name}.*"):
            leftover.unlink(missing_ok=True)


class BackupDesk:
    """The running monitor's side. It copies in the background, one request at a time."""

    def __init__(self, state: State) -> None:
        self._state, self._looked_s = state, 0.0
        self._copying: threading.Thread | None = None
        self._answered: set[Path] = set()

    def step(self) -> None:
        if time.monotonic() - self._looked_s >= _LOOK_EVERY_S:
            self._looked_s = time.monotonic()
            with suppress(OSError):  # the asker may leave at any moment
                self._serve({path for path in self._swept() if path.suffix == ".asked"})

    def _swept(self) -> Iterator[Path]:
        """The requests' files, less the old ones: an asker that is killed leaves a whole copy behind."""
        for path in list(self._state.folder.glob(_OF_REQUESTS)):
            if time.time() - path.stat().st_mtime > _ABANDONED_S:
                path.unlink()
            else:
                yield path

    def _serve(self, requests: set[Path]) -> None:
        self._answered &= requests
        if self._copying and self._copying.is_alive():
            for waiting in requests:
                os.utime(waiting)
        elif request := min(requests - self._answered, default=None):
            self._answered.add(request)
            self._copying = threading.Thread(target=self._answer, args=[request], name="backup", daemon=True)
            self._copying.start()

    def _answer(self, request: Path) -> None:
        draft = request.with_suffix(".part")
        with suppress(OSError):
            try:
                remove_database(draft)  # of a monitor that stopped while it answered
                self._state.copy_to(draft)
                draft.rename(request.with_suffix(".done"))
            except InputError as error:
                log.warning("%s", error)
                remove_database(draft)
                request.with_suffix(".failed").write_text(str(error))
