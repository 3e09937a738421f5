"""A segment's own correction to the model's calibration: a shift and a tilt of its log-odds.

Most segments are taken to need none, so a correction is shrunk by the chance that the labels' misfit is real
(a spike-and-slab prior, with Laplace's approximation).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from core.belief import Belief
from core.bins import TINY, Floats, Ints, sigmoid
from core.causes.breakdown import GROUP_BINS, GROUPS, Breakdown
from core.cells import POSITIVE

_PRIOR_SPREADS = np.array([0.7, 0.25])  # of a misfit's shift and tilt
_LOOSE_SPREADS = np.array([3.0, 1.0])
_PRIOR_ODDS = 1 / 30  # of a misfit
_LEAST_CHANCE = 0.25
_DAILY_FADING = 0.7
_MOST_LOGIT = 8.0  # past it, the tilt adds no more
_STEPS, _LONGEST_STEP, _SETTLED = 25, 1.0, 1e-4


@dataclass(frozen=True, eq=False)
class Correction:
    centres: Floats  # [scored class]: the log-odds about which it tilts
    terms: Floats  # [scored class, shift or tilt]
    doubt: Floats  # [scored class, term, factor]: a square root of their covariance

    def applied_to(self, belief: Belief) -> Belief:
        design = _design(belief.logits, self.centres[:, None])
        logits = belief.logits + (design @ self.terms[..., None])[..., 0]
        return Belief(logits, np.concatenate([belief.factors, design @ self.doubt], axis=2))


Corrections = Mapping[tuple[str, str], Correction]  # by segment and value


@dataclass(frozen=True, eq=False)
class _Labels:
    groups: Ints  # what is fitted apart
    offsets: Floats
    design: Floats  # [entry, term]
    is_positive: Floats
    worth: Floats  # in rows of equal weight

    def fit(self, count: int, spreads: Floats) -> tuple[Floats, Floats, Floats]:
        """For each group, the likeliest terms, their precision, and the log of the Bayes factor against none."""
        terms, prior = np.zeros((count, 2)), np.diag(spreads**-2.0)
        for _ in range(_STEPS):
            chances = sigmoid(self.logits(terms))
            slopes = self._sums(self.design.T * (self.is_positive - chances), count) - terms @ prior
            products = (self.design.T[:, None] * self.design.T).reshape(4, -1)
            precisions = self._sums(products * chances * (1 - chances), count).reshape(count, 2, 2) + prior
            steps = np.linalg.solve(precisions, slopes[..., None])[..., 0]
            terms += steps / np.maximum(abs(steps * [1, 4]).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
            if abs(steps).max() < _SETTLED:
                break
        signs = 1 - 2 * self.is_positive
        gains = np.logaddexp(0, signs * self.offsets) - np.logaddexp(0, signs * self.logits(terms))
        costs = ((terms / spreads) ** 2).sum(axis=1) + np.log(np.linalg.det(precisions) / np.linalg.det(prior))
        return terms, precisions, self._sums(gains[None], count)[:, 0] - costs / 2

    def merged(self, cells: Ints) -> "_Labels":
        """One entry for each cell of a group."""
        _, firsts, places = np.unique(self.groups * (cells.max() + 1) + cells, return_index=True, return_inverse=True)
        worth = np.bincount(places, self.worth)
        offsets = np.bincount(places, self.worth * self.offsets) / np.maximum(worth, TINY)
        return _Labels(self.groups[firsts], offsets, self.design[firsts], self.is_positive[firsts], worth.astype(float))

    def logits(self, terms: Floats) -> Floats:
        return self.offsets + (self.design * terms[self.groups]).sum(axis=1)

    def _sums(self, terms: Floats, count: int) -> Floats:
        return np.column_stack([np.bincount(self.groups, self.worth * each, count) for each in terms])


def corrections_for(days: Sequence[Breakdown], base: Belief) -> dict[str, Correction]:
    """For those values of one field that need one, from its labels by day, newest first."""
    codes = {name: code for code, name in enumerate(dict.fromkeys(name for day in days for name in day.names))}
    values = np.concatenate([np.array([codes[name] for name in day.names])[day.values] for day in days])
    ages = np.repeat(np.arange(len(days)), [len(day.counts) for day in days])
    outcomes, places = np.divmod(np.concatenate([day.cells for day in days]), days[0].places)
    classes, scored = len(base.logits), places // (2 * GROUPS)
    worth = np.concatenate([_worth(day) for day in days]) * _DAILY_FADING**ages
    logits = base.logits[scored, GROUP_BINS[places % GROUPS]]
    centres = _centres(logits, scored, worth, classes)
    rest = _design(logits, centres[scored]), (outcomes == POSITIVE).astype(float), worth
    # What all of a day's segments share is the model's own drift, which its belief follows.
    together, cells = _Labels(ages * classes + scored, logits, *rest), outcomes * days[0].places + places
    drift = together.merged(cells).fit(len(days) * classes, _LOOSE_SPREADS)[0]
    apart = _Labels(values * classes + scored, together.logits(drift), *rest).merged(cells)
    chances, terms, doubt = _shrunk(*apart.fit(len(codes) * classes, _PRIOR_SPREADS))
    own = {name: slice(code * classes, (code + 1) * classes) for name, code in codes.items()}
    return {n: Correction(centres, terms[at], doubt[at]) for n, at in own.items() if chances[at].max() >= _LEAST_CHANCE}


def _shrunk(terms: Floats, precisions: Floats, log_factors: Floats) -> tuple[Floats, Floats, Floats]:
    """The chance of a misfit, and the mean and a root of the covariance of the terms, be there one or not."""
    chances = sigmoid(log_factors + np.log(_PRIOR_ODDS))
    each = chances[:, None, None]
    roots = np.linalg.cholesky(np.linalg.inv(precisions) + (1 - each) * terms[:, :, None] * terms[:, None])
    return chances, chances[:, None] * terms, np.sqrt(each) * roots


def _worth(day: Breakdown) -> Floats:
    """Scaled to each value's effective sample size, so that the weights' unit adds no evidence."""
    weights, squares = (np.bincount(day.values, each) for each in (day.weights, day.squares))
    return day.weights * (weights / np.maximum(squares, TINY))[day.values]


def _centres(logits: Floats, scored: Ints, worth: Floats, classes: int) -> Floats:
    """Where labels say most, so that shift and tilt are nearly independent."""
    say = worth * sigmoid(logits) * sigmoid(-logits)
    return np.bincount(scored, say * logits, classes) / np.maximum(np.bincount(scored, say, classes), TINY)


def _design(logits: Floats, centres: Floats) -> Floats:
    return np.stack([np.ones(logits.shape), np.clip(logits - centres, -_MOST_LOGIT, _MOST_LOGIT)], axis=-1)
