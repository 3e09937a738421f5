"""What is done to a parsed TOML document before it is checked: dotted keys, and values from the environment."""

import os
import re
from typing import Any

from core.errors import InputError

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")


def dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `bootstrap.servers` as a table inside a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def expanded(value: Any) -> Any:
    """After parsing, so that a secret may hold any character and no syntax error can quote it."""
    if isinstance(value, dict):
        return {key: expanded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [expanded(inner) for inner in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    is_escaped, name = match.groups()
    if is_escaped:
        return f"${{{name}}}"
    if name not in os.environ:
        raise InputError(f"the environment variable {name} is not set")
    return os.environ[name]
