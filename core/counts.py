"""Sparse counts by integer key. They are immutable, add and subtract exactly, and pack into a few bytes a key."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from core.bins import Floats, Ints, Mask

_MANY_KEYS = 100_000
_MOST_DENSE_VALUES = 2**25
_SPARSEST = 12  # possible keys for each one given, beyond which sorting is quicker than a dense count


@dataclass(frozen=True, eq=False)
class Counts:
    keys: Ints  # rising, each once
    values: Floats  # [measure, key]: the count; with weights, also their sum and their sum of squares

    @classmethod
    def empty(cls, measures: int) -> "Counts":
        return cls(np.zeros(0, np.int64), np.zeros((measures, 0)))

    @classmethod
    def of(cls, keys: Ints, values: Floats | None = None) -> "Counts":
        """Total the values by key. With no values, count each key."""
        if values is None:
            return cls._counted(keys)
        if (keys[1:] > keys[:-1]).all():
            return cls(keys, values.astype(float))
        if keys.min() >= 0 and (size := int(keys.max()) + 1) < _SPARSEST * len(keys):
            occurs = np.zeros(size, bool)
            occurs[keys] = True
            distinct = np.flatnonzero(occurs)
            return cls(distinct, np.stack([np.bincount(keys, measure)[distinct] for measure in values]))
        order = np.argsort(keys, kind="stable")  # which merges sorted runs
        starts = np.flatnonzero(np.diff(keys := keys[order], prepend=keys[0] - 1))
        return cls(keys[starts], np.add.reduceat(values[:, order], starts, axis=1, dtype=float))

    @classmethod
    def _counted(cls, keys: Ints) -> "Counts":
        if not len(keys):
            return cls.empty(1)
        highest = keys.max() if keys.min() >= 0 else np.inf
        if highest < len(keys):  # dense enough not to sort
            counts = np.bincount(keys)
            return cls(distinct := np.flatnonzero(counts > 0), counts[None, distinct].astype(np.float64))
        keys = keys.astype(np.uint32 if highest < 2**32 else np.int64)  # half the bytes sort twice as fast
        keys.sort()
        edges = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        return cls(keys[edges[:-1]].astype(np.int64, copy=False), (edges[1:] - edges[:-1])[None].astype(np.float64))

    @classmethod
    def total(cls, parts: Sequence["Counts"], measures: int) -> "Counts":
        if len(parts) < 3:
            return sum(parts, cls.empty(measures))
        return cls.of(np.concatenate([part.keys for part in parts]), np.hstack([part.values for part in parts]))

    @classmethod
    def running_total(cls, parts: Iterable["Counts"], measures: int) -> "Counts":
        """For parts too large to hold at once. Adding in place is several times as fast as merging each."""
        small: list[Counts] = []
        dense = None
        for part in parts:
            # A window mostly slides by one pane, which needs no dense array.
            if not small or len(part) < _MANY_KEYS or part.keys[-1] >= _MOST_DENSE_VALUES // measures:
                small.append(part)
                if sum(map(len, small[1:])) > _MANY_KEYS * 4:
                    small = [cls.total(small, measures)]
                continue
            dense = np.zeros((measures, _MOST_DENSE_VALUES // measures)) if dense is None else dense
            for sums, values in zip(dense, part.values, strict=True):
                np.add.at(sums, part.keys, values)
        total = cls.total(small, measures)
        return total if dense is None else total + cls(keys := np.flatnonzero(dense[0]), dense[:, keys])

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "Counts":
        return Counts(self.keys, -self.values)

    def __add__(self, other: "Counts") -> "Counts":
        large, small = (self, other) if len(self) >= len(other) else (other, self)
        if not len(small):
            return large
        place = np.searchsorted(large.keys, small.keys)
        shared = large.keys[np.minimum(place, len(large) - 1)] == small.keys
        values = large.values.copy()
        values[:, place[shared]] += small.values[:, shared]
        if shared.all():
            return Counts(large.keys, values)
        new = ~shared
        keys = np.insert(large.keys, place[new], small.keys[new])
        return Counts(keys, np.insert(values, place[new], small.values[:, new], axis=1))

    def equals(self, other: "Counts") -> bool:
        return np.array_equal(self.keys, other.keys) and np.array_equal(self.values, other.values)

    def where(self, kept: Mask) -> "Counts":
        return self if kept.all() else Counts(self.keys[kept], self.values[:, kept])

    def occupied(self) -> "Counts":
        return self.where(self.values[0] > 0)

    def between(self, first_key: int, end_key: int) -> "Counts":
        first, end = np.searchsorted(self.keys, (first_key, end_key))
        return Counts(self.keys[first:end], self.values[:, first:end])

    def pack(self) -> bytes:
        """Gaps between keys, counts and any weights as 8-byte words, laid out by byte so that zeros compress."""
        counts = self.values[0].astype("<i8")
        words = np.vstack([np.diff(self.keys, prepend=0), (counts << 1) ^ (counts >> 63), self.values[1:].view("<i8")])
        planes = np.ascontiguousarray(words, "<i8").view(np.uint8).reshape(len(words), -1, 8).transpose(0, 2, 1)
        bits = np.bitwise_or.reduce(words, axis=1).astype("<i8").view(np.uint8).reshape(-1, 8)
        return zlib.compress(bits.tobytes() + planes[bits > 0].tobytes(), 1)

    @classmethod
    def unpack(cls, packed: bytes, measures: int) -> "Counts":
        raw, columns = np.frombuffer(zlib.decompress(packed), np.uint8), measures + 1
        used = raw[: columns * 8].reshape(columns, 8) > 0
        length = (len(raw) - columns * 8) // max(1, int(used.sum()))
        by_word = np.zeros((columns, length, 8), np.uint8)
        by_word.transpose(0, 2, 1)[used] = raw[columns * 8 :].reshape(int(used.sum()), length)
        words = by_word.view("<i8")[..., 0]
        return cls(np.cumsum(words[0]), np.vstack([(words[1] >> 1) ^ -(words[1] & 1), words[2:].view("<f8")]))
