"""Vectors, class maps and lists of labels with scores, as a score for each class. Classes match by name alone."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from consumers import values
from consumers.lists import floats, ints, joined
from consumers.records import NESTED, Reason, flat
from consumers.schema import BINARY, MOST_CLASSES, POSITION, Schema
from core.bins import Floats, Ints, Mask, sigmoid
from core.errors import InputError
from core.rows import SUM_TOLERANCE

NAMELESS, _STRANGER = -1, -2
ASK_ORDER = "whose classes have no names; list them in their order with `score_classes`"
_RESERVED = frozenset(["score", "values"])  # an object with one of these may be no class map
_TOO_MANY: tuple[None, list[Any]] = None, [None] * (MOST_CLASSES + 1)


@dataclass(frozen=True, eq=False)
class Entries:
    """The entries of many cells, end to end."""

    counts: Ints  # [cell]
    is_named: Mask  # [cell]
    names: list[Any]  # of the entries of the cells that have names
    values: list[Any]
    numbers: Floats | None = None  # stands for the values, where all are floats

    @classmethod
    def of(cls, cells: list[Any], kinds: set[type]) -> "Entries":
        with suppress(LookupError, TypeError):
            if alike := cls._of_alike(cells, kinds):
                return alike
        pairs = list(map(entries_of, cells))
        names, lists = [names for names, _ in pairs], [numbers for _, numbers in pairs]
        is_named = np.fromiter(map(bool, names), bool, len(cells))
        return cls(ints(map(len, lists)), is_named, joined(filter(None, names)), joined(lists))

    @classmethod
    def of_matrix(cls, column: Any) -> "Entries | None":
        """Where the column is Arrow's, and has as many floats in every cell."""
        if not isinstance(column, pa.FixedSizeListArray) or column.null_count or column.type.list_size > MOST_CLASSES:
            return None
        if (numbers := column.flatten()).type != pa.float64() or numbers.null_count:
            return None
        return cls(np.full(len(column), column.type.list_size), np.zeros(len(column), bool), [], [], numbers.to_numpy())

    @classmethod
    def _of_alike(cls, cells: list[Any], kinds: set[type]) -> "Entries | None":
        """With no call for each cell, where all are vectors, all class maps, or all lists of label and score."""
        if kinds not in ({list}, {dict}):
            return None
        counts = ints(map(len, cells))
        if not 0 < counts.min() <= counts.max() <= MOST_CLASSES:
            return None
        names: list[Any] = []
        if kinds == {dict}:
            if not _RESERVED.isdisjoint(names := list(chain.from_iterable(cells))):
                return None
            numbers = list(chain.from_iterable(map(dict.values, cells)))
        elif type((numbers := joined(cells))[0]) is dict:
            names, numbers = [item["label"] for item in numbers], [item["score"] for item in numbers]
        found, odd = floats(numbers)
        if any(type(numbers[place]) in NESTED for place in odd):
            return None
        return cls(counts, np.full(len(cells), bool(names)), names, numbers, None if odd else found)


def entries_of(cell: Any) -> tuple[Any, Any]:
    """The names, if it has any, and the values. A cell of no known form has one value, which is not a number."""
    try:
        if type(cell) is dict:
            return _of_object(cell)
        if type(cell) is not list:
            return None, () if cell is None else (cell,)
        if len(cell) > MOST_CLASSES:
            return _TOO_MANY
        if cell and type(cell[0]) is dict:
            return [item["label"] for item in cell], [item["score"] for item in cell]
        if cell and type(cell[0]) is list and type(cell[0][0]) is str:
            return [name for name, _ in cell], [score for _, score in cell]
        return None, cell
    except (LookupError, TypeError, ValueError):
        return None, (cell,)


