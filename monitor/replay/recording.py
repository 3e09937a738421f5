"""A replay's predictions and labels, joined and handed out in time order, in memory that no file's size sets."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from core.bins import Ints, Mask
from core.durations import LONG_AGO_MS
from core.errors import InputError
from core.labels.join import Keys, Labels
from core.labels.rejoin import keys_of, own_labels
from core.labels.timeline import timeline
from core.placed import Placed, Relabelled
from core.rows import NO_ID, UNKNOWN, Categories, Rows, Values
from monitor.replay.spill import Cursor, Records, Sorter, Tape, joined, packed, unpacked

MOST_WITH_ONE_ID = 2_000_000
_MOST_TEXTS, _TOO_MANY = 200_000, "(one of too many)"  # of one feature


class Recording:
    """A row's place is its number in time order."""

    def __init__(self, segments: int, features: int) -> None:
        self.first_ms, self.last_ms, self.last_label_ms = -LONG_AGO_MS, LONG_AGO_MS, LONG_AGO_MS
        self.rows, self.changes, self.repeats, self._labels = Sorter(), Sorter(), Sorter(), Sorter()
        self._codes: list[dict[str, int]] = [{} for _ in range(1 + segments)]  # of versions, then of each segment
        self._texts: list[dict[str, int]] = [{"": 0, _TOO_MANY: 1} for _ in range(features)]
        self._names: list[list[str]] = []
        self._absent = {"predicted", "labels"}

    def add_rows(self, rows: Rows) -> None:
        if not len(rows):
            return
        assert rows.times_ms is not None
        self.first_ms = min(self.first_ms, int(rows.times_ms.min()))
        self.last_ms = max(self.last_ms, int(rows.times_ms.max()))
        self._absent -= {name for name in self._absent if getattr(rows, name) is not None}
        texts = [rows.versions_or_blank, *rows.segments]
        codes = np.column_stack([_coded(text, known) for text, known in zip(texts, self._codes, strict=True)])
        predicted = np.full(len(rows), UNKNOWN, np.int8) if rows.predicted is None else rows.predicted
        classes = {"predicted": predicted.astype(np.int8), "labels": own_labels(rows).astype(np.int8)}
        rest = {"weights": rows.weights, "ids": rows.ids, **classes, **self._features(rows)}
        self.rows.add(packed(key=rows.times_ms, scores=rows.scores, codes=codes, **rest))

    def add_labels(self, labels: Labels) -> None:
        self.last_label_ms = int(labels.times_ms.max(initial=self.last_label_ms))
        self._labels.add(packed(key=labels.ids, times_ms=labels.times_ms, values=labels.values.astype(np.int8)))

    def join(self, horizon_ms: int) -> Counter[str]:
        """Fills `changes`, by time, and `repeats`, by place. Gives a count of what happened."""
        counts: Counter[str] = Counter()
        for rows, labels in _with_the_same_ids(self._keys_by_id(), self._labels):
            keys = Keys(*(np.ascontiguousarray(rows[name]) for name in ("key", "versions", "times_ms", "marks")))
            repeats, changes, counted = timeline(keys, rows["labels"], Labels(*unpacked(labels).values()), horizon_ms)
            counts.update(counted)
            self.repeats.add(packed(key=rows["places"][repeats]))
            of_row = {"places": rows["places"][changes.rows], "row_times_ms": keys.times_ms[changes.rows]}
            self.changes.add(packed(key=changes.times_ms, old=changes.old_labels, new=changes.new_labels, **of_row))
        self._labels = Sorter()
        return counts

    def as_rows(self, records: Records) -> Rows:
        self._names = self._names or [list(known) for known in self._codes + self._texts]
        columns: dict[str, Any] = unpacked(records) | dict.fromkeys(self._absent)
        versions, *segments = map(Categories, columns.pop("codes").T, self._names)
        if self._texts:
            numbers, codes = (np.ascontiguousarray(columns.pop(name).T) for name in ("numbers", "texts"))
            pairs = zip(codes, self._names[len(self._codes) :], strict=True)
            columns["features"] = tuple(map(Values, numbers, (Categories(c, n) if c.any() else None for c, n in pairs)))
        return Rows(times_ms=columns.pop("key"), versions=versions, segments=tuple(segments), **columns)

    def _features(self, rows: Rows) -> dict[str, np.ndarray]:
        if not rows.features:
            return {}
        texts = (each.texts or Categories.blank(len(rows)) for each in rows.features)
        codes = [_coded_within_bounds(each, known) for each, known in zip(texts, self._texts, strict=True)]
        return {"numbers": np.column_stack([each.numbers for each in rows.features]), "texts": np.column_stack(codes)}

    def _keys_by_id(self) -> Sorter:
        by_id, first = Sorter(), 0
        for records in self.rows.batches():
            keys, places = keys_of(self.as_rows(records)), first + np.arange(len(records))
            rest = {"versions": keys.versions, "times_ms": keys.times_ms, "marks": keys.marks}
            by_id.add(packed(key=keys.ids, places=places, labels=records["labels"], **rest).compress(keys.ids != NO_ID))
            first += len(records)
        return by_id


