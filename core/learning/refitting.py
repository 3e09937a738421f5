"""Refitting the calibrator from labels. A candidate is kept only where it predicts labels that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.belief import Belief
from core.bins import TINY, Floats
from core.calibrator import Calibrator
from core.errors import InputError
from core.learning.counts import LabelledCounts
from core.learning.reference import Reference
from core.spline_fit import DEFAULTS, fit_calibrator
from core.spline_settings import SplineSettings

LEAST_OF_EACH_CLASS = 20  # labels, to fit a first calibrator
LEAST_HELD_OUT = 20  # labels of the rarer outcome, to judge a candidate
HALF_LIVES = (np.inf, 1 / 4, 1 / 16)  # as shares of all the labels, the reference's included
LEAST_GAIN = 2.0  # standard errors


@dataclass(frozen=True, eq=False)
class Refit:
    calibrator: Calibrator | None  # None where the one in force should stay
    reason: str
    seen_until_ms: int | None  # to pass to the next refit


def refit(
    incumbent: Belief | None,
    reference: Reference | None,
    counts: LabelledCounts,
    classes: Sequence[str],
    seen_until_ms: int | None = None,
    settings: SplineSettings = DEFAULTS,
) -> Refit:
    """Try to better the calibrator in force, which has seen the labels of periods before `seen_until_ms`."""

    def fit(labels: LabelledCounts, half_life: float) -> Calibrator:
        positives, negatives, squares = _discounted(reference, labels, half_life)
        return fit_calibrator(positives, negatives, classes, settings, squares=squares)

    try:
        if incumbent is None:
            half_life, reason = np.inf, _first_reason(reference, counts)
        else:
            held_out = _held_out(counts if seen_until_ms is None else counts.since(seen_until_ms))
            earlier = counts[: len(counts) - len(held_out)]
            if not len(earlier):
                raise InputError("too few labels yet to both fit a candidate and test it")
            half_life, reason = _best({life: fit(earlier, life) for life in HALF_LIVES}, incumbent, held_out)
        return Refit(fit(counts, half_life), reason, int(counts.ends_ms[-1]) if len(counts) else None)
    except InputError as refusal:
        return Refit(None, str(refusal), seen_until_ms)


def _first_reason(reference: Reference | None, counts: LabelledCounts) -> str:
    positives, negatives, _ = _discounted(reference, counts, np.inf)
    rarest = min(positives.sum(axis=1).min(), negatives.sum(axis=1).min())
    if rarest < LEAST_OF_EACH_CLASS:
        raise InputError(f"a first calibrator needs {LEAST_OF_EACH_CLASS} labels of each class; one has {rarest:.0f}")
    return f"first calibrator, from {(positives + negatives)[0].sum():,.0f} labels"


def _held_out(unseen: LabelledCounts) -> LabelledCounts:
    """The newest quarter of the blocks, or as many more as it takes to hold enough of both outcomes."""
    edges = unseen.block_edges(64)
    enough = np.minimum(*(np.cumsum(column[::-1])[::-1] for column in (unseen.positives, unseen.negatives)))
    starts = edges[: (len(edges) - 1) * 3 // 4 + 1]
    if not len(unseen) or enough[0] < LEAST_HELD_OUT:
        raise InputError(f"too few new labels to test a candidate on: it takes {LEAST_HELD_OUT} of each outcome")
    return unseen[int(starts[enough[starts] >= LEAST_HELD_OUT][-1]) :]


def _best(candidates: dict[float, Calibrator], incumbent: Belief, held_out: LabelledCounts) -> tuple[float, str]:
    """A longer memory is preferred unless a shorter one is clearly better, and the incumbent likewise."""
    outcomes = np.stack(held_out.histograms())
    losses = {life: _losses(candidate.belief) for life, candidate in candidates.items()}
    chosen = HALF_LIVES[0]
    for life in HALF_LIVES[1:]:
        chosen = life if _is_better(losses[life], losses[chosen], outcomes) else chosen
    before, after = (np.average(loss, weights=outcomes) for loss in (_losses(incumbent), losses[chosen]))
    result = f"log loss {after:.4f} against {before:.4f} on the newest {outcomes[:, 0].sum():,.0f} labels, held out"
    if not _is_better(losses[chosen], _losses(incumbent), outcomes):
        raise InputError(f"no candidate is clearly better: {result}")
    memory = "all labels alike" if chosen == np.inf else f"weights halving every {chosen:.0%} of the labels back"
    return chosen, f"refitted with {memory}: {result}"


def _losses(belief: Belief) -> Floats:
    """Log loss by [positive or negative, scored class, bin]."""
    return np.logaddexp(0, np.stack([-belief.logits, belief.logits]))


def _is_better(losses: Floats, rival_losses: Floats, outcomes: Floats) -> bool:
    gains = rival_losses - losses
    mean = np.average(gains, weights=outcomes)
    return bool(mean * outcomes.sum() > LEAST_GAIN * np.sqrt((outcomes * (gains - mean) ** 2).sum()))


def _discounted(
    reference: Reference | None, counts: LabelledCounts, half_life: float
) -> tuple[Floats, Floats, tuple[Floats, Floats]]:
    """Weighted positives and negatives, and their sums of squared weights. The reference counts as oldest.

    Age is measured in labels rather than in time, so that it means the same across gaps and for any reference.
    """
    old = np.zeros((2, 1, 1)) if reference is None else np.stack([reference.positives, reference.negatives])
    edges = counts.block_edges(64)
    sizes = np.r_[old.sum(), np.diff(np.r_[0, np.cumsum(counts.positives + counts.negatives)][edges])]
    ages = (sizes.sum() - sizes.cumsum() + sizes / 2) / max(sizes.sum(), TINY)
    worth = 0.5 ** ((ages - ages[-1]) / half_life)
    sums, squares = (
        np.stack(counts.histograms(np.repeat(weights[1:], np.diff(edges)))) + weights[0] * old
        for weights in (worth, worth**2)
    )
    return sums[0], sums[1], (squares[0], squares[1])