def _of_object(cell: dict[str, Any]) -> tuple[Any, Any]:
    if "score" in cell and type(cell["score"]) is not dict:
        return ((cell["label"],), (cell["score"],)) if "label" in cell else entries_of(cell["score"])
    if type(numbers := cell.get("values")) is not list:
        return _TOO_MANY if len(cell) > MOST_CLASSES else (cell.keys(), cell.values())
    size = len(numbers) if cell.get("indices") is None else cell["size"]  # Spark's vector, dense or sparse
    if size > MOST_CLASSES:
        return _TOO_MANY
    if cell.get("indices") is None:
        return None, numbers
    given = dict(zip(cell["indices"], numbers, strict=True))
    return None, [given.get(place, 0.0) for place in range(size)]


class Classes:
    """The classes that scores are for. With `positive` alone, they are that class and all the others."""

    def __init__(self, schema: Schema) -> None:
        self._order = [values.canonical_label(str(name)) for name in schema.fields.score_classes]
        positive = None if schema.positive is None else values.canonical_label(schema.positive)
        self.is_open = positive is not None and not self._order
        self.names = [values.canonical_label(name) for name in schema.classes]
        if positive is not None:
            self.names = self._order or ["", positive]
        if self._order and (sorted(self._order) != sorted(set(self.names)) or positive not in (None, *self._order)):
            wanted = (
                "each class once" if schema.positive or len(self.names) > 2 else "0 and 1, unless `positive` is set"
            )
            raise InputError(
                f"`score_classes` must name {wanted}" + (f", with {schema.positive!r}" if positive else "")
            )
        self.positive = self.names.index(positive or "1") if schema.classes == BINARY else None
        if positive is None and not self._order and set(self.names) == set(map(str, range(len(self.names)))):
            self._order = [str(place) for place in range(len(self.names))]

    def at(self, place: int) -> int:
        if not self._order:
            return NAMELESS
        return self.names.index(self._order[place]) if place < len(self._order) else _STRANGER

    def named(self, name: str) -> int:
        if name and (label := values.canonical_label(name)) in self.names:
            return self.names.index(label)
        if (position := POSITION.fullmatch(name)) and not (self.is_open and name.isdigit()):
            return self.at(int(position[1]))
        return 0 if self.is_open else _STRANGER


