"""The page's data as JSON, and its arrays made short."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import msgspec

from core.bins import Floats


def encoded(document: Any) -> bytes:
    """An infinite bound becomes null, which a browser can parse."""
    return msgspec.json.encode(document, enc_hook=lambda numpy_scalar: numpy_scalar.item())


def listed(values: Floats) -> list[float | None]:
    return [_rounded(value) if isfinite(value) else None for value in values.tolist()]


def columns(arrays: Mapping[str, Floats]) -> dict[str, list[float | None]]:
    return {name: listed(values) for name, values in arrays.items()}


def _rounded(value: float) -> float:
    """To five digits. Just under 1, those that count are of the distance from it."""
    if 0.9 < value < 1:
        return round(1 - float(f"{1 - value:.4g}"), 15)
    return round(value) if abs(value) >= 1e5 else float(f"{value:.5g}")
