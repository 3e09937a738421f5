"""The topic or the broker changes under a running monitor."""

import time

import pytest

from tests.harness.broker import deliver
from tests.harness.monitor import Monitor
from tests.harness.process import PATIENCE_S, free_address
from tests.kafka.events import draw_scores, in_window, lag, messages, model, scrape_holding

pytestmark = pytest.mark.kafka


def test_added_partitions_are_read_from_their_first_record(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic))
    broker.send(topic, messages(draw_scores(100)))
    scrape_holding(monitor, 100)

    broker.grow_topic(topic, partitions=3)
    for partition in range(3):
        broker.send(topic, messages(draw_scores(50)), partition=partition)

    scrape_holding(monitor, 250)


def test_a_broker_outage_drains_no_window_and_loses_no_record(broker, topic, start_monitor):
    window_s = 12
    monitor = start_monitor(fraud=model(topic, [f"{window_s}s", "1h"]))
    broker.send(topic, messages(draw_scores(300)))
    scrape_holding(monitor, 300)

    broker.stop()
    try:
        long_enough_to_drain = time.monotonic() + window_s + 2
        monitor.wait_for(lambda: time.monotonic() > long_enough_to_drain)
        during_outage, health = monitor.scrape(), monitor.status("/healthz")
    finally:
        broker.start()
    broker.send(topic, messages(draw_scores(200)))

    assert in_window(during_outage, f"{window_s}s") == 300
    assert health == 200
    scrape_holding(monitor, 500)


def test_only_committed_transactions_count_and_their_markers_are_not_lag(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic, ["2s", "1h"]))
    producer = broker.producer(**{"transactional.id": topic})
    producer.init_transactions(PATIENCE_S)
    commit, abort = producer.commit_transaction, producer.abort_transaction
    for rows, finish in (100, commit), (1000, abort), (20, commit), (500, abort):
        producer.begin_transaction()
        deliver(producer, topic, messages(draw_scores(rows)))
        finish(PATIENCE_S)
    scrape_holding(monitor, 120)

    scrape = monitor.scrape_when(lambda scrape: in_window(scrape, "2s") == 0 and lag(scrape) == 0)

    assert scrape.total("cbpe_predictions_total") == in_window(scrape) == 120


def test_offsets_lost_to_retention_are_counted(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic))
    broker.send(topic, messages(draw_scores(100)))
    scrape_holding(monitor, 100)
    monitor.stop()
    broker.send(topic, messages(draw_scores(100)))
    broker.delete_records(topic, partition=0, before_offset=170)

    scrape = scrape_holding(monitor.start(), 130)

    assert scrape.value("cbpe_kafka_lost_records_total") == 70


def assert_refuses_in_one_line(monitor, naming):
    with monitor.launch():
        assert monitor.exit_code() > 0
    (line,) = monitor.log.splitlines()
    assert naming in line


def test_a_bad_broker_address_is_refused_in_one_line(tmp_path):
    closed_port = free_address()
    assert_refuses_in_one_line(Monitor.from_config(tmp_path, closed_port, {"fraud": model("any")}), closed_port)