def class_scores(entries: Entries, numbers: Floats, schema: Schema) -> tuple[Floats, list[tuple[Mask, Reason, str]]]:
    """[cell, scored class], and the faults in the order in which they count."""
    classes, counts, is_logit = Classes(schema), entries.counts, schema.fields.scale == "logit"
    if not is_logit and (whole := _of_whole_vectors(entries, numbers, classes)) is not None:
        return whole, []
    cells, width = np.repeat(np.arange(len(counts)), counts), len(classes.names)

    def any_entry(is_so: Mask) -> Mask:
        return np.bincount(cells[is_so], minlength=len(counts)) > 0

    is_lone = (counts == 1) & ~entries.is_named & (classes.positive is not None)  # the positive class's score
    slots = _slots(entries, cells, classes)
    slots[is_lone[cells]] = classes.positive or 0
    numbers = _of_logits(numbers, cells, is_lone) if is_logit else numbers
    is_unfit = ~((numbers >= 0) & (numbers <= 1))
    places, size = cells * width + np.maximum(slots, 0), len(counts) * width
    scores: Any = np.bincount(places, np.where(is_unfit, 0, numbers), size).reshape(-1, width)
    given = np.bincount(places, minlength=size).reshape(-1, width)
    is_repeated = any_entry((given.ravel()[places] > 1) & ((slots > 0) | (not classes.is_open)))
    rest, unscored = 1 - np.bincount(cells, np.where(is_unfit, 0, numbers), len(counts)), width - counts
    is_partial = ~is_lone & ((given[:, 1] == 0) | (counts == 1) if classes.is_open else unscored > 0)
    is_not_top = np.zeros(len(counts), bool)
    if is_partial.any():  # only the likeliest classes were sent, so the others share what is left
        share = np.where(is_partial, np.maximum(rest, 0) / np.maximum(unscored, 1), 0)
        scores, is_not_top = np.where(given, scores, share[:, None]), any_entry(numbers + SUM_TOLERANCE < share[cells])
    stranger = "not one of the classes" if schema.positive or classes.positive is None else "not 0 or 1; set `positive`"
    faults: list[tuple[Any, Reason, str]] = [
        (counts == 0, Reason.MISSING_SCORE, "which is empty"),
        (counts > MOST_CLASSES, Reason.TOO_LARGE, f"with more than {MOST_CLASSES} classes"),
        (any_entry(np.isnan(numbers)) & (entries.is_named | (counts > 1)), Reason.BAD_SCORE, _NOT_NUMBERS),
        (any_entry(is_unfit), Reason.BAD_SCORE, ""),
        (any_entry(slots == NAMELESS), Reason.BAD_SCORE, ASK_ORDER),
        (any_entry(slots == _STRANGER), Reason.BAD_SCORE, f"with a class that is {stranger}"),
        (is_repeated, Reason.BAD_SCORE, "with a class twice; if each item is a row, end the path with [*]"),
        (is_partial & (~entries.is_named | is_logit), Reason.BAD_SCORE, f"not a score for each of {width} classes"),
        (is_partial & classes.is_open, Reason.BAD_SCORE, _ASK_NAMES),
        (is_not_top, Reason.BAD_SCORE, "not the likeliest class; if the list is one row's classes, leave out [*]"),
        (~is_lone & (np.where(is_partial, -rest, abs(rest)) > SUM_TOLERANCE), Reason.BAD_SCORE, _ASK_SUM),
    ]
    return scores if classes.positive is None else scores[:, [classes.positive]], faults


_NOT_NUMBERS = "not all numbers; if it has several outputs, add the name of one to the path"
_ASK_NAMES = "which lacks the positive class or the others; check `positive`, and list all with `score_classes`"
_ASK_SUM = "which does not sum to 1; if each item is a row, end the path with [*], or else choose one item"


def _of_whole_vectors(entries: Entries, numbers: Floats, classes: Classes) -> Floats | None:
    """The common case, where every cell has a sound score for each class, and all have them in one order."""
    width, names = len(classes.names), entries.names
    if not len(numbers) or (entries.counts != width).any() or not (numbers.min() >= 0 and numbers.max() <= 1):
        return None
    if names and not (set(map(type, names[:width])) == {str} and names == names[:width] * len(entries.counts)):
        return None
    slots = _named_slots(names[:width], classes) if names else [classes.at(place) for place in range(width)]
    if sorted(slots) != list(range(width)):
        return None
    vectors, places = numbers.reshape(-1, width), np.argsort(slots)
    is_sound = (abs(vectors @ np.ones(width) - 1) <= SUM_TOLERANCE).all()
    return vectors[:, places if classes.positive is None else places[[classes.positive]]] if is_sound else None


def _slots(entries: Entries, cells: Ints, classes: Classes) -> Ints:
    positions = np.arange(len(cells)) - (entries.counts.cumsum() - entries.counts)[cells]
    slots = np.array([classes.at(place) for place in range(MOST_CLASSES + 1)])[positions]
    if entries.names:
        slots[entries.is_named[cells]] = _named_slots(entries.names, classes)
    return slots


def _named_slots(names: list[Any], classes: Classes) -> Any:
    found = values.categories(flat(names)[0])
    return np.array([classes.named(name) for name in found.names])[found.codes]


def _of_logits(logits: Floats, cells: Ints, is_lone: Mask) -> Floats:
    highest = np.full(len(is_lone), -np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        np.maximum.at(highest, cells, logits)
        odds = np.exp(logits - highest[cells])
        return np.where(is_lone[cells], sigmoid(logits), odds / np.bincount(cells, odds)[cells])
