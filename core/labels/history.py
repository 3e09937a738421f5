"""Every usable label of one model version, in a bounded number of blocks of time. Older blocks are longer."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.cells import POSITIVE, Layout
from core.counts import Counts
from core.learning import LabelledCounts

_MOST_BLOCKS = 96


@dataclass(frozen=True, eq=False)
class Block:
    start_ms: int
    end_ms: int
    counts: Counts  # of labelled cells only
    layout: Layout

    @cached_property
    def packed(self) -> bytes:
        return self.counts.pack()

    def table(self) -> LabelledCounts:
        cells = self.layout.cells(self.counts)
        # Scaled to the effective sample size, so that the weights' unit adds no evidence.
        worth = cells.weights * (cells.weights.sum() / (cells.squares.sum() or 1))
        is_positive, each = cells.outcomes == POSITIVE, np.ones(len(worth), np.int64)
        spans = self.start_ms * each, self.end_ms * each
        positives, negatives = worth * is_positive, worth * ~is_positive
        return LabelledCounts(cells.scored_classes, *spans, cells.scored, cells.bins, positives, negatives)[worth > 0]


class LabelHistory:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.blocks: tuple[Block, ...] = ()  # replaced, never changed, so another thread may hold it

    def add(self, start_ms: int, end_ms: int, change: Counts) -> None:
        """A change may take labels away."""
        if not len(change):
            return
        blocks = list(self.blocks)
        place = bisect_right(blocks, start_ms, key=lambda block: block.start_ms)
        if place and blocks[place - 1].end_ms > start_ms:
            place, held = place - 1, blocks.pop(place - 1)
            start_ms, end_ms, change = held.start_ms, held.end_ms, held.counts + change
        if len(counts := change.occupied()):
            blocks.insert(place, Block(start_ms, end_ms, counts, self._layout))
        if len(blocks) > _MOST_BLOCKS:
            starts, ends = np.array([(block.start_ms, block.end_ms) for block in blocks]).T
            place = int(np.argmin((ends[1:] - starts[:-1]) / (ends[-1] - starts[:-1])))  # the shortest for their age
            older, newer = blocks[place : place + 2]
            blocks[place : place + 2] = [Block(older.start_ms, newer.end_ms, older.counts + newer.counts, self._layout)]
        self.blocks = tuple(blocks)

    def stored(self, prefix: str) -> dict[str, bytes]:
        return {f"{prefix}/{block.start_ms}/{block.end_ms}": block.packed for block in self.blocks}

    def restore(self, parts: dict[str, bytes]) -> None:
        """From the parts' names past the prefix."""
        blocks = []
        for name, packed in parts.items():
            start_ms, end_ms = map(int, name.split("/"))
            blocks.append(Block(start_ms, end_ms, Counts.unpack(packed, self._layout.measures), self._layout))
        self.blocks = tuple(sorted(blocks, key=lambda block: block.start_ms))


def table_of(blocks: tuple[Block, ...], layout: Layout, since_ms: int | None = None) -> LabelledCounts:
    first = 0 if since_ms is None else bisect_left(blocks, since_ms, key=lambda block: block.start_ms)
    return LabelledCounts.joined([LabelledCounts.empty(layout.scored_classes), *(b.table() for b in blocks[first:])])
