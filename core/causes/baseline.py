"""A reference's rows by each segment and feature that it has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from core.bins import Floats, bin_of
from core.causes.breakdown import (
    GROUPS,
    Breakdown,
    Field,
    cells_of_labelled_rows,
    fields_from_json,
    fields_to_json,
    places_for,
    places_of_cells,
)
from core.cells import OUTCOMES, Cells, Layout
from core.counts import Counts
from core.features.binning import SLOTS, Binning
from core.rows import Categories, Rows

MOST_SEGMENT_VALUES = 5000


@dataclass(frozen=True, eq=False)
class Baseline:
    fields: dict[Field, Breakdown] = field(default_factory=dict)  # labelled
    binnings: dict[str, Binning] = field(default_factory=dict)
    rows_by_slot: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, rows: Rows, segments: Sequence[str], features: Sequence[str]) -> "Baseline":
        """The names are of the rows' columns. One with no value in any row says nothing, and is left out."""
        found, scored = cls(), rows.scores.shape[1]
        if not (segments or features):
            return found
        assert rows.labels is not None
        layout, places = Layout(max(scored, 2)), places_for(scored)
        cells = cells_of_labelled_rows(bin_of(rows.scores), layout.decisions(rows), rows.labels)
        sums = layout.values(rows.weights)
        for name, column in zip(segments, map(_compact, rows.segments), strict=True):
            if any(column.names) and len(column.names) <= MOST_SEGMENT_VALUES:
                values = column.codes[:, None]
                found.fields[Field("segment", name)] = Breakdown.of(tuple(column.names), places, values, cells, sums)
        for name, feature in zip(features, rows.features, strict=True):
            if (binning := Binning.of_reference(feature)).edges or binning.names:
                slots = binning.slots(feature)
                found.fields[Field("feature", name)] = binning.breakdown(places, slots[:, None], cells, sums)
                found.binnings[name], found.rows_by_slot[name] = binning, np.bincount(slots, None, SLOTS).astype(float)
        return found

    def to_json(self) -> dict[str, Any]:
        features = {n: [binning.to_json(), self.rows_by_slot[n].tolist()] for n, binning in self.binnings.items()}
        return {"fields": fields_to_json(self.fields), "features": features}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Baseline":
        binnings = {name: Binning.from_json(binning) for name, (binning, _) in data["features"].items()}
        rows_by_slot = {name: np.array(rows, float) for name, (_, rows) in data["features"].items()}
        return cls(fields_from_json(data["fields"]), binnings, rows_by_slot)


def decided_like(breakdown: Breakdown, whole: Cells) -> Breakdown:
    """A binary reference's, under the threshold of `whole`, which says how each group of scores divides."""
    places = breakdown.places
    rows = np.bincount(whole.outcomes * places + places_of_cells(whole), whole.counts, OUTCOMES * places)
    by_side = rows.reshape(OUTCOMES, 2, GROUPS)
    parts = (by_side / np.maximum(by_side.sum(axis=1, keepdims=True), 1)).ravel()
    low_keys = breakdown.counts.keys - breakdown.cells // GROUPS % 2 * GROUPS
    keys = np.concatenate([low_keys, low_keys + GROUPS])
    counts = Counts.of(keys, np.tile(breakdown.counts.values, 2) * parts[keys % (OUTCOMES * places)])
    return replace(breakdown, counts=counts.occupied())


def _compact(column: Categories) -> Categories:
    used, codes = np.unique(column.codes, return_inverse=True)
    return Categories(codes, [column.names[code] for code in used.tolist()])
