"""The counts of one stretch of time, held packed, in the same bytes that are stored."""

from collections.abc import Iterator

import numpy as np

from core.bins import Floats, Ints
from core.counts import Counts

_SMALL_BYTES = 2048
_OVERHEAD_BYTES = 500
_MOST_FRESH = 8  # parts; adding several at once is quicker than one by one


class Pane:
    """Each chunk is under half the size of the one before, so a late row never repacks the whole pane."""

    def __init__(self, measures: int, chunks: list[bytes] | None = None) -> None:
        self._measures = measures
        self._chunks = chunks or []
        self._fresh: list[Counts] = []

    def add(self, counts: Counts) -> None:
        self._fresh.append(counts)
        if len(self._fresh) >= _MOST_FRESH:
            self._fresh = [Counts.total(self._fresh, self._measures)]

    def counts(self) -> Counts:
        chunks = (Counts.unpack(chunk, self._measures) for chunk in reversed(self._chunks))
        return Counts.total([*self._fresh, *chunks], self._measures)

    def packed(self) -> list[bytes]:
        if self._fresh:
            merged, self._fresh = Counts.total(self._fresh, self._measures), []
            chunk = merged.pack()
            while self._chunks and len(self._chunks[-1]) < max(2 * len(chunk), _SMALL_BYTES):
                merged += Counts.unpack(self._chunks.pop(), self._measures)
                chunk = merged.pack()
            self._chunks.append(chunk)
        return self._chunks

    @property
    def size_bytes(self) -> int:
        return _OVERHEAD_BYTES + sum(map(len, self._chunks)) + sum(map(len, self._fresh)) * 8 * (1 + self._measures)


def counts_by_pane(panes: Ints, keys: Ints, values: Floats | None, sign: int = 1) -> Iterator[tuple[int, Counts]]:
    if not len(panes):
        return
    first, width = int(panes.min()), int(keys.max()) + 1
    if (size := (int(panes.max()) - first + 1) * width) >= 2**63:  # too many for one sort, so take a half at a time
        for half in (is_early := panes < np.mean([first, panes.max()])), ~is_early:
            yield from counts_by_pane(panes[half], keys[half], None if values is None else values[:, half], sign)
        return
    combined = np.subtract(
        panes, first, out=np.empty(len(keys), np.int32 if size < 2**31 else np.int64), casting="unsafe"
    )
    combined *= width
    combined += keys
    counts = Counts.of(combined, values)
    found, start = counts.keys.astype(np.int64, copy=False), 0
    while start < len(found):
        offset = int(found[start]) // width
        end = int(found.searchsorted((offset + 1) * width))
        yield first + offset, Counts(found[start:end] - offset * width, counts.values[:, start:end] * sign)
        start = end


def stored_panes(panes: dict[int, Pane], prefix: str) -> dict[str, bytes]:
    chunks = ((index, pane.packed()) for index, pane in panes.items())
    return {f"{prefix}/{index}/{n}": chunk for index, packed in chunks for n, chunk in enumerate(packed)}


def restored_panes(parts: dict[str, bytes], prefix: str, measures: int) -> dict[int, Pane]:
    names = (name for name in parts if name.startswith(f"{prefix}/"))
    chunks: dict[int, list[bytes]] = {}
    for (index, _), name in sorted((tuple(map(int, name.split("/")[-2:])), name) for name in names):
        chunks.setdefault(index, []).append(parts[name])
    return {index: Pane(measures, packed) for index, packed in chunks.items()}
