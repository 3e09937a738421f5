"""Messages to records. A message has one row, or as many as its lists at `[*]` have items."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from consumers.decoding.cells import Blank, Cells, has_rows
from consumers.decoding.paths import Choice
from consumers.decoding.selection import Condition
from consumers.decoding.tensors import as_rows, tensors_at
from consumers.lists import ints, joined, kinds_of
from consumers.records import Fault, Reason, Records
from consumers.schema import MOST_ROWS, LabelFields, Schema
from consumers.vectors import Classes
from core.bins import Ints


class RowReader:
    def __init__(self, schema: Schema, of_labels: bool) -> None:
        Classes(schema)  # refuses a `score_classes` that does not fit
        self._fields = fields = schema.fields
        self._choices = {path: fields.choice(path) for path in (schema.label_paths if of_labels else schema.paths)}
        self._deleted = Condition.each(fields.deletion, fields) if isinstance(fields, LabelFields) else []
        listed = [path for path, choice in self._choices.items() if has_rows(choice)]
        self._listed = [path for path in listed if of_labels or path in schema.checked_paths]
        self._listed_features = [path for path in listed if path not in self._listed]
        self._features = set() if of_labels else self._choices.keys() - schema.checked_paths
        self._numeric = self._features - set(schema.categorical)
        self._named = {fields.label} if of_labels else {fields.version, *schema.segments, *schema.categorical}
        self._needed = {fields.label} if of_labels else {*schema.score_paths}
        is_one_score = not of_labels and self._listed[:1] == schema.score_paths
        self._score = self._listed[0] if is_one_score else None

    @property
    def choices(self) -> list[Choice]:
        return [*self._choices.values(), *(condition.choice for condition in self._deleted)]

    @property
    def checked_choices(self) -> list[Choice]:
        """Less those of features, for which no message is rejected."""
        features = [self._choices[path] for path in self._features]
        return [choice for choice in self.choices if choice not in features]

    @property
    def exact_choices(self) -> list[Choice]:
        """Less those of numeric features, for which 3 and 3.0 are the same."""
        exact = (choice for path, choice in self._choices.items() if path not in self._numeric)
        return [*exact, *(condition.choice for condition in self._deleted)]

    @property
    def named_choices(self) -> list[Choice]:
        return [choice for path, choice in self._choices.items() if path in self._named]

    def read(self, cells: Cells, faults: Mapping[int, Fault], taken: Ints) -> Records:
        """Of the messages at the places `taken`, which are in order."""
        if len(taken) < cells.count:
            cells, broken = cells.only(taken.tolist()), np.flatnonzero(np.isin(taken, list(faults)))
            faults = {place: faults[taken[place]] for place in broken.tolist()}
        columns: dict[str, Any] = {}
        widths = {}  # of the fields whose lists hold their rows end to end
        for path, choice in self._choices.items():
            if path == self._score and (tensors := tensors_at(cells, choice)):
                columns[path], widths[path] = tensors
            else:
                found: Any = cells.first(choice)
                columns[path] = pa.array(np.frombuffer(found)) if type(found) is array else found
        records = Records(columns, np.zeros(cells.count, np.int8), places=taken)
        records.refuse(faults)
        for condition in self._deleted:  # a deleted label is as a tombstone
            records.reject(condition.holds(cells), Reason.EMPTY, condition.path, "")
        return self._unrolled(records, columns, widths) if self._listed else records

    def _unrolled(self, messages: Records, columns: dict[str, Any], widths: dict[str, int]) -> Records:
        sizes = {path: self._sizes(messages, path, columns[path]) // widths.get(path, 1) for path in self._listed}
        counts = np.maximum.reduce(list(sizes.values()))
        for path, size in sizes.items():
            messages.reject(
                (size >= 0) & (size != counts), Reason.WRONG_TYPE, path, "with fewer rows than another field"
            )
            messages.reject(size > MOST_ROWS, Reason.TOO_LARGE, path, f"more than {MOST_ROWS:,} rows")
        is_unlisted = (counts < 0) | (messages.reasons != Reason.NONE)
        counts[is_unlisted] = 1
        for path, size in sizes.items():
            lists, width = columns[path], widths.get(path)
            filler = [1 / width] * width if width else [None]  # a rejected message's, which must not slow the rest
            if len(lacking := np.flatnonzero(is_unlisted | (size < 0))):
                lists = lists.copy()
                for place, count in zip(lacking.tolist(), counts[lacking].tolist(), strict=True):
                    lists[place] = filler * count
            columns = columns | {path: as_rows(lists, width) if width else joined(lists)}
        columns = columns | {path: _fitted(columns[path], counts) for path in self._listed_features}
        return messages.unrolled(columns, self._listed + self._listed_features, counts)

    def _sizes(self, messages: Records, path: str, lists: list[Any]) -> Ints:
        """-1 where a message has no list."""
        if kinds_of(lists) <= {list, Blank}:
            return ints(map(len, lists))
        messages.refuse({place: cell.at(path) for place, cell in enumerate(lists) if type(cell) is Fault})
        sizes = np.array([len(cell) if isinstance(cell, list) else -1 for cell in lists])
        if path in self._needed:
            reason = Reason.BAD_LABEL if path == self._fields.label else Reason.MISSING_SCORE
            messages.reject(sizes < 0, reason, path, "", self._fields.hint)
        return sizes


def _fitted(lists: list[Any], counts: Ints) -> list[Any]:
    """A feature that does not have a value for each of a message's rows is missing from them all."""
    pairs = zip(lists, counts.tolist(), strict=True)
    return joined(c if isinstance(c, list) and len(c) == count else [None] * count for c, count in pairs)
