"""The changes, one column at a time, that lead from one row's prediction to another's."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from plotly.graph_objects import Figure

from core.bins import Floats, Ints
from monitor.xray.figures import Move, path_figure
from monitor.xray.response import Response
from monitor.xray.tables import NativeColumn, Table, cells_of, table_of
from monitor.xray.text import shown


class Step(NamedTuple):
    column: Hashable
    before: Any
    after: Any
    change: float
    prediction: float


@dataclass(frozen=True, repr=False)
class PredictionPath:
    """`start`, the change of each step and `remainder` add up to `end`."""

    label: str
    rows: tuple[int, int]
    start: float
    end: float
    steps: tuple[Step, ...]
    other_columns: tuple[Hashable, ...]  # they differ too, and have no step

    @property
    def remainder(self) -> float:
        return self.end - (self.steps[-1].prediction if self.steps else self.start)

    def plot(self) -> Figure:
        return path_figure(self._moves(), self.label)

    def __repr__(self) -> str:
        moves = self._moves()
        width = max(len(move.text) for move in moves)
        changes = ["" if move.change is None else f"{move.change:+.4g}" for move in moves]
        lines = [
            f"  {m.text:{width}}{change:>12}{m.prediction:12.4g}" for m, change in zip(moves, changes, strict=True)
        ]
        return "\n".join([self.label, *lines])

    def _moves(self) -> list[Move]:
        moves = [Move(f"{shown(s.column)}: {_alteration(s)}", s.change, s.prediction) for s in self.steps]
        if others := len(self.other_columns):
            moves.append(Move(f"{others} other column{'s' * (others > 1)}", self.remainder, self.end))
        return [Move(f"Row {self.rows[0]}", None, self.start), *moves, Move(f"Row {self.rows[1]}", None, self.end)]


def find_path(table: Table, response: Response, rows: Ints, ends: Floats, tol: float, max_steps: int) -> PredictionPath:
    """Each step makes the change that moves the prediction most, up or down."""
    pairs = {position: table.column(position)[rows] for position in range(len(table.names))}
    cells = {position: cells_of(table, pair) for position, pair in pairs.items()}
    differing = {position: pairs[position] for position in pairs if not np.array_equal(*cells[position])}
    start, end = ends.tolist()
    trials, taken, current, steps = _Trials(table, rows[0], differing), list[int](), start, list[Step]()
    while len(steps) < min(len(differing), max_steps) and (not tol or abs(end - current) > tol * abs(end - start)):
        outcomes = trials.outcomes(response, taken)
        taken.append(position := max(outcomes, key=lambda each: abs(outcomes[each] - current)))
        reached = outcomes[position] if len(outcomes) > 1 else end
        before, after = cells[position]
        steps.append(Step(table.names[position], before, after, reached - current, reached))
        current = reached
    others = tuple(table.names[position] for position in differing if position not in taken)
    return PredictionPath(response.label, (int(rows[0]), int(rows[1])), start, end, tuple(steps), others)


class _Trials:
    """Trial n is the first row, with the last row's value in the nth of these columns and in all that were taken."""

    def __init__(self, table: Table, first_row: int, pairs: dict[int, NativeColumn]) -> None:
        self._table, self._first_row, self._pairs = table, first_row, pairs
        self._single_changes = lru_cache(1)(self._make_single_changes)  # mostly one batch, which serves every step

    def outcomes(self, response: Response, taken: list[int]) -> dict[int, float]:
        """By the position of each column that is left."""

        def trials(numbers: Ints) -> Any:
            columns = {position: self._pairs[position][np.ones_like(numbers)] for position in taken}
            return self._single_changes(numbers[0], numbers[-1] + 1).copy(np.arange(len(numbers)), columns)

        found = zip(self._pairs, response.of(len(self._pairs), trials).tolist(), strict=True)
        return {position: outcome for position, outcome in found if position not in taken}

    def _make_single_changes(self, start: int, stop: int) -> Table:
        pairs, numbers = list(self._pairs.items())[start:stop], np.arange(stop - start)
        columns = {position: pair[(numbers == n).astype(int)] for n, (position, pair) in enumerate(pairs)}
        return table_of(self._table.copy(np.full(len(numbers), self._first_row), columns), ())


def _alteration(step: Step) -> str:
    is_close = shown(step.before) == shown(step.after)
    return " → ".join(repr(value) if is_close else shown(value) for value in (step.before, step.after))
