"""What one model's engine counts."""

from dataclasses import dataclass, field

from core.cells import Layout
from core.labels.settings import LabelPolicy
from core.window import Span


@dataclass(frozen=True)
class Plan:
    layout: Layout
    spans: tuple[Span, ...]
    segments: tuple[str, ...] = ()
    max_versions: int = 100
    max_segments: int = 2000
    labels: LabelPolicy = field(default_factory=LabelPolicy)
    period_ms: int | None = None  # of the ledgers; by default, the longest that divides every window
    features: tuple[str, ...] = ()
    logs_decisions: bool = False
