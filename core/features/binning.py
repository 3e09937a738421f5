"""One feature's bins: ranges for its numbers, and names for its commonest texts. Each has a fixed slot."""

import base64
import json
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from core.bins import Floats, Ints
from core.causes.breakdown import Breakdown
from core.features.edges import MOST_EDGES, edges_for
from core.rows import Categories, Values

MISSING, OTHER, UNSEEN, FIRST_RANGE = range(4)
_FIRST_NAME = FIRST_RANGE + MOST_EDGES + 1
MOST_NAMES = 54
SLOTS = _FIRST_NAME + MOST_NAMES
MISSING_NAME, UNSEEN_NAME = "(missing)", "(unseen)"
_MOST_KNOWN = 50_000
_FLOAT32_ERROR = 1e-7


@dataclass(frozen=True)
class Binning:
    edges: tuple[float, ...] = ()
    names: tuple[str, ...] = ()
    is_of_reference: bool = False
    # Sorted hashes of the reference's other texts; None if it has too many, or there is no reference.
    known: bytes | None = None

    @classmethod
    def of_reference(cls, values: Values) -> "Binning":
        counts: Counter[str] = Counter()
        if texts := values.texts:
            by_code = np.bincount(texts.codes)
            for code in np.flatnonzero(by_code).tolist():
                counts[texts.names[code]] += int(by_code[code])
        ranked = sorted(counts.keys() - {""}, key=lambda name: (-counts[name], name))
        known = np.sort(_hashes(ranked[MOST_NAMES:])).tobytes() if len(ranked) <= _MOST_KNOWN else None
        return cls(edges_for(values.numbers), tuple(ranked[:MOST_NAMES]), True, known)

    @cached_property
    def scheme(self) -> str:
        """Names that the stream adds change the meaning of no bin."""
        return f"{zlib.crc32(json.dumps(self.to_json() if self.is_of_reference else self.edges).encode()):08x}"

    def with_names_of(self, texts: Categories | None) -> "Binning":
        """With no reference, the first texts to come get the slots."""
        if texts is None or self.is_of_reference or len(self.names) == MOST_NAMES:
            return self
        codes, firsts = np.unique(texts.codes, return_index=True)
        seen = (texts.names[code] for code in codes[np.argsort(firsts)].tolist())
        names = tuple(dict.fromkeys([*self.names, *filter(None, seen)]))[:MOST_NAMES]
        return self if names == self.names else replace(self, names=names)

    def slots(self, values: Values) -> Ints:
        slots = self.slots_of_numbers(values.numbers)
        return slots if values.texts is None else slots + self._slots_of_texts(values.texts)

    def slots_of_numbers(self, numbers: Floats) -> Ints:
        first = UNSEEN if self.is_of_reference and not self.edges else FIRST_RANGE
        slots = (numbers == numbers).view(np.uint8) * np.uint8(first)
        for edge in self._cuts:  # several times as fast as a search
            slots += (numbers >= edge).view(np.uint8)
        return slots

    def breakdown(self, places: int, slots: Ints, cells: Ints, sums: Floats | None) -> Breakdown:
        ranges = [range_name(self.edges, first, first + 1) for first in range(len(self.edges) + 1)]
        names = (*ranges, MISSING_NAME, "(other)", UNSEEN_NAME, *self.names)
        used = [*range(FIRST_RANGE, FIRST_RANGE + len(ranges)), MISSING, OTHER, UNSEEN]
        values = np.zeros(SLOTS, np.int64)
        values[[*used, *range(_FIRST_NAME, _FIRST_NAME + len(self.names))]] = np.arange(len(names))
        return replace(Breakdown.of(names, places, values[slots], cells, sums), edges=self.edges, scheme=self.scheme)

    def to_json(self) -> dict[str, Any]:
        known = None if self.known is None else base64.b64encode(self.known).decode()
        return {"edges": self.edges, "names": self.names, "is_of_reference": self.is_of_reference, "known": known}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Binning":
        known = None if data["known"] is None else base64.b64decode(data["known"])
        return cls(tuple(data["edges"]), tuple(data["names"]), data["is_of_reference"], known)

    @cached_property
    def _cuts(self) -> list[float]:
        """A hair below the edges, so that 0.7 is on the same side in 32 bits and in 64."""
        edges = np.array(self.edges)
        return (edges - np.minimum(abs(edges) * _FLOAT32_ERROR, np.diff(edges).min(initial=np.inf) / 1000)).tolist()

    @cached_property
    def _named_slots(self) -> dict[str, int]:
        return {"": MISSING} | {name: slot for slot, name in enumerate(self.names, _FIRST_NAME)}

    def _slots_of_texts(self, texts: Categories) -> Ints:
        codes = np.flatnonzero(np.bincount(texts.codes))
        names = [texts.names[code] for code in codes.tolist()]
        slots = np.array([self._named_slots.get(name, OTHER) for name in names], np.uint8)
        if self.known is not None and len(others := np.flatnonzero(slots == OTHER)):
            known, hashes = np.frombuffer(self.known, "<u4"), _hashes([names[each] for each in others.tolist()])
            slots[others[np.searchsorted(known, hashes) == np.searchsorted(known, hashes, side="right")]] = UNSEEN
        by_code = np.zeros(len(texts.names), np.uint8)
        by_code[codes] = slots
        return by_code.take(texts.codes)


def range_name(edges: tuple[float, ...], first: int, end: int) -> str:
    """Of the ranges from `first` to before `end`, where range 0 is all that is below the first edge."""
    low = [f"at least {edges[first - 1]:.15g}"] if first else []
    high = [f"below {edges[end - 1]:.15g}"] if end <= len(edges) else []
    return " and ".join(low + high) or "a number"


def _hashes(names: list[str]) -> Ints:
    return np.array([zlib.crc32(name.encode()) for name in names], "<u4")
