"""Keys that wait to be counted. Counting many batches at once costs far less than counting each."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from core.bins import Floats, Ints
from core.pane import counts_by_pane

_MOST_KEYS = 1_500_000
_HEAVY_KEYS = 15_000  # in one grain of time


class Entries(NamedTuple):
    times_ms: Ints
    keys: Ints
    values: Floats | None  # [measure, entry]; with none, each counts once

    def merged(self, grain_ms: int, since_ms: int) -> "Entries":
        """In heavy traffic many rows share a cell and a grain of time, and are counted once for all the windows.

        Near `since_ms`, at which a window began, exact times matter.
        """
        first_ms, last_ms = int(self.times_ms.min()), int(self.times_ms.max())
        if len(self.keys) <= _HEAVY_KEYS * ((last_ms - first_ms) // grain_ms + 1) or since_ms > first_ms - grain_ms:
            return self
        grains, parts = zip(*counts_by_pane(self.times_ms // grain_ms, self.keys, self.values), strict=True)
        times_ms = np.repeat(np.array(grains) * grain_ms, list(map(len, parts)))
        return Entries(times_ms, np.concatenate([p.keys for p in parts]), np.hstack([p.values for p in parts]))


class Pending:
    def __init__(self) -> None:
        self._queued: defaultdict[tuple[int, bool], list[Entries]] = defaultdict(list)
        self._keys = 0

    @property
    def is_full(self) -> bool:
        return self._keys > _MOST_KEYS

    def add(self, entries: Entries, sign: int, is_for_ledgers: bool) -> None:
        if len(entries.keys):
            self._queued[sign, is_for_ledgers].append(entries)
            self._keys += len(entries.keys)

    def take(self) -> Iterator[tuple[Entries, int, bool]]:
        """All that was added, joined by kind. Additions come first, so that no count dips below 0."""
        queued, self._queued, self._keys = self._queued, defaultdict(list), 0
        for kind in sorted(queued, reverse=True):
            times, keys, values = zip(*queued[kind], strict=True)
            weights = None if values[0] is None else np.hstack(values)
            yield Entries(np.concatenate(times), np.concatenate(keys), weights), *kind
