"""The join, a step at a time: what new predictions and labels change, given those that are held with the same ids."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from core.bins import Ints, Mask
from core.labels.join import Index, Keys, Labels, context, is_in_time, label_context, plain_pairs
from core.placed import RETRACTED, Placed, Relabelled
from core.rows import NO_ID, UNKNOWN, Rows

NEW = -1  # the place of a row that is not stored yet
_MOST_SHARED_AT_ONCE = 400_000  # the long way takes about 200 bytes for each


@dataclass(frozen=True, eq=False)
class Held(Placed):
    ids: Ints
    marks: Ints
    own_labels: Ints  # what the prediction itself carried
    labels: Ints  # as the engine has counted them
    places: Ints  # in the store

    @classmethod
    def of(cls, rows: Rows, placed: Placed) -> "Held":
        """Those that have an id."""
        keys, labels = keys_of(rows), own_labels(rows)
        held = cls(*vars(placed).values(), keys.ids, keys.marks, labels, labels, _all_new(len(rows)))  # type: ignore[call-arg]
        return held if keys.ids.all() else held[keys.ids != NO_ID]

    @property
    def keys(self) -> Keys:
        return Keys(self.ids, self.series[:, 0], self.times_ms, self.marks)


@dataclass(frozen=True, eq=False)
class HeldLabels(Labels):
    has_matched: Mask
    places: Ints

    @classmethod
    def of(cls, labels: Labels) -> "HeldLabels":
        return cls(labels.ids, labels.times_ms, labels.values, np.zeros(len(labels), bool), _all_new(len(labels)))


class News:
    """The ids that new predictions and labels have, and for each the earliest of their times."""

    def __init__(self, predictions: Held, labels: Labels) -> None:
        self._both = predictions, labels

    @property
    def distinct_ids(self) -> Ints:
        (ids := np.concatenate([each.ids for each in self._both])).sort()
        return ids[np.r_[True, ids[1:] != ids[:-1]]]

    @property
    def first_ms(self) -> int:
        return min(int(each.times_ms.min()) for each in self._both if len(each))

    @cached_property
    def _earliest(self) -> tuple[Ints, Ints]:
        ids, times_ms = map(np.concatenate, zip(*((each.ids, each.times_ms) for each in self._both), strict=True))
        order = np.lexsort((times_ms, ids))
        return ids[order], times_ms[order]

    def since_ms(self, ids: Ints) -> Ints:
        known_ids, times_ms = self._earliest
        return times_ms[np.searchsorted(known_ids, ids)]

    def needed(self, held: Held) -> Held:
        return held[context(held.keys, self.since_ms(held.ids))[1]]

    def needed_labels(self, labels: HeldLabels) -> HeldLabels:
        return labels[label_context(labels, self.since_ms(labels.ids))]


@dataclass(frozen=True, eq=False)
class Rejoined:
    predictions: Held  # the new ones, and the stored ones whose label changed
    labels: HeldLabels  # the new ones, and the stored ones that have matched at last
    changes: Relabelled  # for the engine
    counts: Counter[str]

    @classmethod
    def joined(cls, parts: Sequence["Rejoined"]) -> "Rejoined":
        return cls(
            Held.joined([part.predictions for part in parts]),
            HeldLabels.joined([part.labels for part in parts]),
            Relabelled.joined([part.changes for part in parts]),
            sum((part.counts for part in parts), Counter()),
        )


def rejoin(held: Held, labels: HeldLabels, horizon_ms: int) -> Rejoined:
    """Of each kind, the stored ones come first. Most ids have one prediction and one label, and take a short way."""
    rows, of_rows, is_shared, is_label_shared = plain_pairs(held.ids, labels.ids)
    fits = is_in_time(labels.times_ms[of_rows] - held.times_ms[rows], horizon_ms)
    rows, of_rows = rows[fits], of_rows[fits]
    found, has_matched = held.labels.copy(), np.zeros(len(labels), bool)
    found[rows], has_matched[of_rows] = labels.values[of_rows], True
    plain = _outcome(held, found, labels, has_matched, ~is_shared, ~is_label_shared)
    lots = ceil((np.count_nonzero(is_shared) + np.count_nonzero(is_label_shared)) / _MOST_SHARED_AT_ONCE)
    by_lot = zip(_lots(held.ids, is_shared, lots), _lots(labels.ids, is_label_shared, lots), strict=True)
    shared = [_rejoin_shared(held[own], labels[theirs], horizon_ms) for own, theirs in by_lot]
    return Rejoined.joined([plain, *shared]) if shared else plain


def _lots(ids: Ints, is_wanted: Mask, count: int) -> Iterator[Ints]:
    """The wanted rows, parted so that each id stays together."""
    rows = np.flatnonzero(is_wanted)
    lot_of_row = ids[rows] % max(count, 1)
    return (rows[lot_of_row == lot] for lot in range(count))


def _rejoin_shared(held: Held, given: HeldLabels, horizon_ms: int) -> Rejoined:
    index, is_new = Index(held.keys), given.places == NEW
    repeats = held[index.repeats]
    carried = carried_labels(repeats.keys, repeats.own_labels)
    labels = HeldLabels.joined([given[~is_new], HeldLabels.of(carried), given[is_new]])
    matches = index.match(labels, horizon_ms)

    last, found, old = matches[matches.is_last], held.own_labels.copy(), held[held.places != NEW]
    found[last.predictions] = labels.values[last.labels]
    found[index.repeats] = RETRACTED
    if index.has_shared_ids or (found[: len(old)] != old.labels)[old.labels != UNKNOWN].any():
        since_ms = News(held[len(old) :], given[is_new]).since_ms(old.ids)
        # The news cannot change these, and their labels may not have been fetched.
        is_settled = ~context(old.keys, since_ms)[0] | (since_ms - old.times_ms > horizon_ms)
        found[: len(old)][is_settled] = old.labels[is_settled]

    has_matched, is_ambiguous = np.zeros((2, len(labels)), bool)
    has_matched[matches.labels], is_ambiguous[matches.labels[matches.is_ambiguous]] = True, True
    outcome = _outcome(held, found, labels, has_matched, found != RETRACTED, np.ones(len(labels), bool))
    outcome.counts.update(received=len(carried), repeated=len(repeats), ambiguous=_first_matches(labels, is_ambiguous))
    return outcome


def _outcome(
    held: Held, found: Ints, labels: HeldLabels, has_matched: Mask, may_store: Mask, may_store_label: Mask
) -> Rejoined:
    has_changed, is_first_match = found != held.labels, has_matched & ~labels.has_matched
    return Rejoined(
        replace(held, labels=found)[(has_changed | (held.places == NEW)) & may_store],
        replace(labels, has_matched=has_matched)[(is_first_match | (labels.places == NEW)) & may_store_label],
        Relabelled.of(held, held.labels, found)[has_changed],
        Counter(matched=_first_matches(labels, has_matched)),
    )


def _first_matches(labels: HeldLabels, has_matched: Mask) -> int:
    return int(np.count_nonzero(has_matched & ~labels.has_matched & (labels.values != UNKNOWN)))


def keys_of(rows: Rows) -> Keys:
    assert rows.times_ms is not None
    ids, nothing = np.full(len(rows), NO_ID) if rows.ids is None else rows.ids, np.zeros(len(rows), np.int32)
    return Keys(ids, nothing if rows.versions is None else rows.versions.codes, rows.times_ms, _marks(rows))


def own_labels(rows: Rows) -> Ints:
    return np.full(len(rows), UNKNOWN, np.int8) if rows.labels is None else rows.labels


def carried_labels(repeats: Keys, labels: Ints) -> Labels:
    """A prediction may be sent again with its label filled in."""
    return Labels(repeats.ids, repeats.times_ms, labels)[labels != UNKNOWN]


def _all_new(count: int) -> Ints:
    return np.broadcast_to(np.int64(NEW), count)


def _marks(rows: Rows) -> Ints:
    numbers = [*rows.scores.T, *([] if rows.weights is None else [rows.weights])]
    words = [column.astype(np.float64).view(np.uint64) for column in numbers]
    words += [
        np.array([zlib.crc32(name.encode()) for name in each.names], np.uint64)[each.codes] for each in rows.segments
    ]
    mixed = np.zeros(len(rows), np.uint64)
    for word in words:
        mixed = (mixed ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)).astype(np.uint32).view(np.int32)
