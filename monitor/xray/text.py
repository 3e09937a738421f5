"""Names and values as they are shown."""

import html
from typing import Any

import numpy as np

MISSING = "(missing)"

_PLOTLY_SIGNS = str.maketrans({"$": "&#36;", "%": "&#37;"})  # these open a formula and a hover template's field


def shown(value: Any, most_characters: int = 32) -> str:
    """On one short line."""
    if value is None:
        return MISSING
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    text = " ".join(str(value).split()) or '""'
    if len(text) <= most_characters:
        return text
    tail = most_characters // 3  # long names often differ only at the end
    return f"{text[: most_characters - tail - 1]}…{text[-tail:]}"


def literal(text: str) -> str:
    """So that plotly reads no markup in it."""
    return html.escape(text, quote=False).translate(_PLOTLY_SIGNS)
