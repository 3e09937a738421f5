"""Searches the topic of predictions for the ids of some labels, however late those came.

The topic is cut into slices by offset. The search takes by turns the newest slice and one from anywhere, and follows up
each find in the slices beside it, so that it can reach old predictions without reading all that came after them.
"""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

import numpy as np

from consumers.decoding.topic import Reader, TopicDecoder
from consumers.kafka.fetched import Fetched
from consumers.registry.client import Registry
from core.bins import Floats, Ints
from core.labels.join import Keys
from monitor.dry_run.sampling import MOST_BYTES, Limits, Sample, Sampler, count_of, size_of

_LONGEST_SLICE, _FEWEST_SLICES = 20_000, 20  # records; and slices that the limit on records must allow
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly at every length
FEW = 0.1  # of the labels: until so many are found, other ids are tried too


@dataclass
class Search:
    offsets: int  # that the topic holds
    searched: int = 0
    unbroken_ms: int | None = None  # every record since this time was searched
    keys: list[Keys] = field(default_factory=list)  # of the predictions that were found
    scores: list[Floats] = field(default_factory=list)  # likewise
    other_ids: defaultdict[int, list[Ints]] = field(default_factory=lambda: defaultdict(list))  # found, by reader

    @property
    def is_whole(self) -> bool:
        return self.searched >= self.offsets


def search(
    sampler: Sampler, sample: Sample, readers: Sequence[Reader], ids: Sequence[Ints], limits: Limits, registry: Registry
) -> Search:
    """The first reader and the first ids are as configured; the rest are other ways to read either side."""
    topic, found, deadline_s = sample.fetched.topic, Search(count_of(sample.held)), time.monotonic() + limits.seconds
    fitting = MOST_BYTES // 2 * len(sample.fetched.messages) // max(size_of(sample.fetched.messages), 1)
    slices = -(-found.offsets // max(1, min(_LONGEST_SLICE, fitting, limits.searched // _FEWEST_SLICES)))
    lacking, any_id, leads, oldest_ms = np.unique(ids[0]), np.concatenate(ids), deque[int](), {}
    for place in _turns(slices, leads):
        ranges = {
            number: each[len(each) * (slices - place - 1) // slices : len(each) * (slices - place) // slices]
            for number, each in sample.held.items()
        }
        if found.searched + count_of(ranges) > limits.searched or time.monotonic() > deadline_s or not len(lacking):
            break
        messages, is_whole = sampler.read(topic, ranges, deadline_s)
        found.searched += count_of(ranges) if is_whole else len(messages)
        if is_whole:
            firsts = {each.partition(): each.timestamp()[1] for each in reversed(messages)}
            oldest_ms[place] = max(firsts.values(), default=None)
        trying = readers if len(lacking) > (1 - FEW) * len(ids[0]) else readers[:1]
        if messages and _note(found, Fetched.of(topic, messages), trying, ids[0], any_id, registry):
            leads.extend(each for each in (place + 1, place - 1) if 0 <= each < slices)
            lacking = np.setdiff1d(lacking, found.keys[-1].ids)
    unbroken = next(place for place in count() if place not in oldest_ms)
    found.unbroken_ms = min(filter(None, map(oldest_ms.get, range(unbroken))), default=None)
    return found


def _turns(slices: int, leads: deque[int]) -> Iterator[int]:
    """Each slice once; 0 is the newest."""
    done = set[int]()
    for planned in chain.from_iterable((n, int(n * _GOLDEN % 1 * slices)) for n in range(slices)):
        leads.append(planned)
        while leads:
            if (place := leads.popleft()) not in done:
                done.add(place)
                yield place


def _note(
    found: Search, fetched: Fetched, readers: Sequence[Reader], ids: Ints, any_id: Ints, registry: Registry
) -> bool:
    """Whether any reader found any of the ids."""
    decoded, has_found = TopicDecoder(readers, registry).decode(fetched, np.inf), False
    for number, reader in enumerate(readers):
        rows = decoded[reader].checked.rows
        read_ids = np.zeros(len(rows), np.int64) if rows.ids is None else rows.ids
        found.other_ids[number].append(hits := read_ids[np.isin(read_ids, any_id)])
        has_found |= len(hits) > 0
        if number == 0:
            ours = np.flatnonzero(np.isin(read_ids, ids))
            blank = np.zeros(len(ours), np.int64)
            found.keys.append(Keys(read_ids[ours], blank, rows.times_ms[ours], blank))
            found.scores.append(rows.scores[ours])
    return has_found
