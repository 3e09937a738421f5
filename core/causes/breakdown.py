"""Rows by the value of one field, on cells so coarse that there can be many values and fields.

A coarse cell is (outcome, scored class, whether that class was predicted, group of score bins).
"""

import base64
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from core.bins import Floats, Ints, Mask
from core.calibrator import is_scored
from core.cells import NEGATIVE, OUTCOMES, Cells
from core.counts import Counts

GROUPS = 128
# The groups span scores from 1.5e-6 to 1 less that; the two at the ends take the rest.
_FIRST_BIN, _GROUP_BINS = 512, 24
GROUP_BINS: Ints = _FIRST_BIN + _GROUP_BINS * np.arange(GROUPS) + _GROUP_BINS // 2


class Field(NamedTuple):
    kind: Literal["segment", "feature"]
    name: str


def places_for(scored_classes: int) -> int:
    """The number of coarse cells of one outcome."""
    return scored_classes * 2 * GROUPS


def place_of(scored: Ints, was_predicted: Mask, bins: Ints) -> Ints:
    return (scored * 2 + was_predicted) * GROUPS + np.clip((bins - _FIRST_BIN) // _GROUP_BINS, 0, GROUPS - 1)


def places_of_cells(cells: Cells) -> Ints:
    return place_of(cells.scored, cells.was_predicted, cells.bins)


def places_of_rows(bins: Ints, predicted: Ints) -> Ints:
    """[row, scored class], like `bins`."""
    return place_of(np.arange(bins.shape[1]), is_scored(predicted, bins.shape[1]), bins)


def cells_of_labelled_rows(bins: Ints, predicted: Ints, labels: Ints) -> Ints:
    outcomes = NEGATIVE + is_scored(labels, bins.shape[1])
    return outcomes * places_for(bins.shape[1]) + places_of_rows(bins, predicted)


@dataclass(frozen=True, eq=False)
class Breakdown:
    names: tuple[str, ...]  # of the values
    places: int
    counts: Counts  # by (value, outcome, place)
    edges: tuple[float, ...] = ()  # if there are any, the first values are the ranges of numbers that they part
    scheme: str = ""  # only breakdowns of one scheme give a name the same meaning

    @classmethod
    def of(cls, names: tuple[str, ...], places: int, values: Ints, cells: Ints, sums: Floats | None) -> "Breakdown":
        """`values` index the names, and need not be distinct. Equal names become one."""
        distinct: dict[str, int] = {}
        codes = np.array([distinct.setdefault(name, len(distinct)) for name in names], np.int64)
        return cls(tuple(distinct), places, Counts.of((codes[values] * (OUTCOMES * places) + cells).ravel(), sums))

    @property
    def values(self) -> Ints:
        return self.counts.keys // (OUTCOMES * self.places)

    @property
    def cells(self) -> Ints:
        return self.counts.keys % (OUTCOMES * self.places)

    @property
    def weights(self) -> Floats:
        return self.counts.values[len(self.counts.values) // 2]

    @property
    def squares(self) -> Floats:
        return self.counts.values[-1]

    def rows(self) -> Floats:
        """[value]"""
        return np.bincount(self.values, self.counts.values[0], len(self.names)) * (2 * GROUPS) / self.places

    def unlabelled(self) -> "Breakdown":
        return self.with_cells(self.cells % self.places)

    def with_cells(self, cells: Ints) -> "Breakdown":
        return replace(self, counts=Counts.of(self.counts.keys - self.cells + cells, self.counts.values))

    def scaled(self, factors: Floats) -> "Breakdown":
        """Each entry's rows stand for this many times their weight."""
        sums = np.stack([self.counts.values[0], self.weights * factors, self.squares * factors**2])
        return replace(self, counts=Counts(self.counts.keys, sums))

    def to_json(self) -> dict[str, Any]:
        packed = base64.b64encode(self.counts.pack()).decode()
        return vars(self) | {"counts": packed, "measures": len(self.counts.values)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Breakdown":
        counts = Counts.unpack(base64.b64decode(data["counts"]), data["measures"])
        return cls(tuple(data["names"]), data["places"], counts, tuple(data["edges"]), data["scheme"])


def fields_to_json(fields: dict[Field, Breakdown]) -> list[Any]:
    return [[*field, breakdown.to_json()] for field, breakdown in fields.items()]


def fields_from_json(data: list[Any]) -> dict[Field, Breakdown]:
    return {Field(kind, name): Breakdown.from_json(breakdown) for kind, name, breakdown in data}
