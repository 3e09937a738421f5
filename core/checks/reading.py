"""What one check says of one model version. It has this one form wherever it goes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from core.evaluation import Evaluation
from core.times import iso_time

_RENAMED = ("is_firing", "since_ms", "evaluation")


class CheckState(StrEnum):
    OK = "ok"
    PENDING = "pending"
    FIRING = "firing"
    NO_DATA = "no_data"
    CANNOT_ESTIMATE = "cannot_estimate"


@dataclass(frozen=True, eq=False)
class Reading:
    model: str
    version: str
    check: str
    metric: str
    severity: str
    retrain: bool  # whether its incidents make triggers
    state: CheckState
    reason: str
    is_firing: bool = False  # an incident stays open through a spell with no data or no estimate
    since_ms: int | None = None  # when the breach began
    window: str | None = None
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    floor: float | None = None
    ceiling: float | None = None
    reference: float | None = None
    evaluation: Evaluation | None = None

    def to_json(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name not in _RENAMED and value is not None}
        since = {} if self.since_ms is None else {"since": iso_time(self.since_ms)}
        return plain | {"state": self.state.value, "firing": self.is_firing} | since


class Firing(NamedTuple):
    """A check fired, or cleared."""

    reading: Reading
    at_ms: int
    has_fired: bool

    def to_json(self) -> dict[str, Any]:
        return self.reading.to_json() | {"at": iso_time(self.at_ms), "fired": self.has_fired}
