"""Rows as the engine counted them."""

from dataclasses import dataclass

from core.bins import Floats, Ints
from core.columns import Columns

RETRACTED = -2


@dataclass(frozen=True, eq=False)
class Placed(Columns):
    """Where rows were counted, which is all that it takes to count them otherwise when a label comes."""

    times_ms: Ints
    series: Ints  # [row, the version and then each segment]
    bins: Ints  # [row, scored class]
    predicted: Ints
    weights: Floats | None


@dataclass(frozen=True, eq=False)
class Relabelled(Placed):
    old_labels: Ints
    new_labels: Ints  # RETRACTED for a row that should not have been counted

    @classmethod
    def of(cls, rows: Placed, old_labels: Ints, new_labels: Ints) -> "Relabelled":
        return cls(rows.times_ms, rows.series, rows.bins, rows.predicted, rows.weights, old_labels, new_labels)
