"""The settings that suit each well-known producer, read from `presets.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from core.errors import InputError


@cache
def presets() -> dict[str, dict[str, dict[str, Any]]]:
    """By kind, which is `predictions` or `labels`, and then by name."""
    found = tomllib.loads((files(__package__) / "presets.toml").read_text("utf-8"))
    for of_kind in found.values():
        for name, preset in of_kind.items():
            of_kind[name] = of_kind.get(preset.pop("like", None), {}) | preset
    return found


def preset_named(kind: str, name: str | None) -> dict[str, Any]:
    known = presets()[kind]
    if name and name not in known:
        raise InputError(f"there is no preset {name!r} for {kind}; choose from {', '.join(sorted(known))}")
    return known[name] if name else {}
