"""A fitted calibrator: one curve from score to probability for each scored class. Immutable, and numpy only."""

import base64
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from core.belief import Belief
from core.bins import BIN_LOGITS, BINS, MAX_LOGIT, Floats, Ints, Mask, logit, sigmoid
from core.errors import InputError
from core.spline_basis import on_axis, spline
from core.spline_settings import SplineSettings

FACTORS = 8
_TAIL_DOUBT = 0.7  # standard deviation of the slope past the fitted range, which is anywhere from 0 to about 1.5


@dataclass(frozen=True, eq=False)
class Curve:
    """From a score's log-odds to the log-odds of the class: a spline over the fitted range, with straight tails."""

    log_odds: bool  # the spline is a cubic in log-odds, or else in the score itself
    knots: Floats  # on that scale
    coefficients: Floats  # see spline_basis
    limits: Floats  # log-odds beyond these two count as equal to them
    anchors: Floats  # rising log-odds; the first and last bound the fitted range
    doubt: Floats  # [anchor, factor]: a square root of the covariance of the curve there
    strength: float  # of the penalty, as cross-validation chose it
    converged: bool

    def __call__(self, logits: Floats) -> Floats:
        logits = np.clip(logits, *self.limits)
        inside = np.clip(logits, self.anchors[0], self.anchors[-1])
        low, high = self._tail_slopes
        calibrated = self._spline(inside) + (logits - inside) * np.where(logits < inside, low, high)
        return np.clip(calibrated, -MAX_LOGIT, MAX_LOGIT)

    def factors(self, logits: Floats) -> Floats:
        """[point, factor]. Doubt grows with the distance from the fitted range."""
        logits = np.clip(logits, *self.limits)
        factors = np.column_stack([np.interp(logits, self.anchors, column) for column in self.doubt.T])
        beyond = _TAIL_DOUBT * np.arcsinh(logits - np.clip(logits, self.anchors[0], self.anchors[-1]))
        factors[:, -1] = np.where(beyond == 0, factors[:, -1], np.hypot(factors[:, -1], beyond))
        return factors

    @property
    def knot_scores(self) -> Floats:
        return sigmoid(self.knots) if self.log_odds else self.knots

    def _spline(self, logits: Floats) -> Floats:
        return spline(on_axis(logits, self.log_odds), self.knots, self.coefficients)

    @cached_property
    def _tail_slopes(self) -> Floats:
        """With no data to go by, the curve never turns back, and never grows sure faster than the scores do."""
        ends, nudge = self.anchors[[0, -1]], 1e-4
        return np.clip((self._spline(ends + nudge) - self._spline(ends - nudge)) / (2 * nudge), 0, 1)


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Two classes, (negative, positive), have one curve, for the second. More have a one-vs-rest curve each."""

    classes: tuple[str, ...]
    curves: tuple[Curve, ...]
    seen: Ints  # [scored class, bin]: the rows it was fitted on
    settings: SplineSettings  # which its refits keep

    def calibrate(self, scores: Floats) -> Floats:
        """[row, scored class] in and out. With several scored classes, each row sums to 1."""
        columns = zip(self.curves, scores.T, strict=True)
        calibrated = np.column_stack([sigmoid(curve(logit(column))) for curve, column in columns])
        return calibrated if len(self.curves) == 1 else calibrated / calibrated.sum(axis=1, keepdims=True)

    @cached_property
    def belief(self) -> Belief:
        logits = np.stack([curve(BIN_LOGITS) for curve in self.curves])
        return Belief(logits, np.stack([curve.factors(BIN_LOGITS) for curve in self.curves]))

    @property
    def rows(self) -> int:
        return int(self.seen[0].sum())

    def to_json(self) -> dict[str, Any]:
        curves = [{name: np.asarray(getattr(c, name)).tolist() for name in Curve.__annotations__} for c in self.curves]
        seen = base64.b64encode(zlib.compress(self.seen.astype("<i8").tobytes())).decode()
        return {"classes": list(self.classes), "curves": curves, "seen": seen, "settings": self.settings.to_json()}

    @classmethod
    def from_json(cls, document: Any) -> "Calibrator":
        try:
            classes, curves = document["classes"], tuple(_curve_from_json(curve) for curve in document["curves"])
            _require(isinstance(classes, list) and all(isinstance(name, str) for name in classes), "class names")
            _require(len(set(classes)) == len(classes) >= 2, "class names")
            _require(len(curves) == scored_classes(len(classes)), "number of curves")
            seen, settings = _seen_from_json(document["seen"], len(curves)), SplineSettings(**document["settings"])
            return cls(tuple(classes), curves, seen, settings)
        except KeyError as error:
            raise InputError(f"not a valid calibrator: it lacks {error}") from None
        except (TypeError, ValueError, OverflowError, zlib.error) as error:
            raise InputError(f"not a valid calibrator: {error}") from None


def scored_classes(classes: int) -> int:
    return 1 if classes == 2 else classes


def is_scored(classes: Ints, scored: int) -> Mask:
    """[row, scored class]: whether that is the row's class. A binary model scores class 1."""
    return classes[:, None] == (np.arange(scored) if scored > 1 else 1)


def _curve_from_json(fields: Any) -> Curve:
    names = ("knots", "coefficients", "limits", "anchors", "doubt")
    arrays = {name: np.array(fields[name], dtype=np.float64) for name in names}
    for name, array in arrays.items():
        _require(array.ndim == (2 if name == "doubt" else 1) and len(array) >= 2 and (abs(array) < 1e100).all(), name)
    for name in ("knots", "limits", "anchors"):
        _require((np.diff(arrays[name]) > 0).all(), name)
    _require(len(arrays["limits"]) == 2, "limits")
    _require(len(arrays["coefficients"]) == len(arrays["knots"]) + 2, "coefficients")
    _require(arrays["doubt"].shape == (len(arrays["anchors"]), FACTORS), "doubt")
    _require(isinstance(fields["log_odds"], bool) and isinstance(fields["converged"], bool), "flags")
    return Curve(fields["log_odds"], strength=float(fields["strength"]), converged=fields["converged"], **arrays)


def _seen_from_json(text: str, curves: int) -> Ints:
    size = curves * BINS * 8
    unpacked = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), size + 1)
    _require(len(unpacked) == size, "row counts")
    seen = np.frombuffer(unpacked, "<i8").reshape(curves, BINS)
    _require((seen >= 0).all(), "row counts")
    return seen


def _require(holds: bool | np.bool_, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")
