"""What the scores alone can show: that they have moved, or that they are plainly not a model's probabilities."""

from core.bins import BIN_LOGITS, BIN_SCORES, BINS, Floats

_LEAST_ROWS = 50
_NEARLY_ALL = 0.99
_MARGIN_LOG_ODDS = 0.5


def score_drift(histogram: Floats, seen: Floats) -> float:
    """The Kolmogorov-Smirnov distance between two [scored class, bin] tables, for the class that moved most."""
    return float(abs((_shares(histogram) - _shares(seen)).cumsum(axis=1)).max())


def fault_in_scores(histogram: Floats, seen: Floats | None) -> str | None:
    if histogram[0].sum() < _LEAST_ROWS:
        return None
    shares = _shares(histogram)
    if shares[:, [0, -1]].sum(axis=1).min() >= _NEARLY_ALL and not _was_usual(seen, [0, -1]):
        return "the scores are hard 0s and 1s; send the model's probabilities, not its decisions"
    commonest = shares.argmax(axis=1)
    if shares.max(axis=1).min() >= _NEARLY_ALL and not _was_usual(seen, commonest[:1].tolist()):
        return f"the scores are constant, at about {BIN_SCORES[commonest[0]]:.3g}; look at the model's inputs"
    if seen is not None and len(seen) == 1 and _lacks_low_scores(histogram[0], _shares(seen)[0]):
        return "no score is under 0.5, unlike those that the calibrator saw; they may be the winning class's"
    if seen is not None and (outside := _share_outside(shares, seen)) > 0.5:
        return f"{outside:.0%} of the scores lie outside the range that the calibrator saw; calibrate on newer rows"
    return None


def _shares(histogram: Floats) -> Floats:
    return histogram / histogram.sum(axis=1, keepdims=True)


def _lacks_low_scores(rows: Floats, usual_shares: Floats) -> bool:
    return not rows[: BINS // 2].any() and rows.sum() * usual_shares[: BINS // 2].sum() >= _LEAST_ROWS


def _was_usual(seen: Floats | None, bins: list[int]) -> bool:
    """A model of a rare event may give nearly every row one score, and tell the rest apart."""
    return seen is not None and 0.9 < _shares(seen)[0, bins].sum() < 1 - 1e-12


def _share_outside(shares: Floats, seen: Floats) -> float:
    lowest, highest = (seen > 0).argmax(axis=1), BINS - 1 - (seen[:, ::-1] > 0).argmax(axis=1)
    low, high = BIN_LOGITS[lowest, None] - _MARGIN_LOG_ODDS, BIN_LOGITS[highest, None] + _MARGIN_LOG_ODDS
    return float((shares * ((low > BIN_LOGITS) | (high < BIN_LOGITS))).sum(axis=1).mean())
