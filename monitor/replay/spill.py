"""Records that may not fit in memory. Temporary files have no name, so the system removes them however we end."""

import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from core.bins import Ints
from core.errors import InputError

HELD_BYTES = 16 << 20
_MOST_RUNS = 32  # in one merge
_PAGE_BYTES = 1 << 16

Records = np.ndarray[Any, np.dtype[np.void]]


def packed(**columns: np.ndarray | None) -> Records:
    given = {name: column for name, column in columns.items() if column is not None}
    kind = [(name, column.dtype, column.shape[1:]) for name, column in given.items()]
    records = np.empty(len(next(iter(given.values()))), kind)
    for name, column in given.items():
        records[name] = column
    return records


def unpacked(records: Records) -> dict[str, Any]:
    return {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}


def joined(parts: Sequence[Records]) -> Records:
    """As bytes, which is many times quicker than field by field."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


class Tape:
    """Records of one type, by their place. It stays in memory while it is small."""

    def __init__(self) -> None:
        self._held, self._length = bytearray(), 0
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self._length

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def append(self, records: Records) -> None:
        self.kind, self._length = records.dtype, self._length + len(records)
        self._held += records.view(np.uint8).data
        if self._file or len(self._held) > HELD_BYTES:
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.write(self._held)
                self._file.flush()
            except OSError as error:
                raise InputError(f"cannot write temporary files: {error.strerror}; set TMPDIR to a folder") from None
            self._held = bytearray()

    def read(self, first: int, end: int) -> Records:
        start, stop = (min(place, self._length) * self.kind.itemsize for place in (first, end))
        data = os.pread(self._file.fileno(), stop - start, start) if self._file else self._held[start:stop]
        return np.frombuffer(data, self.kind)

    def take(self, places: Ints) -> Records:
        if not self._file:
            return np.frombuffer(self._held, self.kind).take(places)
        found, order = np.empty(len(places), self.kind), np.argsort(places)
        pages = places[order] * self.kind.itemsize // _PAGE_BYTES
        for page in np.split(order, np.flatnonzero(np.diff(pages)) + 1):
            wanted = places[page]
            found[page] = self.read(wanted[0], wanted[-1] + 1).take(wanted - wanted[0])
        return found


class Sorter:
    """An external merge sort on the records' `key`. Ties keep the order in which they were added."""

    def __init__(self) -> None:
        self._tape, self._runs = Tape(), list[range]()
        self._waiting: list[Records] = []
        self._waiting_bytes = self._last_key = 0

    def add(self, records: Records) -> None:
        self.kind = records.dtype
        if len(records):
            self._waiting.append(records)
            self._waiting_bytes += records.nbytes
        if self._waiting_bytes > HELD_BYTES:
            self._write_waiting()

    def batches(self) -> Iterator[Records]:
        """None is empty. They can be read any number of times."""
        self._write_waiting()
        while len(self._runs) > _MOST_RUNS:
            tape, runs, self._tape, self._runs = self._tape, self._runs, Tape(), []
            for first in range(0, len(runs), _MOST_RUNS):
                for batch in _merged(tape, runs[first : first + _MOST_RUNS]):
                    self._write(batch)
        return _merged(self._tape, self._runs)

    def _write_waiting(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if waiting:
            self._write(_sorted(joined(waiting)))

    def _write(self, records: Records) -> None:
        goes_on = self._runs and records["key"][0] >= self._last_key
        start = self._runs.pop().start if goes_on else len(self._tape)
        self._tape.append(records)
        self._runs.append(range(start, len(self._tape)))
        self._last_key = records["key"][-1]


class Cursor:
    """Hands out a sorter's records up to one key after another."""

    def __init__(self, sorter: Sorter) -> None:
        self._batches = sorter.batches()
        self._batch = next(self._batches, None)

    @property
    def reach(self) -> int | None:
        """The last key in memory, if any record is left."""
        return None if self._batch is None else int(self._batch["key"][-1])

    def through(self, key: int) -> Iterator[Records]:
        while self._batch is not None and (end := bisect_right(self._batch["key"], key)):
            taken, rest = self._batch[:end], self._batch[end:]
            self._batch = rest if len(rest) else next(self._batches, None)
            yield taken


def _sorted(records: Records) -> Records:
    keys = np.ascontiguousarray(records["key"])
    return records if (keys[1:] >= keys[:-1]).all() else records.take(np.argsort(keys, kind="stable"))


def _merged(tape: Tape, runs: list[range]) -> Iterator[Records]:
    while runs := [run for run in runs if run]:
        each = max(HELD_BYTES // 4 // tape.kind.itemsize // len(runs), 1)
        heads = [tape.read(run.start, run[:each].stop) for run in runs]
        # Nothing unread can come before the head that ends first.
        limit = min((head["key"][-1], n) for n, head in enumerate(heads))
        ends = [
            head["key"].searchsorted(limit[0], "right" if n <= limit[1] else "left") for n, head in enumerate(heads)
        ]
        runs = [run[end:] for run, end in zip(runs, ends, strict=True)]
        yield _sorted(joined([head[:end] for head, end in zip(heads, ends, strict=True)]))
