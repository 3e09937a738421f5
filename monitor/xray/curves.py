"""Individual conditional expectation curves (Goldstein et al., arXiv:1309.6392), and the scales they are read on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.bins import Floats, Ints, logit
from core.errors import InputError
from monitor.xray.grids import Grid
from monitor.xray.response import Response
from monitor.xray.tables import Table

_LOG_BASES = {"logit": math.e, "logit2": 2, "logit10": 10}


class Dependence(NamedTuple):
    """`individual[i, j]` is the prediction for row i with the column set to `grid[j]`."""

    grid: NDArray[Any]
    individual: Floats

    @property
    def mean(self) -> Floats:
        """The partial dependence."""
        return self.individual.mean(axis=0)


def trace_curves(table: Table, response: Response, grid: Grid) -> Floats:
    def altered(numbers: Ints) -> Any:
        rows, points = np.divmod(numbers, len(grid))
        return table.copy(rows, {grid.position: grid.column[points]})

    return response.of(table.rows * len(grid), altered).reshape(table.rows, len(grid))


@dataclass(frozen=True)
class Scale:
    label: str
    log_base: float | None = None
    most_log_odds: float = 0  # where a probability of 1 goes, and 0 to its opposite

    @classmethod
    def named(cls, name: str, response: Response, shown: Iterable[Floats]) -> "Scale":
        if name not in ("none", *_LOG_BASES):
            raise InputError(f"y_scaling must be one of {['none', *_LOG_BASES]}, not {name!r}")
        if name == "none":
            return cls(response.label)
        if not response.is_probability:
            raise InputError(f"y_scaling={name!r} is for probabilities, and this model gives none")
        furthest = max(abs(logit(each[(each > 0) & (each < 1)])).max(initial=0) for each in shown)
        base = "" if name == "logit" else f", base {_LOG_BASES[name]}"
        return cls(f"{response.label} (log-odds{base})", _LOG_BASES[name], furthest + 1)

    def __call__(self, responses: Floats) -> Floats:
        if self.log_base is None:
            return responses
        return logit(responses).clip(-self.most_log_odds, self.most_log_odds) / math.log(self.log_base)
