"""Writes the history in a thread of its own. While the file cannot be written, changes wait in memory."""

import logging
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

from consumers.wall_clock import now_ms
from monitor.history.changes import Change, NewEvaluation, expire
from monitor.history.database import HistoryError, RefusedError, explaining, open_to_write
from monitor.history.settings import HistorySettings

log = logging.getLogger(__name__)

MOST_WAITING = 20_000
_MOST_AT_ONCE = 2000
_RETRY_S = 2.0
_EXPIRE_EVERY_S = 3600.0  # when nothing is written


class HistoryWriter:
    def __init__(self, folder: Path, settings: HistorySettings) -> None:
        """Refuses a newer or damaged file. One that is locked, or on a full disk, is tried again later."""
        self._folder, self._settings = folder, settings
        self._database: Connection | None = None
        self._waiting = deque[Change]()
        self._changed = threading.Condition()
        self._added = self._written = 0
        self._is_closing = False
        self.is_up = True
        self.dropped = 0  # changes that found no room
        try:
            self._database = open_to_write(folder)
        except RefusedError:
            raise
        except HistoryError as error:
            self._note_failure(error)
        self._thread = threading.Thread(target=self._keep_writing, name="history", daemon=True)
        self._thread.start()

    def add(self, changes: list[Change]) -> None:
        if not changes:
            return
        with self._changed:
            fitting = changes[: MOST_WAITING - len(self._waiting)]
            self._waiting += fitting
            self._added += len(fitting)
            self.dropped += len(changes) - len(fitting)
            if self.is_up:
                self._changed.notify_all()

    def flush(self, patience_s: float = 2.0) -> None:
        """Wait for what has been added to be on disk, unless writing fails. Any thread may call it."""
        with self._changed:
            added = self._added
            self._changed.wait_for(lambda: self._written >= added or not self.is_up, patience_s)

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._thread.join()
        if self._waiting:
            log.warning("%d changes to the history could not be written, and are lost", len(self._waiting))

    def _keep_writing(self) -> None:
        is_last = False
        while not (is_last and not (self._waiting and self.is_up)):
            with self._changed:
                rest_s = _EXPIRE_EVERY_S if self.is_up else _RETRY_S
                self._changed.wait_for(lambda: self._is_closing or (self.is_up and self._waiting), rest_s)
                is_last, batch = self._is_closing, list(self._waiting)[:_MOST_AT_ONCE]
            try:
                self._write(batch)
            except HistoryError as error:
                self._disconnect()
                self._note_failure(error)
            else:
                self._note_success(len(batch))
        self._disconnect()

    def _write(self, batch: list[Change]) -> None:
        self._database = self._database or open_to_write(self._folder)
        wall_ms = now_ms()
        made = (change.evaluation for change in batch if isinstance(change, NewEvaluation))
        times_ms = {each.model: each.end_ms for each in made if not each.series.segment}
        with explaining(self._folder, "write"), self._database:
            self._database.execute("begin immediate")
            expire(self._database, self._settings, times_ms, wall_ms)  # first, to make room
            for change in batch:
                try:
                    change.apply(self._database, wall_ms)
                except (ValueError, OverflowError) as error:  # trying again would hold up all the rest for good
                    log.warning("a change to the history of %r cannot be stored: %s", change.source.model, error)

    def _note_success(self, count: int) -> None:
        if not self.is_up:
            log.info("the history is being written again")
        with self._changed:
            for _ in range(count):
                self._waiting.popleft()
            self._written, self.is_up = self._written + count, True
            self._changed.notify_all()

    def _note_failure(self, error: HistoryError) -> None:
        if self.is_up:
            log.warning("%s; up to %d changes wait in memory", error, MOST_WAITING)
        with self._changed:
            self.is_up = False
            self._changed.notify_all()

    def _disconnect(self) -> None:
        database, self._database = self._database, None
        if database:
            with suppress(HistoryError), explaining(self._folder, "close"):
                database.close()
