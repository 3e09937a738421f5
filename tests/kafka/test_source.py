"""The source alone, where a test must choose the moment of each poll."""

import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing

import pytest

from consumers.kafka.bookmark import Bookmark
from consumers.kafka.source import KafkaSource

pytestmark = pytest.mark.kafka


class Reader:
    def __init__(self, broker, address, bookmarks):
        self._broker, self.values = broker, defaultdict(list)
        self.source = KafkaSource({"bootstrap.servers": address}, {each.topic for each in bookmarks}, threading.Event())
        for bookmark in bookmarks:
            self.source.attach(bookmark, 3_600_000, bookmark.topic)
        self.source.steer()

    def step(self, failing=(), steers=True):
        for fetched in self.source.poll():
            if fetched.topic in failing:
                self.source.put_back(fetched, "no schema")
            else:
                self.values[fetched.topic] += map(int, fetched.values())
        if steers:
            self.source.steer()

    def until(self, condition, **options):
        self._broker.wait_for(lambda: self.step(**options) or condition(), timeout_s=30, every_s=0)

    def to_the_end(self, bookmark, count):
        self.until(
            lambda: len(self.values[bookmark.topic]) >= count and not self.source.progress()[bookmark.topic].behind
        )
        return sorted(self.values[bookmark.topic])


@pytest.fixture
def read(broker):
    with ExitStack() as stack:

        def read(*bookmarks, address=broker.address):
            reader = Reader(broker, address, bookmarks)
            stack.enter_context(closing(reader.source))
            return reader

        yield read


def numbers(*bounds):
    return map(str, range(*bounds))


def test_a_batch_that_is_put_back_is_read_again_while_other_topics_go_on(broker, read):
    held_up, apart = broker.create_topic(2), broker.create_topic()
    reader = read(bookmark := Bookmark(held_up), Bookmark(apart))
    source = reader.source
    for partition in 0, 1:
        broker.send(held_up, numbers(partition, 100, 2), partition=partition)
    reader.until(lambda: source.staleness(held_up) and source.progress()[held_up].behind == {0, 1}, failing=[held_up])
    broker.send(apart, numbers(10))
    reader.until(lambda: len(reader.values[apart]) == 10, failing=[held_up])

    assert (source.staleness(held_up), source.staleness(apart)) == ("no schema", None)
    assert [at.offset for at in Bookmark.from_json(source.stored(bookmark)).held.values()] == [0, 0]

    broker.send(held_up, numbers(100, 120))
    assert reader.to_the_end(bookmark, 120) == list(range(120))
    assert source.staleness(held_up) is None


def test_what_was_read_from_a_new_topic_before_it_was_noticed_is_not_read_twice(broker, topic, read):
    with broker.proxy() as network:
        reader = read(bookmark := Bookmark(topic), address=network.address)
        broker.send(topic, numbers(10))
        reader.to_the_end(bookmark, 10)

        network.drop()
        broker.delete_topic(topic)
        broker.send(broker.create_topic(name=topic), numbers(10, 50))
        network.mend()
        reader.until(lambda: len(reader.values[topic]) > 10, steers=False)
        broker.send(topic, numbers(50, 60))

        assert reader.to_the_end(bookmark, 60) == list(range(60))


def test_a_copy_of_the_topic_is_read_from_where_the_old_one_was_left(broker, topic, read):
    def fill(*bounds):
        producer = broker.producer()
        for number in range(*bounds):
            producer.produce(topic, str(number), timestamp=start_ms + number)
        producer.flush()

    start_ms = int(1000 * time.time()) - 60_000
    fill(10)
    first = read(bookmark := Bookmark(topic))
    first.to_the_end(bookmark, 10)
    broker.delete_topic(topic)
    broker.create_topic(name=topic)
    fill(3, 25)

    resumed = Bookmark.from_json(first.source.stored(bookmark))
    assert read(resumed).to_the_end(resumed, 15) == list(range(10, 25))
