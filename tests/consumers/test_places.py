"""A topic is made again and the client crosses into it unawares. A real broker cannot be made to do that on cue."""

import time

import pytest
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, TopicPartition

from consumers.kafka.bookmark import Bookmark
from consumers.kafka.cluster import Listing, Survey
from consumers.kafka.places import Places
from consumers.kafka.seeker import Position, Run

PARTITION = "scores", 0


class Log:
    """One partition, as both the cluster and the consumer. A record is known by its time."""

    reachable = True

    def make(self, topic_id, times_ms):
        self.topic_id, self.times_ms = topic_id, list(times_ms)

    def look(self):
        listing = Listing((0,), self.topic_id, time.monotonic())
        self.survey = Survey({"scores": listing}, {PARTITION: len(self.times_ms)})

    def list_topics(self, *_):
        pass

    def offsets_for_times(self, asked, timeout):
        ends = {OFFSET_BEGINNING: 0, OFFSET_END: len(self.times_ms)}
        later = (offset for offset, time_ms in enumerate(self.times_ms) if time_ms >= asked[0].offset)
        return [TopicPartition(*PARTITION, ends.get(asked[0].offset, next(later, -1)))]


class Reader:
    def __init__(self, log, stored=None):
        self.log, self.places = log, Places(log, log)
        self.bookmark = Bookmark.from_json(stored) if stored else Bookmark("scores", held={0: Position(0)})
        self.places.unplaced[self.bookmark] = 0, "scores"
        self.look()

    def look(self):
        self.log.look()
        self.places.mend()

    def read(self, count):
        before, times_ms = self.places.positions[PARTITION], self.log.times_ms
        offsets = range(before.offset, min(before.offset + count, len(times_ms)))
        self.places.runs[PARTITION].append(Run(before, offsets[0], times_ms[offsets[0]]))
        self.places.positions[PARTITION] = Position(offsets.stop, times_ms[offsets[-1]])
        return [times_ms[offset] for offset in offsets if offset not in self.places.already_read.get(PARTITION, ())]

    def restarted(self):
        return Reader(self.log, self.places.stored(self.bookmark))


@pytest.mark.parametrize(
    "steps", ["look", "crash", "look crash", "look read crash", "crash crash", "look read read crash"]
)
def test_each_record_of_a_topic_made_again_counts_once_wherever_a_crash_falls(steps):
    (log := Log()).make("old", range(1000, 1010))
    reader = Reader(log)
    counted = reader.read(10)
    log.make("new", range(2000, 2030))
    counted += reader.read(3) + reader.read(2)
    for step in steps.split():
        if step == "look":
            reader.look()
        elif step == "read":
            counted += reader.read(6)
        else:
            reader = reader.restarted()
    assert sorted(counted + reader.read(30)) == [*range(1000, 1010), *range(2000, 2030)]


def test_runs_are_stored_only_until_the_topics_id_is_seen_again():
    (log := Log()).make("old", range(1000, 1010))
    (reader := Reader(log)).read(10)
    assert reader.places.stored(reader.bookmark)["unproven"]
    reader.look()
    assert not reader.places.stored(reader.bookmark)["unproven"]
