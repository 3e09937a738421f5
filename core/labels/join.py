"""Which label belongs to which prediction. The answer depends on ids and times, never on the order of reading.

A label joins, for each model version, the latest prediction with its id that is no later than itself. Where a
version has none, it waits for that version's first. A prediction's label is the last that joined it.
"""

from dataclasses import dataclass

import numpy as np

from core.bins import Ints, Mask
from core.columns import Columns
from core.durations import DAY_MS, HOUR_MS

LEAD_MS = DAY_MS  # how long a label waits for its prediction
_SAME_OCCASION_MS = HOUR_MS  # a version that first scores an id later than this after another did is asking anew


@dataclass(frozen=True, eq=False)
class Keys(Columns):
    """What the join knows of predictions."""

    ids: Ints
    versions: Ints
    times_ms: Ints
    marks: Ints  # a digest of the rest of the row, to tell a repeat from a neighbour in a batch


@dataclass(frozen=True, eq=False)
class Labels(Columns):
    """In order of reading, which settles ties in time."""

    ids: Ints
    times_ms: Ints  # of arrival
    values: Ints  # a class index, or UNKNOWN, which withdraws any earlier label

    @classmethod
    def empty(cls) -> "Labels":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int8))


@dataclass(frozen=True, eq=False)
class Matches(Columns):
    """Each prediction's matches stand together, in the order in which they take effect."""

    predictions: Ints
    labels: Ints
    is_ambiguous: Mask  # the version had other earlier predictions with this id

    @property
    def is_last(self) -> Mask:
        return np.diff(self.predictions, append=-1) != 0


class Index:
    """Predictions in order of id, version and time, each once."""

    def __init__(self, keys: Keys) -> None:
        order = _order(keys.ids, keys.versions, keys.times_ms, keys.marks)
        ordered = keys[order]
        is_first = _starts(*vars(ordered).values())
        self.repeats: Ints = order[~is_first]  # of two alike, the one that comes later in `keys`
        self._places, self._keys = (order[is_first], ordered[is_first]) if len(self.repeats) else (order, ordered)
        self._firsts = np.flatnonzero(_starts(self._keys.ids, self._keys.versions))
        self._ends = np.r_[self._firsts[1:], len(self._keys)][: len(self._firsts)]

    @property
    def has_shared_ids(self) -> bool:
        """Whether some version has several predictions with one id."""
        return len(self._firsts) < len(self._keys)

    def match(self, labels: Labels, horizon_ms: int) -> Matches:
        order = _order(labels.ids, labels.times_ms)
        run_ids = self._keys.ids[self._firsts]
        label_ids = labels.ids[order]
        low, high = (np.searchsorted(run_ids, label_ids, side) for side in ("left", "right"))
        pairs = high - low  # one for each version that has the id
        chosen = np.repeat(order, pairs)
        runs = np.arange(len(chosen)) + np.repeat(low - (pairs.cumsum() - pairs), pairs)
        arrivals_ms, firsts, times_ms = labels.times_ms[chosen], self._firsts[runs], self._keys.times_ms
        earlier = _count_up_to(times_ms, firsts, self._ends[runs], arrivals_ms)
        targets = firsts + np.maximum(earlier - 1, 0)
        fits = is_in_time(arrivals_ms - times_ms[targets], horizon_ms)
        if (earlier == 0).any():
            fits &= (earlier > 0) | self._is_first_occasion(run_ids)[runs]
        matches = Matches(targets, chosen, earlier > 1)[fits]
        if (np.diff(matches.predictions) < 0).any():
            matches = matches[np.argsort(matches.predictions, kind="stable")]
        return Matches(self._places[matches.predictions], matches.labels, matches.is_ambiguous)

    def _is_first_occasion(self, run_ids: Ints) -> Mask:
        first_ms, is_new_id = self._keys.times_ms[self._firsts], _starts(run_ids)
        first_of_id_ms = np.minimum.reduceat(first_ms, np.flatnonzero(is_new_id))[is_new_id.cumsum() - 1]
        return first_ms - first_of_id_ms <= _SAME_OCCASION_MS


def is_in_time(ages_ms: Ints, horizon_ms: int) -> Mask:
    """Whether a label that came this long after a prediction may join it."""
    return (ages_ms <= horizon_ms) & (ages_ms >= -LEAD_MS)


def plain_pairs(prediction_ids: Ints, label_ids: Ints) -> tuple[Ints, Ints, Mask, Mask]:
    """The predictions and labels that have an id to themselves, in pairs; and of each kind, those that may share one.

    Plain numbers sort several times as fast as an order is found, so each row's place pushes out its id's top bits.
    Ids that differ only in those are taken to be shared.
    """
    count, keys = len(prediction_ids), np.concatenate([prediction_ids, label_ids])
    bits = len(keys).bit_length()
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    places = keys & ((1 << bits) - 1)
    is_first = np.r_[_starts(keys >> bits), True]
    starts = np.flatnonzero(is_first[:-2] & ~is_first[1:-1] & is_first[2:])
    starts = starts[(places[starts] < count) & (places[starts + 1] >= count)]
    starts = starts[prediction_ids[places[starts]] == label_ids[places[starts + 1] - count]]
    is_plain = is_first[:-1] & is_first[1:]
    is_plain[starts] = is_plain[starts + 1] = True
    is_shared = np.zeros(len(keys), bool)
    is_shared[places[~is_plain]] = True
    return places[starts], places[starts + 1] - count, is_shared[:count], is_shared[count:]


def context(keys: Keys, since_ms: Ints) -> tuple[Mask, Mask]:
    """When news for an id starts at `since_ms` (given for each row): the rows it can change, and those to keep.

    An id that is scored again and again has a long past, of which each version's first and last row are enough.
    """
    order = _order(keys.ids, keys.versions, keys.times_ms, keys.marks)
    is_first, is_past = _starts(keys.ids[order], keys.versions[order]), (keys.times_ms < since_ms)[order]
    can_change, is_needed = np.empty((2, len(keys)), bool)
    can_change[order] = ~is_past | np.r_[is_first[1:] | ~is_past[1:], True][: len(keys)]
    is_needed[order] = can_change[order] | is_first
    return can_change, is_needed


def label_context(labels: Labels, since_ms: Ints) -> Mask:
    """Likewise the labels to keep: of an id's past, the last."""
    nothing = np.zeros(len(labels), np.int8)
    return context(Keys(labels.ids, nothing, labels.times_ms, nothing), since_ms)[0]


def _order(ids: Ints, *then: Ints) -> Ints:
    """A stable lexical sort. Most ids stand alone, so only the shared ones pay for the other columns."""
    order = np.argsort(ids)
    same = ~_starts(ids[order])
    shared = np.flatnonzero(same | np.r_[same[1:], False][: len(ids)])
    rows = np.sort(order[shared])
    order[shared] = rows[np.lexsort([column[rows] for column in (*reversed(then), ids)])]
    return order


def _starts(*columns: Ints) -> Mask:
    """Where a row differs from the one before."""
    differs = np.ones(len(columns[0]), bool)
    differs[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return differs


def _count_up_to(values: Ints, firsts: Ints, ends: Ints, limits: Ints) -> Ints:
    """How many of each sorted `values[first:end]` are at most its limit: many binary searches in step."""
    low, high, open_ = firsts.copy(), ends.copy(), np.arange(len(firsts))
    while len(open_):
        middle = (low[open_] + high[open_]) // 2
        fits = values[middle] <= limits[open_]
        low[open_[fits]], high[open_[~fits]] = middle[fits] + 1, middle[~fits]
        open_ = open_[low[open_] < high[open_]]
    return low - firsts
