"""The one place where records, as columns, are checked and become rows. A bad record costs no other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from consumers import values
from consumers.ids import hashed_ids
from consumers.schema import BINARY, Schema
from core.bins import Floats, Ints, Mask
from core.labels.join import Labels
from core.rows import NO_ID, SUM_TOLERANCE, UNKNOWN, Rows

_MOST_WEIGHT = 1e15
_UNREADABLE = -2

Good = TypeVar("Good", Rows, Labels)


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


@dataclass(eq=False)
class Records:
    """Decoded but unchecked. Every column has a value, or a null, for every record."""

    columns: Mapping[str, pa.Array]  # by path; one that the source lacks is left out
    reasons: Ints  # [record]
    examples: dict[Reason, tuple[int, str]] = field(default_factory=dict)  # the first such record, and its fault

    def column(self, path: str | None) -> pa.Array:
        return self.columns[path] if path is not None and path in self.columns else pa.nulls(len(self.reasons))

    def reject(self, bad: Mask, reason: Reason, path: str | None, fault: str) -> None:
        """A record keeps the first reason that it is given."""
        if bad.any() and len(newly := np.flatnonzero(bad & (self.reasons == Reason.NONE))):
            self.reasons[newly] = reason
            cell = self.column(path)[newly[0]]
            value = cell.value if pa.types.is_temporal(cell.type) else cell.as_py()  # a time may be out of range
            shown = "missing" if value in (None, "") else f"{value!r:.60}, {fault}"
            self.examples.setdefault(reason, (int(newly[0]), f"{path} is {shown}"))


@dataclass(frozen=True, eq=False)
class Checked(Generic[Good]):
    rows: Good  # the good records, in order
    reasons: Ints  # [record]
    examples: dict[Reason, tuple[int, str]]
    times_ms: Floats  # [record], NaN where there is none
    bad_labels: tuple[int, str] = 0, ""  # how many good predictions had a label that cannot be read, and one's fault


@dataclass(frozen=True)
class Envelope:
    """What Kafka knows of each record, for those that lack their own time or id. Each is fetched only if needed."""

    times_ms: Callable[[], Ints]
    keys: Callable[[], list[bytes | None]]
    latest_ms: float


def check(
    records: Records, schema: Schema, envelope: Envelope | None = None, is_reference: bool = False
) -> Checked[Rows]:
    """A reference needs no times, but its labels must be readable. For a prediction it is the other way round."""
    fields, scores = schema.fields, _scores(records, schema)
    times = _times(records, fields.timestamp, envelope, needed=not is_reference)
    present = {path for path, column in records.columns.items() if column.null_count < len(column)}
    weights = _weights(records, fields.weight) if fields.weight else None
    predicted = (
        _classes(records, schema, fields.prediction, Reason.BAD_PREDICTION) if fields.prediction in present else None
    )
    of_labels = records if is_reference else Records(records.columns, records.reasons.copy())
    labels = _classes(of_labels, schema, fields.label, Reason.BAD_LABEL) if fields.label in present else None
    good = records.reasons == Reason.NONE
    rows = Rows(
        scores,
        _reference_times(times) if is_reference else _whole(times),
        values.categories(records.column(fields.version)) if fields.version in present else None,
        tuple(values.categories(records.column(path)) for path in schema.segments),
        weights,
        predicted,
        labels,
        _ids(records, fields.id, envelope) if fields.id else None,
    )
    bad_labels = int((of_labels.reasons != records.reasons).sum()), of_labels.examples.get(Reason.BAD_LABEL, (0, ""))[1]
    return Checked(
        rows if good.all() else rows[np.flatnonzero(good)], records.reasons, records.examples, times, bad_labels
    )


def check_labels(records: Records, schema: Schema, envelope: Envelope | None = None) -> Checked[Labels]:
    """A null label, or a tombstone, withdraws an earlier one. With no label field, every record is a positive."""
    fields, is_tombstone = schema.fields, records.reasons == Reason.EMPTY
    records.reasons[is_tombstone] = Reason.NONE
    records.examples.pop(Reason.EMPTY, None)
    ids = _ids(records, fields.id, envelope)
    records.reject(ids == NO_ID, Reason.MISSING_ID, fields.id, "which is no id")
    times = _times(records, fields.timestamp, envelope, needed=True)
    if fields.label:
        found = _classes(records, schema, fields.label, Reason.BAD_LABEL)
    else:
        found = np.where(is_tombstone, UNKNOWN, 1).astype(np.int8)
    labels = Labels(ids, _whole(times), found)
    return Checked(labels[records.reasons == Reason.NONE], records.reasons, records.examples, times)


def _reference_times(times_ms: Floats) -> Ints | None:
    return filled_times(times_ms, 0) if np.isnan(times_ms).sum() < len(times_ms) / 2 else None


def _whole(times_ms: Floats) -> Ints:
    with np.errstate(invalid="ignore"):  # a record with no time has been rejected
        return times_ms.astype(np.int64)


def _ids(records: Records, path: str | None, envelope: Envelope | None) -> Ints:
    ids = hashed_ids(records.column(path))
    if envelope is not None and len(lacking := np.flatnonzero(ids == NO_ID)):
        keys = envelope.keys()
        ids[lacking] = hashed_ids(
            pa.array([(keys[n] or b"").decode(errors="backslashreplace") for n in lacking.tolist()])
        )
    return ids


def _scores(records: Records, schema: Schema) -> Floats:
    columns = [values.numbers(records.column(path), decimal_comma=True) for path in schema.score_paths]
    for path, column in zip(schema.score_paths, columns, strict=True):
        if (bad := ~((column >= 0) & (column <= 1))).any():
            missing = records.column(path).is_null().to_numpy(zero_copy_only=False)
            records.reject(missing, Reason.MISSING_SCORE, path, "")
            records.reject(bad, Reason.BAD_SCORE, path, "not a probability from 0 to 1")
    scores = np.column_stack(columns)
    if len(columns) > 1:
        off = abs(scores.sum(axis=1) - 1) > SUM_TOLERANCE
        records.reject(off, Reason.BAD_SCORE, schema.score_paths[0], "and the classes' scores do not sum to 1")
    return scores


def _times(records: Records, path: str | None, envelope: Envelope | None, needed: bool) -> Floats:
    times, latest_ms = values.times_ms(records.column(path)), envelope.latest_ms if envelope else np.inf
    if envelope is not None and np.isnan(times).any():
        defaults_ms = envelope.times_ms()
        times = np.where(values.blanks(records.column(path)) & (defaults_ms >= 0), defaults_ms, times)
    if needed:
        records.reject(np.isnan(times), Reason.BAD_TIMESTAMP, path, "not an ISO 8601 or epoch time")
        records.reject(times > latest_ms, Reason.FUTURE_TIMESTAMP, path, "well ahead of this machine's clock")
    return np.where(times > latest_ms, np.nan, times)


def _weights(records: Records, path: str) -> Floats:
    weights = values.numbers(records.column(path))
    usable = (weights >= 0) & (weights <= _MOST_WEIGHT)
    records.reject(~usable, Reason.BAD_WEIGHT, path, f"not a number from 0 to {_MOST_WEIGHT:.0e}")
    return weights


def _classes(records: Records, schema: Schema, path: str | None, reason: Reason) -> Ints:
    names = values.categories(records.column(path))
    indexes = np.array([_class_index(name, schema) for name in names.names], np.int8)[names.codes]
    fault = "not 0, 1, true or false (name the positive label with `positive`)"
    records.reject(
        indexes == _UNREADABLE, reason, path, fault if schema.classes == BINARY else "not one of the classes"
    )
    return np.maximum(indexes, UNKNOWN)


def _class_index(name: str, schema: Schema) -> int:
    if schema.positive is None and name in schema.classes:
        return schema.classes.index(name)
    label, known = values.canonical_label(name), [values.canonical_label(known) for known in schema.classes]
    if not label or (label in ("nan", "null", "na", "none") and label not in (*known, schema.positive)):
        return UNKNOWN
    if schema.positive is not None:
        return int(label == values.canonical_label(schema.positive))
    return known.index(label) if label in known else _UNREADABLE


def filled_times(times_ms: Floats, otherwise_ms: int) -> Ints:
    """Each missing time becomes that of the record before, or at the start, of the first that has one."""
    known = np.flatnonzero(~np.isnan(times_ms))
    if not len(known):
        return np.full(len(times_ms), otherwise_ms)
    before = np.searchsorted(known, np.arange(len(times_ms)), side="right") - 1
    return times_ms[known[np.maximum(before, 0)]].astype(np.int64)
