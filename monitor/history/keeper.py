"""A running monitor's history: one writer, one allowance of time, and a recorder for each model."""

import json
import zlib
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

from core.labels.ledger import LabelTime
from monitor.history.allowance import Allowance
from monitor.history.changes import Change, Source
from monitor.history.recorder import Recorder
from monitor.history.settings import HistorySettings
from monitor.history.writer import HistoryWriter
from monitor.model import MonitoredModel

_LAST_CHORES_S = 5.0


class History:
    def __init__(self, folder: Path, settings: HistorySettings, allowance: Allowance | None = None) -> None:
        self.writer, self._allowance = HistoryWriter(folder, settings), allowance or Allowance()
        self._recorders = deque[Recorder]()

    def recorder(
        self,
        model: MonitoredModel,
        tags: Mapping[str, str],
        meaning: Mapping[str, object],
        label_time: Callable[[int], LabelTime],
    ) -> Recorder:
        """Rows recorded under another `meaning` never get realized values from this model's counts."""
        source = Source(model.name, tags, zlib.crc32(json.dumps(meaning, sort_keys=True).encode()))
        self._recorders.append(Recorder(model, source, self.writer, self._allowance, label_time))
        return self._recorders[-1]

    def step(self, is_busy: bool) -> None:
        """Once a tick, after the models have advanced."""
        self._allowance.earn(is_busy)
        self._do_chores(lambda: self._allowance.has_time_for_chores)

    def close(self) -> None:
        """Realized values can wait for the next run, but segments cannot."""
        deadline_s = self._allowance.clock() + _LAST_CHORES_S
        self._do_chores(lambda: self._allowance.clock() < deadline_s)
        self.writer.close()

    def _do_chores(self, has_time: Callable[[], bool]) -> None:
        changes = list[Change]()
        for _ in range(len(self._recorders)):
            if not has_time():
                break
            self._recorders.rotate()  # by turns, so that none starves
            chores = self._recorders[0].chores()
            while self._recorders[0].may_have_chores and has_time():
                with self._allowance.spending(is_chore=True):
                    if (done := next(chores, None)) is None:
                        break
                changes += done
        self.writer.add(changes)
        for recorder in self._recorders if changes else ():
            recorder.custom.start()
