"""Says in the log, now and then, why a model is not using its labels."""

import logging
import time
from math import inf

from core.labels.diagnosis import Diagnosis, LabelStatus

log = logging.getLogger(__name__)

_EVERY_S = 600.0


class LabelWarnings:
    def __init__(self, model: str, period_ms: int) -> None:
        self._model, self._patience_s = model, min(2 * period_ms / 1000, _EVERY_S)
        self._logged_s: dict[LabelStatus, float] = {}
        self._quiet_until_s: float | None = None

    def follow(self, diagnosis: Diagnosis, has_lag: bool) -> None:
        """Labels are incomplete while reading is behind, and while the first period's are still arriving."""
        (status, reason), now_s = diagnosis, time.monotonic()
        is_incomplete = status == LabelStatus.INCOMPLETE
        self._quiet_until_s = (self._quiet_until_s or now_s + self._patience_s) if is_incomplete else None
        if status in (LabelStatus.OK, LabelStatus.WAITING) or has_lag or now_s < (self._quiet_until_s or -inf):
            return
        if now_s - self._logged_s.get(status, -inf) >= _EVERY_S:
            self._logged_s[status] = now_s
            log.warning("model %r is not using its labels: %s", self._model, reason)
