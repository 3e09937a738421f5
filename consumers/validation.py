"""The one place where records, as columns, are checked and become rows. A bad record costs no other."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from consumers import values
from consumers.checked import Checked
from consumers.classes import read_classes
from consumers.features import read_feature
from consumers.ids import hashed_ids
from consumers.records import Reason, Records, flat
from consumers.schema import Fields, Schema
from consumers.scores import read_scores
from core.bins import Floats, Ints, Mask
from core.labels.join import Labels
from core.rows import NO_ID, UNKNOWN, Rows

_MOST_WEIGHT = 1e15
_AHEAD = "well ahead of this machine's clock"
_INDEX_STEP = np.int64(0x1E3779B97F4A7C15)  # odd, so that no two rows of a message get one id


@dataclass(frozen=True)
class Envelope:
    """What Kafka knows of each message, for those that lack their own time or id. Each is fetched only if needed."""

    times_ms: Callable[[Ints], Ints]  # of the messages at these places
    keys: Callable[[], list[bytes | None]]
    latest_ms: float


def check(
    records: Records, schema: Schema, envelope: Envelope | None = None, is_reference: bool = False
) -> Checked[Rows]:
    """A reference needs no times, but its labels must be readable. For a prediction it is the other way round."""
    fields, scores = schema.fields, read_scores(records, schema)
    times = _times(records, fields, envelope, needed=not is_reference)
    weights = _weights(records, fields.weight) if fields.weight else None
    versions = records.read(fields.version, values.categories) if records.has(fields.version) else None
    segments = tuple(records.read(path, values.segment_names) for path in schema.segments)
    ids = _ids(records, fields, envelope) if fields.id else None
    predicted = _classes_if_any(records, schema, fields.prediction, Reason.BAD_PREDICTION)
    of_labels = records if is_reference else records.trial()
    labels = _classes_if_any(of_labels, schema, fields.label, Reason.BAD_LABEL)
    good = records.reasons == Reason.NONE
    rows = Rows(
        scores,
        _reference_times(times) if is_reference else _whole(times),
        versions,
        segments,
        weights,
        predicted,
        labels,
        ids,
        tuple(read_feature(records, path, path in schema.categorical) for path in schema.features),
    )
    fault = records.faults()
    has_bad_label = None if labels is None else of_labels.reasons != records.reasons
    label_fault = of_labels.fault if has_bad_label is not None and has_bad_label.any() else str
    return Checked(
        rows if good.all() else rows[np.flatnonzero(good)],
        records.reasons,
        times,
        records.messages,
        lambda record: label_fault(record) if good[record] else fault(record),
        has_bad_label,
        records.examples,
    )


def check_labels(records: Records, schema: Schema, envelope: Envelope | None = None) -> Checked[Labels]:
    """A null label, or a tombstone, withdraws an earlier one. With no label field, every record is a positive."""
    fields, is_tombstone = schema.fields, records.pardon(Reason.EMPTY)
    ids = _ids(records, fields, envelope)
    records.reject(ids == NO_ID, Reason.MISSING_ID, fields.id, "which is no id")
    times = _times(records, fields, envelope, needed=True)
    found = read_classes(records, schema, fields.label, Reason.BAD_LABEL) if fields.label else 1
    labels = Labels(ids, _whole(times), np.where(is_tombstone, UNKNOWN, found).astype(np.int8))
    good = labels[records.reasons == Reason.NONE]
    return Checked(good, records.reasons, times, records.messages, records.faults(), None, records.examples)


def _classes_if_any(records: Records, schema: Schema, path: str | None, reason: Reason) -> Ints | None:
    return read_classes(records, schema, path, reason) if path and records.has(path) else None


def _reference_times(times_ms: Floats) -> Ints | None:
    return filled_times(times_ms, 0) if np.isnan(times_ms).sum() < len(times_ms) / 2 else None


def _whole(times_ms: Floats) -> Ints:
    with np.errstate(invalid="ignore"):  # a record with no time has been rejected
        return times_ms.astype(np.int64)


def _ids(records: Records, fields: Fields, envelope: Envelope | None) -> Ints:
    """Rows that share their message's id are told apart by their index, which is part of the id from here on."""
    ids = records.read(fields.id, hashed_ids)
    is_shared = np.full(len(ids), records.is_by_message(fields.id))
    if envelope is not None and fields.key_is_id and (lacking := ids == NO_ID).any():
        ids[lacking] = _hashed_keys(envelope.keys(), records.messages[lacking])
        is_shared |= lacking
    if records.owners is None and not fields.index:
        return ids
    return np.where(ids == NO_ID, NO_ID, ids + _indexes(records, fields.index, is_shared) * _INDEX_STEP)


def _hashed_keys(keys: list[bytes | None], messages: Ints) -> Ints:
    is_first = np.diff(messages, prepend=-1) != 0
    return hashed_ids(flat([keys[place] for place in messages[is_first].tolist()])[0])[is_first.cumsum() - 1]


def _indexes(records: Records, path: str | None, is_shared: Mask) -> Ints:
    messages = records.messages
    found = np.where(is_shared, np.arange(len(messages)) - np.searchsorted(messages, messages), 0)
    if not path:
        return found
    given, is_blank = records.read(path, values.numbers), records.read(path, values.blanks)
    is_fit = (given >= 0) & (given < 2**31) & (given == np.floor(given))
    records.reject(~(is_fit | is_blank), Reason.WRONG_TYPE, path, "not an index from 0")
    return np.where(is_fit, given, found).astype(np.int64)


def _times(records: Records, fields: Fields, envelope: Envelope | None, needed: bool) -> Floats:
    path, latest_ms = fields.timestamp, envelope.latest_ms if envelope else np.inf

    def of_cells_ms() -> Ints:
        assert envelope is not None
        return envelope.times_ms(
            records.messages if records.places is None or not records.is_by_message(path) else records.places
        )

    times = records.read(
        path, lambda column: values.times_ms(column, fields.timezone, of_cells_ms if envelope else None)
    )
    if envelope is not None and len(lacking := np.flatnonzero(np.isnan(times))):
        cells = records.spread(path, np.arange(len(column := records.column(path))))[lacking]
        lacking = lacking[values.blanks(column.take(cells))]
        defaults_ms = envelope.times_ms(records.messages[lacking])
        times[lacking] = np.where(defaults_ms >= 0, defaults_ms, np.nan)
    if needed:
        records.reject(
            np.isnan(times), Reason.BAD_TIMESTAMP, path or "the record's time", "not an ISO 8601 or epoch time"
        )
        records.reject(
            times > latest_ms, Reason.FUTURE_TIMESTAMP, path or "timestamp", _AHEAD, f"the record's time is {_AHEAD}"
        )
    return np.where(times > latest_ms, np.nan, times)


def _weights(records: Records, path: str) -> Floats:
    weights = records.read(path, values.numbers)
    usable = (weights >= 0) & (weights <= _MOST_WEIGHT)
    records.reject(~usable, Reason.BAD_WEIGHT, path, f"not a number from 0 to {_MOST_WEIGHT:.0e}")
    return weights


def filled_times(times_ms: Floats, otherwise_ms: int) -> Ints:
    """Each missing time becomes that of the record before, or at the start, of the first that has one."""
    is_known = ~np.isnan(times_ms)
    if not is_known.any():
        return np.full(len(times_ms), otherwise_ms)
    return times_ms[np.maximum.accumulate(np.where(is_known, np.arange(len(times_ms)), is_known.argmax()))].astype(
        np.int64
    )
