"""A version's rows at one time, whole and by each field, and the few that are kept to compare later ones with."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.causes.breakdown import Breakdown, Field, fields_from_json, fields_to_json
from core.cells import Cells, Layout
from core.counts import Counts

_MOST_KEPT = 6  # of each window


@dataclass(frozen=True, eq=False)
class Picture:
    whole: Cells
    fields: dict[Field, Breakdown]
    end_ms: int | None = None  # None for a reference


@dataclass(frozen=True, eq=False)
class Earlier:
    """A window as it once was, with no labels."""

    length_ms: int
    end_ms: int
    counts: Counts
    fields: dict[Field, Breakdown]

    def picture(self, layout: Layout) -> Picture:
        return Picture(layout.cells(self.counts), self.fields, self.end_ms)

    @cached_property
    def packed(self) -> bytes:
        counts = base64.b64encode(self.counts.pack()).decode()
        return json.dumps([self.length_ms, self.end_ms, counts, fields_to_json(self.fields)]).encode()

    @classmethod
    def unpack(cls, packed: bytes, measures: int) -> "Earlier":
        length_ms, end_ms, counts, fields = json.loads(packed)
        return cls(length_ms, end_ms, Counts.unpack(base64.b64decode(counts), measures), fields_from_json(fields))


def with_newest(kept: tuple[Earlier, ...], newest: Earlier) -> tuple[Earlier, ...]:
    """Older ones lie further apart, so that some are from before an incident of any age."""
    own = sorted((each for each in kept if each.length_ms == newest.length_ms), key=lambda each: each.end_ms)
    if len(own) >= _MOST_KEPT:
        ends_ms = np.array([each.end_ms for each in own])
        closest = own[1 + np.argmin((ends_ms[2:] - ends_ms[:-2]) / (newest.end_ms - ends_ms[:-2]))]
        kept = tuple(each for each in kept if each is not closest)
    return (*kept, newest)


def best_before(kept: Iterable[Earlier], wanted_ms: int, latest_ms: int, size: float) -> Earlier | None:
    """The last to end by `wanted_ms`, or else the first to end by `latest_ms`; if possible, one of about `size`."""

    def merit(each: Earlier) -> tuple[bool, float, int]:
        return each.end_ms <= wanted_ms, min(each.counts.values[0].sum(), size / 2), -abs(wanted_ms - each.end_ms)

    return max((each for each in kept if each.end_ms <= latest_ms), key=merit, default=None)
