"""Each format beside its library's bare decode, many models on one topic, and ingest with bad records"""

import gc
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.running import run_part, show
from benchmarks.traffic import FAST_PRODUCER, Traffic
from benchmarks.watching import follow, monitor_on, read_of, steady_rate
from benchmarks.wire import Format, formats
from consumers.kafka.fetched import Fetched
from consumers.registry.client import Registry
from monitor.calibration.references import schema_of
from monitor.decoders import Decoders
from monitor.running.feed import feeds_of
from tests.harness.broker import Broker
from tests.harness.registry import local_registry
from tests.messages import config_of

BATCH = 20_000
WARM_UP = 1_000
MODELS = 100
PARTITIONS = 4
Take = Callable[[list[Message]], object]


def filled_topic(broker: Broker, messages: Iterable[tuple[bytes, Any]]) -> str:
    topic, producer = broker.create_topic(1), broker.producer(**FAST_PRODUCER)
    for number, (value, headers) in enumerate(messages, 1):
        producer.produce(topic, value, headers=headers or None)
        if not number % BATCH:  # or its queue would overflow
            producer.flush()
    producer.flush()
    return topic


def processor_seconds(consumer: Consumer, topic: str, count: int, take: Take) -> tuple[float, float]:
    """This thread's, to take the messages and to consume them. They are read anew, as headers are parsed only once."""
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    taking_s = consuming_s = 0.0
    while count:
        started_s = time.thread_time()
        messages = consumer.consume(min(count, BATCH), 30)
        consumed_s = time.thread_time()
        take(messages)
        taking_s, consuming_s = taking_s + time.thread_time() - consumed_s, consuming_s + consumed_s - started_s
        count -= len(messages)
        del messages
    return taking_s, consuming_s


def by_turns(broker: Broker, topic: str, count: int, rounds: int, *takes: Take) -> list[tuple[float, float]]:
    """After a small batch for each, in which schemas are fetched."""
    waits = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10}
    with closing(Consumer({"bootstrap.servers": broker.address, "group.id": "formats", **waits})) as consumer:
        sizes = [WARM_UP] + [count] * rounds
        timings = [[processor_seconds(consumer, topic, size, take) for take in takes] for size in sizes][1:]
    return [(median(t for t, _ in each), median(c for _, c in each)) for each in zip(*timings, strict=True)]


def reading(registry: dict[str, Any], models: dict[str, Any]) -> Take:
    """All that a running monitor does with a batch, short of counting its rows."""
    config = config_of(registry, **models)
    decoders = Decoders(config, Registry(config.registry, patience_s=30))
    pairs = [feeds_of(name, config, schema_of(model), decoders) for name, model in config.models.items()]
    feeds = [feed for pair in pairs for feed in pair if feed and feed.topic == "topic"]

    def take(messages: list[Message]) -> None:
        fetched = Fetched.of("topic", messages)
        assert sum(len(feed.decode(fetched).rows) for feed in feeds) >= len(messages), "some messages were not read"
        assert not any(feed.rejected for feed in feeds), "some rows were rejected"

    return take


def keeping(take: Take) -> Take:
    """A batch's result lives until the next, as the monitor's does. Freed sooner, it would cost more to allocate."""
    latest: list[object] = []

    def take_and_keep(messages: list[Message]) -> None:
        latest.clear()
        latest.append(take(messages))

    return take_and_keep


def compare_format(broker: Broker, of_format: Format, registry: dict[str, Any], count: int, rounds: int) -> None:
    random = Random(0)
    topic = filled_topic(broker, (of_format.sent(number, random.random()) for number in range(count)))
    models = of_format.model, {"labels": {"topic": "other"}} | of_format.model  # ids are read only for a join
    ours = [reading(registry, {"churn": model}) for model in models]
    timings = by_turns(broker, topic, count, rounds, *ours, keeping(of_format.bare), of_format.bare_loop)
    (ours_s, consuming_s), (joining_s, _), (bare_s, _), (loop_s, _) = timings
    show(of_format.name, count / ours_s, "messages/s")
    show("  ours over the bare decode", bare_s / ours_s, "x", at_least=0.5)
    show("  with ids hashed for the label join", bare_s / joining_s, "x")
    show("  with consume() on both sides", (bare_s + consuming_s) / (ours_s + consuming_s), "x")
    show("  over a bare loop that keeps nothing", loop_s / ours_s, "x")
    broker.delete_topic(topic)


def compare_routing(broker: Broker, flat: Format, count: int, rounds: int) -> None:
    random = Random(0)
    routed = flat._replace(make=lambda n, p: (flat.make(n, p)[0] | {"model": f"m{random.randrange(MODELS)}"}, None))
    topic = filled_topic(broker, (routed.sent(number, random.random()) for number in range(count)))
    many = reading({}, {f"m{number}": {"predictions": {"route": "model"}} for number in range(MODELS)})
    (one_s, _), (many_s, _) = by_turns(broker, topic, count, rounds, reading({}, {"all": flat.model}), many)
    show(f"{MODELS} routed models' decoding time, over one model's", many_s / one_s, "x")


class SpoiledTraffic(Traffic):
    """One message in `every` is bad, in each of several ways by turns."""

    every = 0
    _WAYS = (
        (b"}", b""),
        (b'"score":', b'"score":"high","x":'),
        (b'"score":', b'"x":'),
        (b'"timestamp":"', b'"timestamp":"x'),
    )

    def _next_burst(self, time_s: float) -> list[bytes]:
        burst = super()._next_burst(time_s)
        for turn, place in enumerate(range(self.every // 2, len(burst), self.every) if self.every else ()):
            burst[place] = burst[place].replace(*self._WAYS[turn % len(self._WAYS)])
        return burst


def compare_bad_records(broker: Broker, folder: Path, messages: int, rounds: int) -> None:
    topics = {every: broker.create_topic(PARTITIONS) for every in (0, 100, 1)}
    counts = {0: messages, 100: messages, 1: messages // 2}
    for every, topic in topics.items():
        traffic = SpoiledTraffic(broker.producer(**FAST_PRODUCER), topic)
        traffic.every = every
        traffic.send_backlog(counts[every], span_s=1800, partitions=PARTITIONS)

    def rate(every: int) -> float:
        count, rejected = counts[every], counts[every] // every if every else 0
        with monitor_on(broker, topics[every], folder) as monitor:
            marks = follow(monitor.start(), read_of(count), count)
            monitor.scrape_when(lambda scrape: scrape.total("cbpe_rejected_total") == rejected)
        return steady_rate(marks, count)

    clean, spoiled = map(median, zip(*((rate(0), rate(100)) for _ in range(rounds)), strict=True))
    show("cbpe-monitor run, no bad records", clean, "messages/s")
    show("  with 1% bad, over that", spoiled / clean, "x", at_least=0.8)
    show("  with all bad, while it answers scrapes", rate(1), "messages/s")


def measure(folder: Path, quick: bool) -> None:
    logging.disable(logging.WARNING)
    count, rounds = (5_000, 1) if quick else (2 * BATCH, 3)
    with Broker(folder) as broker, local_registry() as server:
        broker.start()
        known = formats(server)
        gc.freeze()
        gc.set_threshold(200_000)  # as in a running monitor
        for each in known:
            compare_format(broker, each, {"url": server.url}, count, rounds)
        compare_routing(broker, known[0], max(count, BATCH), rounds)
        compare_bad_records(broker, folder, 2_000_000 if quick else 3_000_000, rounds)


if __name__ == "__main__":
    run_part(measure, __doc__)
