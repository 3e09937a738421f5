"""How much calibration drifts, and how fast: Bayesian averaging over many hypotheses, one of which is "not at all".

A hypothesis is a mix of time scales, shared by all shapes and classes, and a size for each shape of each class.
"""

from collections.abc import Sequence

import numpy as np

from core.bins import Floats
from core.learning.blocks import Blocks, Evidence, limited
from core.learning.process import covariances
from core.learning.shapes import SHAPES

MIXES = 128
MIX_EXPONENTS = (-0.3, 0.5)  # variance goes as a power of the time scale, from jitter to nearly a random walk
SIZES = np.geomspace(0.01, 1.5, 14)  # standard deviations, in log-odds
MOVE_EFFECTS = np.array([1.0, 0.3, 0.1, 0.1])  # prior deviation of each shape per unit move of the mean score
MOVING_SCORES_LOG_ODDS = 3.0  # a stream whose scores move is 20 to 1 likely to have drifting calibration too
ROUNDS = 10


def block_evidence(blocks: Blocks) -> tuple[Evidence, Floats]:
    """Evidence taken near each block's likeliest coefficients, and the variance of each shape between blocks.

    Blocks are shrunk towards the calibrator by that variance, so that small ones are not taken at their word.
    """
    coefficients, variances = np.zeros((len(blocks), SHAPES)), np.full(SHAPES, 0.25)
    for _ in range(ROUNDS):
        likeliest, doubts = _posteriors(blocks.evidence_near(coefficients), variances)
        coefficients += limited(likeliest - coefficients)
        variances = np.clip((coefficients**2).sum(axis=0) / ((1 - doubts / variances).sum(axis=0) + 1e-9), 1e-4, 9)
    return blocks.evidence_near(coefficients), variances


def _posteriors(evidence: Evidence, variances: Floats) -> tuple[Floats, Floats]:
    """Means and variances by [block, shape], with each block on its own."""
    covariance = np.linalg.inv(evidence.information + np.diag(1 / variances))
    return np.matvec(covariance, evidence.pull), np.diagonal(covariance, axis1=1, axis2=2)


def drift_variances(classes: Sequence[tuple[Evidence, Floats]], scales_ms: Floats, scores_move: bool) -> Floats:
    """By [scored class, shape, time scale], from each class's `block_evidence`. Zero unless drift is likely."""
    spans = classes[0][0].spans_ms
    kernels = covariances(spans, spans, scales_ms)
    mixes = _mixes(scales_ms, np.diagonal(kernels, axis1=1, axis2=2).mean(axis=1))
    fits = np.array([_log_likelihoods(*evidence, kernels, mixes) for evidence in classes])  # [class, shape, size, mix]
    by_mix = _log_mean_exp(fits, axis=2)
    size_weights = np.exp(fits - by_mix[:, :, None]) / len(SIZES)
    total = by_mix.sum(axis=(0, 1))
    mix_weights = np.exp(total - _log_mean_exp(total, axis=0)) / MIXES
    variances = (SIZES**2 @ size_weights * mix_weights) @ mixes
    log_odds = _log_bayes_factor(by_mix) + MOVING_SCORES_LOG_ODDS * scores_move
    return variances * max(np.tanh(log_odds / 2), 0)


def are_scores_moving(classes: Sequence[Blocks]) -> bool:
    """Whether blocks' mean scores differ by more than sampling explains, at three standard errors."""
    surprise = np.mean([blocks.move_surprises for blocks in classes])
    return bool(surprise > 1 + 3 * np.sqrt(2 / len(classes[0])))


def _mixes(scales_ms: Floats, block_variances: Floats) -> Floats:
    """Fixed draws from the prior over [mix, time scale]: rough power laws that give the average block variance 1."""
    roughness = np.random.default_rng(0).normal(size=(len(scales_ms), MIXES)).T
    mixes = np.exp(np.linspace(*MIX_EXPONENTS, MIXES)[:, None] * np.log(scales_ms) + roughness)
    return mixes / (mixes @ block_variances)[:, None]


def _log_likelihoods(evidence: Evidence, variances: Floats, kernels: Floats, mixes: Floats) -> Floats:
    """By [shape, size, mix], relative to no drift. Each shape is judged with the others integrated out."""
    means, doubts = _posteriors(evidence, variances)
    precisions = np.sqrt(np.maximum(1 / doubts - 1 / variances, 1e-6))
    residuals = means / doubts / precisions
    fixed = [np.column_stack([np.full(len(evidence), 30.0), evidence.moves * effect]) for effect in MOVE_EFFECTS]
    by_shape = zip(residuals.T, precisions.T, fixed, strict=True)
    return np.array([_shape_log_likelihoods(*columns, kernels, mixes) for columns in by_shape])


def _shape_log_likelihoods(
    residuals: Floats, precisions: Floats, fixed: Floats, kernels: Floats, mixes: Floats
) -> Floats:
    """Residuals are in standard errors, and `fixed` holds what explains them besides drift, by [block, effect].

    The eigenvectors of an even mix nearly diagonalise every mix, as sinusoids do for any stationary process. Taking
    them to be independent turns a matrix factorisation for each hypothesis into a sum.
    """
    even_mix = 0.1 * kernels.mean(axis=0) + fixed @ fixed.T
    _, contrasts = np.linalg.eigh(even_mix * np.outer(precisions, precisions))
    loadings = contrasts * precisions[:, None]
    still = 1 + ((loadings.T @ fixed) ** 2).sum(axis=1)
    ratio = 1 + SIZES[:, None, None] ** 2 * (mixes @ (kernels @ loadings * loadings).sum(axis=1) / still).clip(0)
    return ((1 - 1 / ratio) @ ((residuals @ contrasts) ** 2 / still) - np.log(ratio).sum(axis=-1)) / 2


def _log_bayes_factor(by_mix: Floats) -> float:
    """For drift against none, where drift may be in the shift alone, in the slope too, and so on."""
    nested = by_mix.sum(axis=0).cumsum(axis=0)
    return float(_log_mean_exp(nested.ravel(), axis=0))


def _log_mean_exp(values: Floats, axis: int) -> Floats:
    top = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - top).mean(axis=axis)) + top.squeeze(axis)
