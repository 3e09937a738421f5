"""The source's position in each partition, and its readers' bookmarks, kept true to logs that change under them."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaException

from consumers.kafka.bookmark import Bookmark
from consumers.kafka.cluster import REQUEST_PATIENCE_S, Cluster, Listing, Partition
from consumers.kafka.fetched import Fetched
from consumers.kafka.seeker import Position, Run, Seeker

log = logging.getLogger(__name__)

_RUNS_KEPT = 64  # more than can be read between two looks at a topic's id


class Places:
    def __init__(self, cluster: Cluster, consumer: Consumer) -> None:
        self.positions: dict[Partition, Position] = {}
        self.lost: Counter[str] = Counter()  # offsets that were deleted before they were read, by topic
        self.rewound: set[Partition] = set()
        self.bookmarks: defaultdict[str, list[Bookmark]] = defaultdict(list)
        self.unplaced: dict[Bookmark, tuple[int, str]] = {}  # with the reach and leader of each
        self.out_of_range: dict[Partition, float] = {}  # since when
        self.runs: defaultdict[Partition, deque[Run]] = defaultdict(partial(deque, maxlen=_RUNS_KEPT))
        self.already_read: dict[Partition, range] = {}  # ahead of the position, in a topic that was made again
        self._cluster, self._consumer, self._seeker = cluster, consumer, Seeker(consumer)
        self.topic_ids: dict[str, str] = {}
        self._proven_s: dict[str, float] = {}  # by topic: what was read before this came from the log with that id
        self._watched_ends: dict[Partition, int] = {}  # the last seen, unless an outage has come since
        self._newest_ms: dict[str, int] = {}  # by topic, at a first start

    def of(self, topic: str) -> dict[int, Position]:
        return {number: at for (of_topic, number), at in self.positions.items() if of_topic == topic}

    def stored(self, bookmark: Bookmark) -> dict[str, Any]:
        """What `Bookmark.from_json` takes."""
        if bookmark in self.unplaced:
            return bookmark.to_json({})
        topic, read = bookmark.topic, self.of(bookmark.topic)
        unproven = ((n, self._unproven((topic, n))) for n in read if bookmark.read_until(n) <= read[n].offset)
        bookmark.unproven = {number: runs for number, runs in unproven if runs}
        bookmark.already_read = {p[1]: (r.start, r.stop) for p, r in self.already_read.items() if p[0] == topic}
        return bookmark.to_json(read)

    def place(self, bookmark: Bookmark) -> None:
        """Find the bookmark's offsets in today's log, if its topic can be read."""
        topic, (reach_ms, leader) = bookmark.topic, self.unplaced[bookmark]
        listings = self._cluster.survey.listings
        if not self._cluster.reachable or topic not in listings or (bookmark.held is None and leader not in listings):
            return
        if bookmark.held is None:
            bookmark.held = self.first_positions(topic, reach_ms, leader)
        else:
            bookmark.held = self._resumed(bookmark, bookmark.held, listings[topic])
        bookmark.topic_id = self.topic_ids[topic] = listings[topic].topic_id
        for number, at in bookmark.held.items():
            self.positions[topic, number] = min(at, self.positions.get((topic, number), at), key=lambda at: at.offset)
        self.bookmarks[topic].append(bookmark)
        del self.unplaced[bookmark]

    def mend(self) -> set[Partition]:
        """Follow what the last survey found. Gives the partitions of topics that were made again."""
        survey = self._cluster.survey
        if not self._cluster.reachable:
            self._watched_ends.clear()
            return set()
        renewed: set[Partition] = set()
        with suppress(KafkaException):  # the next call tries again
            for bookmark in list(self.unplaced):
                self.place(bookmark)
            for topic, listing in survey.listings.items():
                if differ(self.topic_ids.get(topic, ""), listing.topic_id):
                    renewed |= self._renew(topic, listing)
                self._proven_s[topic] = listing.asked_s
            self._add(survey.ends.keys() - self.positions.keys())
            for partition, since_s in list(self.out_of_range.items()):
                # Only a later listing can tell a log that was cut from a topic that was made again.
                if partition in survey.ends and survey.listings[partition[0]].asked_s > since_s:
                    self._recover(partition)
                else:
                    self._cluster.doubt(partition[0])
            self._watched_ends |= survey.ends
        return renewed

    def note_out_of_range(self, partition: Partition) -> None:
        self.out_of_range[partition] = time.monotonic()
        self._cluster.doubt(partition[0])

    def outdated_topics(self) -> list[str]:
        """Those that were made again, and whose positions are still in the old logs."""
        listings = self._cluster.survey.listings
        return [t for t, listing in listings.items() if differ(self.topic_ids.get(t, ""), listing.topic_id)]

    def without_repeats(self, fetched: Fetched) -> Fetched:
        topic = fetched.topic
        repeats = {p[1]: offsets for p, offsets in self.already_read.items() if p[0] == topic}
        if not repeats:
            return fetched
        for number, offsets in repeats.items():
            if (runs := self.runs[topic, number]) and runs[-1].first_offset >= offsets.stop:
                del self.already_read[topic, number]
        return Fetched.of(topic, [m for m in fetched.messages if m.offset() not in repeats.get(m.partition() or 0, ())])

    def first_positions(self, topic: str, reach_ms: int, leader: str) -> dict[int, Position]:
        """Where a reader with no state starts: this far before the newest records of the topic `leader`."""
        ends = self._cluster.survey.ends
        if leader not in self._newest_ms:
            self._newest_ms[leader] = self._seeker.time_of_newest([p for p in ends if p[0] == leader and ends[p]])
        found = self._seeker.at_time([p for p in ends if p[0] == topic], self._newest_ms[leader] - reach_ms)
        return {number: Position(offset) for (_, number), offset in found.items()}

    def _unproven(self, partition: Partition) -> list[tuple[Position, int, int]]:
        proven_s, runs = self._proven_s.get(partition[0], 0.0), self.runs.get(partition, ())
        return [(run.before, run.first_offset, run.first_time_ms) for run in runs if run.read_s >= proven_s]

    def _resumed(self, bookmark: Bookmark, stored: dict[int, Position], listing: Listing) -> dict[int, Position]:
        """Partitions that were added meanwhile are read whole."""
        topic = bookmark.topic
        added = self._seeker.beginnings([(topic, number) for number in listing.partitions if number not in stored])
        kept = {number: at for number, at in stored.items() if number in listing.partitions}
        already_read = {number: range(*offsets) for number, offsets in bookmark.already_read.items()}
        if differ(bookmark.topic_id, listing.topic_id):
            for number, at in kept.items():
                runs = [Run(*each) for each in bookmark.unproven.get(number, ())]
                kept[number], already_read[number] = self._seeker.in_new_log((topic, number), at, runs)
            log.warning("topic %r was made again while it was not being read; reading the new one", topic)
            for number in kept:
                bookmark.note_gap(number)
        self.already_read |= {(topic, number): already_read[number] for number in kept if already_read.get(number)}
        return kept | {number: Position(offset) for (_, number), offset in added.items()}

    def _renew(self, topic: str, listing: Listing) -> set[Partition]:
        self._consumer.list_topics(topic, REQUEST_PATIENCE_S)
        old = {(topic, number): at for number, at in self.of(topic).items()}
        new = {p: self._seeker.in_new_log(p, at, self.runs[p]) for p, at in old.items() if p[1] in listing.partitions}
        log.warning("topic %r was made again; reading the new one", topic)
        for partition, at in old.items():
            end = self._watched_ends.pop(partition, None)
            self.lost[topic] += max(0, (end or 0) - at.offset)
            if partition in new and (end is None or end > at.offset):
                for bookmark in self.bookmarks[topic]:
                    bookmark.note_gap(partition[1])
            self._forget(partition)
        for partition, (at, already_read) in new.items():
            self.positions[partition] = at
            if already_read:
                self.already_read[partition] = already_read
        self.topic_ids[topic] = listing.topic_id
        for bookmark in self.bookmarks[topic]:
            bookmark.topic_id = listing.topic_id
        return set(old)

    def _add(self, partitions: Collection[Partition]) -> None:
        waiting = {bookmark.topic for bookmark in self.unplaced}
        new = [partition for partition in partitions if partition[0] not in waiting]
        for topic in {topic for topic, _ in new}:  # or this consumer would not hear of them for five minutes
            self._consumer.list_topics(topic, REQUEST_PATIENCE_S)
        for partition, offset in self._seeker.beginnings(new).items():
            log.info("reading the new partition %s[%d]", *partition)
            self.positions[partition] = Position(offset)

    def _recover(self, partition: Partition) -> None:
        (topic, number), at = partition, self.positions[partition]
        if at.offset < (first := self._seeker.beginnings([partition])[partition]):
            log.warning("%s[%d]: %d records were deleted before they were read", *partition, first - at.offset)
            self.lost[topic] += first - at.offset
            for bookmark in self.bookmarks[topic]:
                if bookmark.positions({number: at})[number].offset < first:
                    bookmark.note_gap(number)
            self.positions[partition] = Position(first, at.record_time_ms)
        elif (after_cut := self._seeker.after_cut(partition, at)) != at:  # a notice may outlive the log that it was for
            log.warning("%s[%d] no longer has our offset; going on from %d", *partition, after_cut.offset)
            self._forget(partition)
            self.positions[partition] = after_cut
        self.out_of_range.pop(partition, None)

    def _forget(self, partition: Partition) -> None:
        """Its offsets have started again, so none that is kept means anything."""
        for by_partition in self.positions, self.runs, self.out_of_range, self.already_read:
            by_partition.pop(partition, None)
        for bookmark in self.bookmarks[partition[0]]:
            (bookmark.held or {}).pop(partition[1], None)
        self.rewound.add(partition)


def differ(topic_id: str, other: str) -> bool:
    return bool(topic_id and other) and topic_id != other
