"""Segments' counts as breakdowns."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from core.causes.breakdown import Breakdown, Field, places_for, places_of_cells
from core.cells import OUTCOMES, Layout
from core.counts import Counts
from core.series import Series


def coarse(counts: Counts, layout: Layout) -> Counts:
    """From a layout's keys to (series, coarse cell). The counts may be a change, and negative."""
    places, cells = places_for(layout.scored_classes), layout.cells_at(counts)
    keys = (counts.keys // layout.series_size * OUTCOMES + cells.outcomes) * places + places_of_cells(cells)
    return Counts.of(keys, counts.values)


def by_field(counts: Counts, ids: Mapping[Series, int], places: int) -> dict[Field, Breakdown]:
    """From coarse counts, those of one version's segments."""
    ids_by_value: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for series, id_ in sorted(ids.items(), key=lambda pair: pair[1]):
        ids_by_value[series.segment][series.value] = id_
    owners, cells = np.divmod(counts.keys, OUTCOMES * places)
    fields = {}
    for segment, of_values in ids_by_value.items():
        own_ids = np.array(list(of_values.values()))
        if (is_own := np.isin(owners, own_ids)).any():
            keys = np.searchsorted(own_ids, owners[is_own]) * (OUTCOMES * places) + cells[is_own]
            fields[Field("segment", segment)] = Breakdown(
                tuple(of_values), places, Counts(keys, counts.values[:, is_own])
            )
    return fields


def in_window(total: Counts, layout: Layout, ids: Mapping[Series, int]) -> dict[Field, Breakdown]:
    """With no labels."""
    own = total.where(np.isin(total.keys // layout.series_size, list(ids.values())))
    found = by_field(coarse(own, layout), ids, places_for(layout.scored_classes))
    return {field: breakdown.unlabelled() for field, breakdown in found.items()}
