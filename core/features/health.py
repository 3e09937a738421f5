"""How a window's values of one feature differ from the reference's."""

from typing import NamedTuple

import numpy as np

from core.bins import Floats
from core.features.binning import FIRST_RANGE, MISSING, UNSEEN, Binning

LEAST_ROWS_FOR_DRIFT = 100  # with fewer, chance alone gives a large distance


class FeatureHealth(NamedTuple):
    rows: int
    missing: float
    unseen: float | None = None  # texts that the reference lacks, and numbers outside its range
    drift: float | None = None  # the Jensen-Shannon distance, from 0 to 1

    def to_json(self) -> dict[str, float]:
        return {name: value for name, value in self._asdict().items() if value is not None}


def health_of(rows: Floats, binning: Binning, in_reference: Floats | None) -> FeatureHealth:
    """From the rows in each slot."""
    shares = rows / rows.sum()
    found = FeatureHealth(round(rows.sum()), float(shares[MISSING]))
    if in_reference is None:
        return found
    outside = [UNSEEN, FIRST_RANGE, FIRST_RANGE + len(binning.edges)] if binning.edges else [UNSEEN]
    return found._replace(
        unseen=None if binning.known is None else float(shares[outside].sum()),
        drift=_distance(shares, in_reference / in_reference.sum()) if found.rows >= LEAST_ROWS_FOR_DRIFT else None,
    )


def _distance(first: Floats, second: Floats) -> float:
    middle = (first + second) / 2
    halves = (side[side > 0] @ np.log2(side[side > 0] / middle[side > 0]) for side in (first, second))
    return float(np.sqrt(np.clip(sum(halves) / 2, 0, 1)))
