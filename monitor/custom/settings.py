"""The settings of one custom metric. docs/custom-metrics.md describes them."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from core.durations import duration_ms
from core.errors import InputError

Takes = Literal["counts", "decisions", "probabilities"]


class CustomMetric(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)
    takes: Takes | None = None
    bounds: tuple[float, float] | None = None
    timeout: str = "10s"

    def __post_init__(self) -> None:
        source, _, name = self.function.rpartition(":")
        if not (source and name.isidentifier()):
            raise InputError(f"`function` must be like file.py:name or package.module:name, not {self.function!r}")
        if self.bounds and not self.bounds[0] < self.bounds[1]:
            raise InputError("`bounds` must be the least value and then the greatest")
        duration_ms(self.timeout)

    def beside(self, folder: Path) -> "CustomMetric":
        """With its file no longer depending on the working folder."""
        source, _, name = self.function.rpartition(":")
        path = (folder / Path(source).expanduser()).absolute()
        return replace(self, function=f"{path}:{name}") if source.endswith(".py") else self
