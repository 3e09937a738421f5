"""Lengths of time, as Prometheus writes them: 90s, 5m, 1h30m, 7d."""

import re
from functools import lru_cache

from core.errors import InputError

LONG_AGO_MS = -(2**62)  # before any real time, with room left in 64 bits for sums
HOUR_MS, DAY_MS = 3_600_000, 86_400_000
_UNIT_MS = {"w": 7 * DAY_MS, "d": DAY_MS, "h": HOUR_MS, "m": 60_000, "s": 1000}


@lru_cache
def duration_ms(text: str) -> int:
    parts = re.findall(r"([0-9]+)([wdhms])", text) if re.fullmatch(r"([0-9]{1,6}[wdhms])+", text) else []
    total = sum(int(number) * _UNIT_MS[unit] for number, unit in parts)
    if not 0 < total <= 3660 * _UNIT_MS["d"]:
        raise InputError(f"{text!r} is not a duration from 1s to 3660d; write one like 30s, 5m, 24h or 7d")
    return total
