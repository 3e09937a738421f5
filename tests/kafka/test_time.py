"""Which events a window holds, as time comes from the events, their partitions and the wall clock."""

import json
import time

import numpy as np
import pytest

from tests.harness.broker import deliver
from tests.kafka.events import MINUTE, aged, draw_scores, in_window, iso, messages, model, rejected

pytestmark = pytest.mark.kafka


def too_late(scrape, window):
    return scrape.value("cbpe_late_predictions_total", window=window)


def test_a_cold_start_reads_the_longest_window_and_little_more(broker, start_monitor):
    topic = broker.create_topic(partitions=2)
    for age_minutes, rows in (300, 8000), (90, 4000), (57, 200), (30, 100), (1, 50):
        record_time_ms = int(1000 * (time.time() - age_minutes * MINUTE))
        for partition in 0, 1:
            broker.send(topic, messages(draw_scores(rows)), partition=partition, timestamp=record_time_ms)
    monitor = start_monitor(fraud=model(topic, ["5m", "1h"]))

    monitor.scrape_when(lambda scrape: in_window(scrape, "5m") == 100 and in_window(scrape, "1h") == 700)

    assert too_late(monitor.scrape_after(700), "1h") == 0


def test_late_events_join_only_the_windows_that_cover_them(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic, ["5m", "1h"]))
    broker.send(topic, aged(100, age_s=0))
    monitor.scrape_when(lambda scrape: in_window(scrape, "5m") == 100)
    late = aged(20, 1 * MINUTE) + aged(30, 20 * MINUTE) + aged(40, 50 * MINUTE) + aged(7, 180 * MINUTE)
    broker.send(topic, [*np.random.default_rng(0).permutation(late), *aged(1, age_s=0)])

    scrape = monitor.scrape_after(198)

    assert (too_late(scrape, "5m"), too_late(scrape, "1h")) == (77, 7)
    monitor.scrape_when(lambda scrape: (in_window(scrape, "5m"), in_window(scrape, "1h")) == (121, 191))


def test_a_lagging_partition_holds_time_back(broker, start_monitor):
    topic = broker.create_topic(partitions=2)
    broker.send(topic, aged(10, age_s=0), partition=0)
    backlog = [{"score": 0.9, "timestamp": iso(age_s)} for age_s in np.linspace(50 * MINUTE, 30 * MINUTE, 20_000)]
    deliver(broker.producer(**{"batch.num.messages": 100}), topic, backlog, partition=1)
    slow_fetching = {"max.partition.fetch.bytes": 1, "queued.min.messages": 1, "fetch.queue.backoff.ms": 20}
    monitor = start_monitor(kafka=slow_fetching, fraud=model(topic, ["5m"]))

    # Had time jumped to the newest event, the window would hold those 10 and none of the backlog.
    monitor.scrape_when(lambda scrape: in_window(scrape, "5m") > 10 or too_late(scrape, "5m"))

    assert too_late(monitor.scrape_after(20_010), "5m") == 0
    monitor.scrape_when(lambda scrape: in_window(scrape, "5m") == 10)


def test_idle_and_empty_partitions_do_not_hold_time_back(broker, start_monitor):
    topic = broker.create_topic(partitions=3)
    monitor = start_monitor(fraud=model(topic, ["5m", "1h"]))
    broker.send(topic, aged(100, 30 * MINUTE), partition=0)
    monitor.scrape_when(lambda scrape: in_window(scrape, "5m") == 100)

    broker.send(topic, aged(40, age_s=0), partition=1)

    monitor.scrape_when(lambda scrape: (in_window(scrape, "5m"), in_window(scrape, "1h")) == (40, 140))


def test_windows_drain_when_the_producer_stops(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic, ["6s", "1h"]))
    broker.send(topic, messages(draw_scores(500)))
    monitor.scrape_when(lambda scrape: scrape.samples("cbpe_estimated_accuracy", window="6s"))

    scrape = monitor.scrape_when(lambda scrape: in_window(scrape, "6s") == 0)

    assert in_window(scrape, "1h") == 500
    assert [sample.labels["window"] for sample in scrape.samples("cbpe_estimated_accuracy")] == ["1h"]


def test_a_pipeline_ten_minutes_behind_still_fills_its_windows(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic, ["2s", "5m"]))
    for sent in 200, 400:
        broker.send(topic, aged(200, 10 * MINUTE))
        monitor.scrape_when(lambda scrape, sent=sent: in_window(scrape, "5m") == sent)
        scrape = monitor.scrape_when(lambda scrape: in_window(scrape, "2s") == 0)  # so time has moved while idle
        assert in_window(scrape, "5m") == sent

    assert scrape.value("cbpe_event_time_delay_seconds") == pytest.approx(10 * MINUTE, rel=0.2)


def test_wrong_clocks_cost_the_other_producers_nothing(broker, start_monitor):
    def stray(age_s):
        return {"score": 0.5, "timestamp": iso(age_s)}

    # The pipeline's delay, the partition with the wrong clock, and what it sends.
    cases = {
        "one_ahead": (0, 0, [stray(-4 * MINUTE)]),
        "one_far_ahead": (0, 0, [stray(-60 * MINUTE)]),
        "one_ahead_of_a_slow_pipeline": (10 * MINUTE, 0, [stray(0)]),
        "partition_ahead": (0, 1, aged(50, -4 * MINUTE)),
        "partition_behind": (0, 1, aged(50, 30 * MINUTE)),
    }
    topics = {name: broker.create_topic(partitions=2) for name in cases}
    monitor = start_monitor(**{name: model(topic, ["8s", "1h"]) for name, topic in topics.items()})
    producer = broker.producer()

    def send_to_each(with_wrong_clock=False):
        for name, (delay_s, partition, wrong) in cases.items():
            for message in wrong if with_wrong_clock else ():
                producer.produce(topics[name], json.dumps(message), partition=partition)
            deliver(producer, topics[name], aged(100, delay_s), partition=0)

    send_to_each()
    monitor.scrape_when(lambda scrape: in_window(scrape) == 5 * 100)
    send_to_each(with_wrong_clock=True)
    monitor.scrape_after(5 * 200 + 102)
    send_to_each()

    scrape = monitor.scrape_after(5 * 300 + 102)

    late = {name: scrape.value("cbpe_late_predictions_total", model=name, window="8s") for name in cases}
    assert late == dict.fromkeys(cases, 0) | {"partition_behind": 50}
    assert rejected(scrape) == rejected(scrape, model="one_far_ahead", reason="future_timestamp") == 1
    expected = dict.fromkeys(cases, 300) | {"partition_behind": 350}
    monitor.scrape_when(lambda scrape: {name: in_window(scrape, model=name) for name in cases} == expected)
