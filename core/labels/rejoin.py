"""The join, a step at a time: what new predictions and labels change, given those that are held with the same ids."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.bins import Ints, Mask
from core.engine import RETRACTED, Placed, Relabelled
from core.labels.join import Index, Keys, Labels, context, label_context
from core.rows import NO_ID, UNKNOWN, Rows

NEW = -1  # the place of a row that is not stored yet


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
        held = cls(*vars(placed).values(), keys.ids, keys.marks, labels, labels, np.full(len(rows), NEW))  # type: ignore[call-arg]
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
        return cls(labels.ids, labels.times_ms, labels.values, np.zeros(len(labels), bool), np.full(len(labels), NEW))


class News:
    """The ids that new predictions and labels have, and for each the earliest of their times."""

    def __init__(self, predictions: Held, labels: Labels) -> None:
        self.ids = np.r_[predictions.ids, labels.ids]
        self.times_ms = np.r_[predictions.times_ms, labels.times_ms]

    @cached_property
    def _earliest(self) -> tuple[Ints, Ints]:
        order = np.lexsort((self.times_ms, self.ids))
        return self.ids[order], self.times_ms[order]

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
    counts: dict[str, int]


def rejoin(news: News, old: Held, new: Held, old_labels: HeldLabels, new_labels: Labels, horizon_ms: int) -> Rejoined:
    held = Held.joined([old, new])
    index = Index(held.keys)
    repeats = held[index.repeats]
    carried = carried_labels(repeats.keys, repeats.own_labels)
    labels = HeldLabels.joined([old_labels, HeldLabels.of(carried), HeldLabels.of(new_labels)])
    matches = index.match(labels, horizon_ms)

    last, found = matches[matches.is_last], held.own_labels.copy()
    found[last.predictions] = labels.values[last.labels]
    found[index.repeats] = RETRACTED
    if index.has_shared_ids or (found[: len(old)] != old.labels)[old.labels != UNKNOWN].any():
        since_ms = news.since_ms(old.ids)
        # The news cannot change these, and their labels may not have been fetched.
        is_settled = ~context(old.keys, since_ms)[0] | (since_ms - old.times_ms > horizon_ms)
        found[: len(old)][is_settled] = old.labels[is_settled]
    has_changed = found != held.labels
    changes = Relabelled.of(held, held.labels, found)[has_changed]

    is_written = (has_changed | (held.places == NEW)) & (found != RETRACTED)
    has_matched, is_ambiguous = np.zeros((2, len(labels)), bool)
    has_matched[matches.labels], is_ambiguous[matches.labels[matches.is_ambiguous]] = True, True
    is_first_match = has_matched & ~labels.has_matched
    is_counted = is_first_match & (labels.values != UNKNOWN)
    counts = {"repeated": len(repeats), "matched": is_counted.sum(), "ambiguous": (is_counted & is_ambiguous).sum()}
    return Rejoined(
        replace(held, labels=found)[is_written],
        replace(labels, has_matched=has_matched)[is_first_match | (labels.places == NEW)],
        changes,
        {"received": len(carried)} | {name: int(count) for name, count in counts.items()},
    )


def keys_of(rows: Rows) -> Keys:
    assert rows.times_ms is not None
    ids, nothing = np.full(len(rows), NO_ID) if rows.ids is None else rows.ids, np.zeros(len(rows), np.int32)
    return Keys(ids, nothing if rows.versions is None else rows.versions.codes, rows.times_ms, _marks(rows))


def own_labels(rows: Rows) -> Ints:
    return np.full(len(rows), UNKNOWN, np.int8) if rows.labels is None else rows.labels


def carried_labels(repeats: Keys, labels: Ints) -> Labels:
    """A prediction may be sent again with its label filled in."""
    return Labels(repeats.ids, repeats.times_ms, labels)[labels != UNKNOWN]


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
