"""Each value's share of a change, as more or less of it (mix) and as its own rows doing better or worse (rate)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.bins import TINY, Floats
from core.causes.breakdown import GROUPS, Breakdown
from core.causes.influence import Change


class Moments(NamedTuple):
    """Sums over sets of rows. A row's influence is that of its main cell and, with many classes, of its others."""

    rows: Floats
    weight: Floats
    influence: Floats  # times the weight; the rest are times its square
    square: Floats
    main: Floats
    main_squared: Floats
    others: Floats
    others_squared: Floats  # at least the square of their sum

    @property
    def mean(self) -> Floats:
        return self.influence / np.maximum(self.weight, TINY)

    @property
    def variance(self) -> Floats:
        """Exact for a binary model, and otherwise never too small."""
        square = np.maximum(self.square, TINY)
        pairs = (self.main, self.main_squared), (self.others, self.others_squared)
        main, others = (np.sqrt(np.maximum(second / square - (first / square) ** 2, 0)) for first, second in pairs)
        return (main + others) ** 2

    def scatter(self, about: Floats, least_variance: Floats) -> Floats:
        """The sum of squared weight times squared distance."""
        centre = (self.main + self.others) / np.maximum(self.square, TINY)
        return self.square * (np.maximum(self.variance, least_variance) + (centre - about) ** 2)


@dataclass(frozen=True, eq=False)
class Shares:
    """Of one field. `mix + rate` sums to the change."""

    names: tuple[str, ...]
    edges: tuple[float, ...]
    sums: Floats  # [moment, before or after, value]
    change: float

    @classmethod
    def between(cls, before: Breakdown, after: Breakdown, change: Change) -> "Shares":
        places = {name: place for place, name in enumerate(dict.fromkeys(after.names + before.names))}
        sums = np.zeros((len(Moments._fields), 2, len(places)))
        for side, breakdown in enumerate((before, after)):
            sums[:, side, [places[name] for name in breakdown.names]] = _sums(breakdown, change.influences)
        return cls(tuple(places), after.edges, sums, change.size)

    @cached_property
    def traffic(self) -> Floats:
        """[before or after, value]"""
        weights = Moments(*self.sums).weight
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def mix(self) -> Floats:
        level = self._means.mean(axis=0)
        return (self.traffic[1] - self.traffic[0]) * (level - level @ self.traffic.mean(axis=0))

    @cached_property
    def rate(self) -> Floats:
        """What the field's counts cannot place, such as what labels added, falls on all its rows alike."""
        traffic = self.traffic.mean(axis=0)
        own = traffic * (self._means[1] - self._means[0])
        return own + traffic * (self.change - own.sum() - self.mix.sum())

    @cached_property
    def _means(self) -> Floats:
        """A value that one side lacks has only come or gone."""
        means = Moments(*self.sums).mean
        return np.where(self.traffic > 0, means, means[::-1])


def _sums(breakdown: Breakdown, by_cell: Floats) -> Floats:
    cells, values, other_cells = breakdown.cells, breakdown.values, breakdown.places // (2 * GROUPS) - 1
    is_main = (cells // GROUPS % 2 == 1) | (other_cells == 0)
    influences, weights, squares = by_cell[cells], breakdown.weights, breakdown.squares
    main, others = squares * influences * is_main, squares * influences * ~is_main
    of_rows = breakdown.counts.values[0] * is_main, weights * is_main, weights * influences, squares * is_main
    terms = *of_rows, main, main * influences, others, others * influences * other_cells
    return np.stack([np.bincount(values, each, len(breakdown.names)) for each in terms])
