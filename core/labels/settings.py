"""What the user has declared about the labels. It imports nothing heavy, as the configuration reads it."""

from dataclasses import dataclass
from typing import Literal

from core.durations import DAY_MS


@dataclass(frozen=True)
class LabelPolicy:
    sampling: Literal["unknown", "random", "by_score"] = "unknown"
    maturity_ms: int | None = None
    positives_only: bool = False
    horizon_ms: int = 90 * DAY_MS
    is_joined: bool = False  # labels come apart from their predictions
