"""Which messages each reader of a topic takes. The work for a batch hardly grows with the number of readers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from consumers import values
from consumers.decoding.cells import Cells, has_rows
from consumers.decoding.paths import Choice
from consumers.records import flat, is_constant
from consumers.schema import Source, Wanted
from core.bins import Ints, Mask
from core.errors import InputError
from core.rows import Categories


@dataclass(frozen=True)
class Condition:
    path: str
    choice: Choice
    wanted: frozenset[str]  # "" stands for a missing value

    @classmethod
    def each(cls, table: Mapping[str, Wanted], source: Source) -> list["Condition"]:
        found = [cls(path, source.choice(path), _as_texts(wanted)) for path, wanted in table.items()]
        if listed := [each.path for each in found if has_rows(each.choice)]:
            raise InputError(f"a filter takes or leaves a whole message, so {listed[0]!r} cannot have [*]")
        return found

    def or_missing(self) -> "Condition":
        return replace(self, wanted=self.wanted | {""})

    def holds(self, cells: Cells) -> Mask:
        found = _texts(cells, self.choice)
        return np.array([name in self.wanted for name in found.names], bool)[found.codes]


class Selector:
    """Sorts messages into kinds, by which of the wanted values they have, and then asks each reader about kinds."""

    def __init__(self, filters: Sequence[Sequence[Condition]]) -> None:
        self._filters = filters
        self._codes: dict[Choice, dict[str, int]] = {}  # 0 is any other value
        for condition in (condition for each in filters for condition in each):
            codes = self._codes.setdefault(condition.choice, {"": 1})
            codes |= {name: len(codes) + n for n, name in enumerate(condition.wanted - codes.keys(), 1)}
        self._accepts = {choice: self._table(choice) for choice in self._codes}

    @property
    def choices(self) -> list[Choice]:
        return list(self._codes)

    def select(self, cells: Cells, broken: Collection[int]) -> list[tuple[Ints, Ints]]:
        """For each reader, the messages that it takes, and the broken ones of which it cannot tell."""
        if not self._codes:
            return [(np.arange(cells.count), np.zeros(0, int))] * len(self._filters)
        codes = {choice: self._coded(cells, choice) for choice in self._codes}
        is_broken = np.zeros(cells.count, bool)
        is_broken[list(broken)] = True
        kinds = _kinds([is_broken, *codes.values()])
        samples = [kind[0] for kind in kinds]
        takes, might = np.ones((2, len(self._filters), len(kinds)), bool)
        for choice, found in codes.items():
            accepts = self._accepts[choice][:, found[samples]]
            takes &= accepts
            might &= accepts | (is_broken & (found == 1))[samples]
        return [
            (_merged(kinds, sure), _merged(kinds, unsure)) for sure, unsure in zip(takes, might & ~takes, strict=True)
        ]

    def _table(self, choice: Choice) -> Mask:
        """[reader, code]"""
        table = np.ones((len(self._filters), len(self._codes[choice]) + 1), bool)
        for accepts, conditions in zip(table, self._filters, strict=True):
            for condition in (each for each in conditions if each.choice == choice):
                accepts &= [False, *(name in condition.wanted for name in self._codes[choice])]
        return table

    def _coded(self, cells: Cells, choice: Choice) -> Ints:
        found, codes = _texts(cells, choice), self._codes[choice]
        return np.array([codes.get(name, 0) for name in found.names], np.int32)[found.codes]


def mismatch(conditions: Sequence[Condition], cells: Cells) -> str:
    """What the messages have at the first condition that leaves none of them."""
    left = np.ones(cells.count, bool)
    for condition in conditions:
        if not (left & (holds := condition.holds(cells))).any():
            found = _texts(cells, condition.choice)
            counts = np.bincount(found.codes[left])
            seen = [found.names[code] for code in np.argsort(-counts, kind="stable")[:5] if counts[code]]
            return f"{condition.path} is {_listed(seen)}, and not {_listed(sorted(condition.wanted))}"
        left &= holds
    return ""


def _listed(names: list[str]) -> str:
    return " or ".join(f"{name!r:.80}" if name else "missing" for name in names)


def _as_texts(wanted: Any) -> frozenset[str]:
    listed = wanted if isinstance(wanted, list | tuple) else [wanted]
    return frozenset(values.categories(values.column_of(listed)).names)


def _texts(cells: Cells, choice: Choice) -> Categories:
    found = cells.at(choice[0])
    if found and type(found[0]) in (str, bytes) and is_constant(found):
        return values.categories(flat(found[:1])[0])[np.zeros(len(found), np.int32)]
    return values.categories(flat(cells.first(choice))[0])


def _kinds(columns: list[Any]) -> list[Ints]:
    """The places of the messages that agree in every column, in order."""
    varying = [column for column in columns if (column != column[:1]).any()]
    if not varying:
        return [np.arange(len(columns[0]))] if len(columns[0]) else []
    order = np.lexsort([column.astype(np.min_scalar_type(int(column.max()))) for column in varying])
    changes = np.logical_or.reduce([np.diff(column[order]) != 0 for column in varying])
    return np.split(order, np.flatnonzero(changes) + 1)


def _merged(kinds: list[Ints], is_chosen: Mask) -> Ints:
    chosen = [kinds[number] for number in is_chosen.nonzero()[0]]
    return np.sort(np.concatenate(chosen)) if len(chosen) > 1 else chosen[0] if chosen else np.zeros(0, int)
