"""A check as the user writes it, and those that a model gets by default. docs/checks.md describes each setting."""

from math import isfinite
from typing import Annotated, Literal

from msgspec import Meta, Struct

from core.durations import duration_ms
from core.errors import InputError

CONCEPT_DRIFT, NO_ESTIMATE, SCORE_DRIFT = "concept_drift", "no_estimate", "score_drift"
FLAGS = CONCEPT_DRIFT, NO_ESTIMATE  # these are true or false, and take no limit

_Size = Annotated[float, Meta(ge=0)]


class Check(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    metric: str
    window: str | None = None
    floor: float | None = None
    ceiling: float | None = None
    max_fall: _Size | None = None
    max_rise: _Size | None = None
    hold: str | None = None
    hysteresis: _Size | None = None
    min_rows: Annotated[int, Meta(ge=1)] = 100
    severity: Literal["critical", "warning"] = "critical"
    retrain: bool | None = None

    def __post_init__(self) -> None:
        limits = [each for each in (self.floor, self.ceiling, self.max_fall, self.max_rise) if each is not None]
        if self.metric in FLAGS and limits:
            raise InputError(f"{self.metric} is true or false, so it takes no limit")
        if self.metric not in FLAGS and not limits:
            raise InputError("a check needs `floor`, `ceiling`, `max_fall` or `max_rise`")
        if not all(map(isfinite, (*limits, self.margin))):
            raise InputError("a check's limits must be finite")
        if self.floor is not None and self.ceiling is not None and self.floor + 2 * self.margin >= self.ceiling:
            raise InputError("`floor` must be below `ceiling`, by more than twice the `hysteresis`")
        if any(0 < size <= self.margin for size in (self.max_fall or 0, self.max_rise or 0)):
            raise InputError("`hysteresis` must be less than `max_fall` or `max_rise`, or the check could never clear")
        if self.window:
            duration_ms(self.window)
        self.hold_ms(0)

    @property
    def is_relative(self) -> bool:
        return self.max_fall is not None or self.max_rise is not None

    @property
    def margin(self) -> float:
        """How far inside its limit a value must come to clear."""
        sizes = [size for size in (self.max_fall, self.max_rise) if size is not None]
        return min(sizes, default=0) / 4 if self.hysteresis is None else self.hysteresis

    @property
    def retrains(self) -> bool:
        by_default = self.severity == "critical" and self.metric != NO_ESTIMATE
        return by_default if self.retrain is None else self.retrain

    @property
    def needs_labels(self) -> bool:
        return self.metric == CONCEPT_DRIFT or self.metric.startswith("realized_")

    def hold_ms(self, default_ms: int) -> int:
        return default_ms if self.hold is None else 0 if self.hold in ("0", "0s", "0m") else duration_ms(self.hold)


DEFAULT_CHECKS = {
    # An estimate's interval already allows for labels and drift that it has not seen, so its limit can be nearer.
    **{name: Check(metric=name, max_fall=0.01) for name in ("estimated_accuracy", "estimated_roc_auc")},
    **{name: Check(metric=name, max_fall=0.02) for name in ("realized_accuracy", "realized_roc_auc")},
    CONCEPT_DRIFT: Check(metric=CONCEPT_DRIFT, severity="warning"),
    NO_ESTIMATE: Check(metric=NO_ESTIMATE),
}