class Playback:
    """One pass through a recording. It keeps where each row was counted, for the row's labels to find."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._placed, self._played = recording, Tape(), 0
        self._rows, self._changes, self._repeats = map(Cursor, (recording.rows, recording.changes, recording.repeats))

    def add_rows(self, before_ms: int, add: Callable[[Rows], Placed | None]) -> None:
        for records in self._rows.through(before_ms - 1):
            is_kept = self._not_repeats(len(records))
            placed = add(self._recording.as_rows(records if is_kept.all() else records.compress(is_kept)))
            if self._changes.reach is not None:
                self._keep(placed, is_kept)

    def relabel(self, before_ms: int, relabel: Callable[[Relabelled], None]) -> None:
        for changes in self._changes.through(before_ms - 1):
            placed: dict[str, Any] = {"weights": None} | unpacked(self._placed.take(changes["places"]))
            relabel(Relabelled(**placed, old_labels=changes["old"], new_labels=changes["new"]))

    def _not_repeats(self, rows: int) -> Mask:
        is_kept = np.ones(rows, bool)
        for repeats in self._repeats.through(self._played + rows - 1):
            is_kept[repeats["key"] - self._played] = False
        self._played += rows
        return is_kept

    def _keep(self, placed: Placed | None, is_kept: Mask) -> None:
        """A repeat's place is filled with anything, as no change is to it."""
        records = np.zeros(1, self._placed.kind) if placed is None else packed(**vars(placed))
        self._placed.append(records if is_kept.all() else records.take(is_kept.cumsum() - 1, mode="clip"))


def _coded(text: Categories, known: dict[str, int]) -> Ints:
    return np.array([known.setdefault(name, len(known)) for name in text.names], np.int32)[text.codes]


def _coded_within_bounds(text: Categories, known: dict[str, int]) -> Ints:
    if len(known) < _MOST_TEXTS:
        return _coded(text, known)
    return np.array([known.get(name, known[_TOO_MANY]) for name in text.names], np.int32)[text.codes]


def _with_the_same_ids(rows: Sorter, labels: Sorter) -> Iterator[tuple[Records, Records]]:
    cursors = Cursor(rows), Cursor(labels)
    while reaches := [cursor.reach for cursor in cursors if cursor.reach is not None]:
        yield _gathered(cursors[0], rows, min(reaches)), _gathered(cursors[1], labels, min(reaches))


def _gathered(cursor: Cursor, source: Sorter, last_id: int) -> Records:
    parts, shared = [np.zeros(0, source.kind)], 0
    for part in cursor.through(last_id):
        parts.append(part)
        if (shared := shared + int((part["key"] == last_id).sum())) > MOST_WITH_ONE_ID:
            raise InputError(f"more than {MOST_WITH_ONE_ID:,} rows share one id; is the `id` column something else?")
    return joined(parts)
