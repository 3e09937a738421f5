"""The counts of one stretch of time, held packed, in the same bytes that are stored."""

from collections.abc import Iterator

import numpy as np

from core.bins import Floats, Ints
from core.counts import Counts

_SMALL_BYTES = 2048
_OVERHEAD_BYTES = 500


class Pane:
    """Each chunk is under half the size of the one before, so a late row never repacks the whole pane."""

    def __init__(self, measures: int, chunks: list[bytes] | None = None) -> None:
        self._measures = measures
        self._chunks = chunks or []
        self._fresh: Counts | None = None

    def add(self, counts: Counts) -> None:
        self._fresh = counts if self._fresh is None else self._fresh + counts

    def counts(self) -> Counts:
        chunks = (Counts.unpack(chunk, self._measures) for chunk in reversed(self._chunks))
        return sum(chunks, self._fresh or Counts.empty(self._measures))

    def packed(self) -> list[bytes]:
        if self._fresh is not None:
            merged, self._fresh = self._fresh, None
            chunk = merged.pack()
            while self._chunks and len(self._chunks[-1]) < max(2 * len(chunk), _SMALL_BYTES):
                merged += Counts.unpack(self._chunks.pop(), self._measures)
                chunk = merged.pack()
            self._chunks.append(chunk)
        return self._chunks

    @property
    def size_bytes(self) -> int:
        return _OVERHEAD_BYTES + sum(map(len, self._chunks)) + len(self._fresh or ()) * 8 * (1 + self._measures)


def counts_by_pane(panes: Ints, keys: Ints, values: Floats | None, sign: int = 1) -> Iterator[tuple[int, Counts]]:
    if not len(panes):
        return
    parts: list[Ints] | list[slice] = [slice(None)]
    if panes.min() != panes.max():
        order = np.argsort(panes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(panes[order])) + 1)
    for part in parts:
        counts = Counts.of(keys[part], None if values is None else values[:, part])
        yield int(panes[part][0]), counts if sign > 0 else -counts


def stored_panes(panes: dict[int, Pane], prefix: str) -> dict[str, bytes]:
    chunks = ((index, pane.packed()) for index, pane in panes.items())
    return {f"{prefix}/{index}/{n}": chunk for index, packed in chunks for n, chunk in enumerate(packed)}


def restored_panes(parts: dict[str, bytes], prefix: str, measures: int) -> dict[int, Pane]:
    names = (name for name in parts if name.startswith(f"{prefix}/"))
    chunks: dict[int, list[bytes]] = {}
    for (index, _), name in sorted((tuple(map(int, name.split("/")[-2:])), name) for name in names):
        chunks.setdefault(index, []).append(parts[name])
    return {index: Pane(measures, packed) for index, packed in chunks.items()}
