"""The `[history]` table."""

from msgspec import Struct

from core.durations import duration_ms


class HistorySettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    retention: str = "90d"
    segment_retention: str = "7d"

    def __post_init__(self) -> None:
        duration_ms(self.retention)
        duration_ms(self.segment_retention)

    def retention_ms(self, of_segments: bool) -> int:
        whole_ms = duration_ms(self.retention)
        return min(whole_ms, duration_ms(self.segment_retention)) if of_segments else whole_ms
