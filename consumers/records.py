"""Records that are decoded but not yet checked, as columns, with the reason and the fault of each that is rejected."""

import reprlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from consumers import values
from consumers.lists import kinds_of
from core.bins import Ints, Mask

_ARROW_TYPES = {str: pa.string(), bytes: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
_FEW = 0.03
_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlevel = 60, 2


class Reason(IntEnum):
    """Why a record was rejected. The names, in lower case, are the values of the `reason` label."""

    NONE = 0
    EMPTY = 1
    MALFORMED = 2
    WRONG_TYPE = 3
    MISSING_SCORE = 4
    BAD_SCORE = 5
    BAD_TIMESTAMP = 6
    FUTURE_TIMESTAMP = 7
    BAD_WEIGHT = 8
    BAD_PREDICTION = 9
    BAD_LABEL = 10
    MISSING_ID = 11
    UNKNOWN_SCHEMA = 12
    TOO_LARGE = 13


class Fault(NamedTuple):
    """Also stands in a column, for a value that could not be had."""

    reason: Reason
    text: str

    def at(self, path: str) -> "Fault":
        return Fault(self.reason, f"{path}: {self.text}")


NESTED = frozenset([list, dict, Fault])


@dataclass(eq=False)
class Records:
    columns: Mapping[str, pa.Array | list[Any]]  # by path; one that the source lacks is left out
    reasons: Ints  # [record]
    examples: dict[Reason, tuple[int, str]] = field(default_factory=dict)  # of records that came rejected
    places: Ints | None = None  # [message] in the batch, where a filter may have left some out
    owners: Ints | None = None  # [record] its message, where some do not have exactly one
    listed: Collection[str] = ()  # with `owners`, the columns that are by record; the others are by message
    _causes: list[tuple[Ints, Callable[[int], str]]] = field(default_factory=list)
    _flat: dict[str, tuple[list[Any], pa.Array]] = field(default_factory=dict)

    @property
    def messages(self) -> Ints:
        """[record] the place of its message in the batch."""
        if self.places is None:
            return np.arange(len(self.reasons)) if self.owners is None else self.owners
        return self.places if self.owners is None else self.places[self.owners]

    def column(self, path: str | None) -> pa.Array:
        """Single values. A list or an object is null here, and its record is rejected."""
        if path is None or path not in self.columns:
            return pa.nulls(len(self.reasons))
        if (cells := self.nested(path)) is None:
            return self.columns[path]
        if path not in self._flat or self._flat[path][0] is not cells:
            column, odd = flat(cells)
            self._flat[path] = cells, column
            if odd:
                self.refuse_cells(path, odd)
        return self._flat[path][1]

    def nested(self, path: str | None) -> list[Any] | None:
        """The column as Python's values, unless it is Arrow's and has only single ones."""
        column = self.columns.get(path or "")
        if column is None or isinstance(column, list):
            return column
        return column.to_pylist(maps_as_pydicts="lossy") if pa.types.is_nested(column.type) else None

    def has(self, path: str | None) -> bool:
        column = self.columns.get(path or "", [])
        return not is_absent(column) if isinstance(column, list) else column.null_count < len(column)

    def are_null(self, path: str, suspects: Mask) -> Mask:
        if not isinstance(self.columns.get(path), list):
            return self.read(path, lambda column: column.is_null().to_numpy(zero_copy_only=False))
        found = suspects.copy()
        found[suspects] = [self._cell(path, record) is None for record in np.flatnonzero(suspects).tolist()]
        return found

    def is_by_message(self, path: str | None) -> bool:
        return self.owners is not None and path in self.columns and path not in self.listed

    def spread(self, path: str | None, found: Any) -> Any:
        """By record, from what was worked out for each cell of a column."""
        return found[self.owners] if self.is_by_message(path) else found

    def read(self, path: str | None, convert: Callable[[pa.Array], Any]) -> Any:
        return self.spread(path, convert(self.column(path)))

    def reject(self, bad: Mask, reason: Reason, path: str | None, fault: str, if_missing: str = "") -> None:
        """A record keeps the first reason that it is given."""

        def describe(record: int) -> str:
            if (cell := cells._cell(path, record)) in (None, ""):
                return f"{path} is missing" + (if_missing and f"; {if_missing}")
            return f"{path} is {_BRIEF.repr(cell)}, {fault}"

        if bad.any():
            cells = self.trial()  # a cycle through `self` would keep the whole batch until the collector runs
            self._note(np.flatnonzero(bad), reason, describe)

    def refuse(self, faults: Mapping[int, Fault]) -> None:
        """By record."""
        if faults:
            reasons = np.array([fault.reason for fault in faults.values()], np.int8)
            records = np.fromiter(faults, np.int64, len(faults))
            order = np.argsort(records)
            self._note(records[order], reasons[order], lambda record: faults[record].text)

    def refuse_cells(self, path: str, odd: list[int]) -> None:
        """Those at these places of a column, which are faults or not single values."""
        cells, view = self.nested(path) or [], self.trial()
        reasons = np.zeros(len(cells), np.int8)
        reasons[odd] = [cells[n].reason if type(cells[n]) is Fault else Reason.WRONG_TYPE for n in odd]

        def describe(record: int) -> str:
            cell = view._cell(path, record)
            return cell.at(path).text if type(cell) is Fault else f"{path} is a list or an object, not a single value"

        bad = np.flatnonzero(reasons := self.spread(path, reasons))
        self._note(bad, reasons[bad], describe)

    def fault(self, record: int) -> str:
        for records, describe in self._causes:
            if records[min(int(np.searchsorted(records, record)), len(records) - 1)] == record:
                return describe(record)
        return self.examples[Reason(self.reasons[record])][1]

    def faults(self) -> Callable[[int], str]:
        """Where few are rejected their faults are written now, so that the decoded values can be freed at once."""
        bad = np.flatnonzero(self.reasons)
        if self.examples or len(bad) > len(self.reasons) * _FEW:
            return self.fault
        return {record: say(record) for records, say in self._causes for record in records.tolist()}.__getitem__

    def pardon(self, reason: Reason) -> Mask:
        """Take back the first reason that records were given, and say which had it."""
        had: Mask = self.reasons == reason
        self.reasons[had] = Reason.NONE
        self._causes[:] = [(records[~had[records]], say) for records, say in self._causes if not had[records].all()]
        self.examples.pop(reason, None)
        return had

    def trial(self) -> "Records":
        """The same records, to reject without effect on these."""
        return Records(self.columns, self.reasons.copy(), {}, self.places, self.owners, self.listed)

    def among(self, chosen: Mask, read: Callable[["Records"], Any]) -> Any:
        """What `read` gives, with its rejects holding only for the chosen records."""
        found = read(trial := self.trial())
        bad = np.flatnonzero(chosen & (trial.reasons != Reason.NONE))
        self._note(bad, trial.reasons[bad], trial.fault)
        return found

    def unrolled(self, columns: Mapping[str, list[Any]], listed: Collection[str], counts: Ints) -> "Records":
        """From records that are messages, one for each of their rows."""
        owners = np.repeat(np.arange(len(counts)), counts)
        rows = Records(columns, np.zeros(len(owners), np.int8), {}, self.places, owners, listed)
        bad = np.flatnonzero(self.reasons[owners])
        rows._note(bad, self.reasons[owners[bad]], lambda record: self.fault(owners[record]))
        rows.owners = None if (counts == 1).all() else owners
        return rows

    def _note(self, records: Ints, reasons: Any, describe: Callable[[int], str]) -> None:
        if (is_new := self.reasons[records] == Reason.NONE).any():
            self.reasons[records[is_new]] = np.broadcast_to(reasons, len(records))[is_new]
            self._causes.append((records[is_new], describe))

    def _cell(self, path: str | None, record: int) -> Any:
        if path is None or path not in self.columns:
            return None
        cell = self.columns[path][
            self.owners[record] if self.owners is not None and self.is_by_message(path) else record
        ]
        if isinstance(cell, pa.Scalar):
            return cell.value if pa.types.is_temporal(cell.type) else cell.as_py()  # a time may be out of range
        return _decoded(cell)


def is_absent(cells: list[Any]) -> bool:
    return not cells or (cells[0] is None and cells.count(None) == len(cells))


def is_constant(cells: list[Any]) -> bool:
    """For text alone, as 1 equals True."""
    return cells[0] == cells[-1] == cells[len(cells) // 2] and cells.count(cells[0]) == len(cells)


def flat(cells: list[Any]) -> tuple[pa.Array, list[int]]:
    """As a column, and the places of the lists, objects and faults, which are null in it."""
    if is_absent(cells):
        return pa.nulls(len(cells)), []
    if type(next(cell for cell in cells if cell is not None)) in (str, bytes):
        with suppress(pa.ArrowException, UnicodeError):
            if is_constant(cells):
                return pa.repeat(pa.scalar(cells[0], pa.string()), len(cells)), []
            return pa.array(cells, pa.string()), []
    kinds, odd = kinds_of(cells) - {type(None)}, []
    if kinds & NESTED:
        odd = [place for place, cell in enumerate(cells) if type(cell) in NESTED]
        cells, kinds = [None if type(cell) in NESTED else cell for cell in cells], kinds - NESTED
    if len(kinds) == 1:
        with suppress(pa.ArrowException, OverflowError, UnicodeError, KeyError):
            return pa.array(cells, _ARROW_TYPES[next(iter(kinds))]), odd
    return values.column_of(list(map(_decoded, cells)) if bytes in kinds else cells), odd


def _decoded(cell: Any) -> Any:
    return cell.decode(errors="backslashreplace") if type(cell) is bytes else cell
