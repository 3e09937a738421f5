"""The join, all at once: every change of label that two files hold, with the time at which it takes effect.

Ids have no bearing on each other, so files may be joined in parts, each with all the rows and labels of its ids.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from core.bins import Ints
from core.columns import Columns
from core.labels.join import Index, Keys, Labels
from core.labels.rejoin import carried_labels
from core.rows import NO_ID, UNKNOWN


@dataclass(frozen=True, eq=False)
class Changes(Columns):
    times_ms: Ints  # rising; never before the label arrived, nor before its prediction
    rows: Ints
    old_labels: Ints
    new_labels: Ints


def timeline(keys: Keys, own_labels: Ints, labels: Labels, horizon_ms: int) -> tuple[Ints, Changes, Counter[str]]:
    """The rows that repeat another, the changes to the rest, and a count of what happened."""
    with_id = np.flatnonzero(keys.ids != NO_ID)
    index = Index(keys[with_id])
    repeats = with_id[index.repeats]
    labels = Labels.joined([carried_labels(keys[repeats], own_labels[repeats]), labels])
    matches = index.match(labels, horizon_ms)

    targets, values = with_id[matches.predictions], labels.values[matches.labels]
    before = np.where(np.roll(matches.is_last, 1), own_labels[targets], np.roll(values, 1))
    times_ms = np.maximum(labels.times_ms[matches.labels], keys.times_ms[targets])
    changes = Changes(times_ms, targets, before, values)[before != values]

    def labels_among(places: Ints) -> int:
        return int(np.count_nonzero(np.bincount(places[labels.values[places] != UNKNOWN])))

    counts = Counter(
        received=int((labels.values != UNKNOWN).sum()),
        withdrawn=int((labels.values == UNKNOWN).sum()),
        matched=labels_among(matches.labels),
        ambiguous=labels_among(matches.labels[matches.is_ambiguous]),
        repeated=len(repeats),
    )
    return repeats, changes[np.argsort(changes.times_ms, kind="stable")], counts
