"""The topic or the broker changes under a running monitor."""

import signal
import time

import pytest
from confluent_kafka import ElectionType, TopicPartition

from tests.harness.broker import deliver
from tests.harness.monitor import Monitor
from tests.harness.process import PATIENCE_S, free_address
from tests.kafka.events import MINUTE, aged, draw_scores, in_window, lag, messages, model, scrape_holding

pytestmark = pytest.mark.kafka


def scrape_stale(monitor, is_stale=True, model="fraud"):
    return monitor.scrape_when(lambda scrape: scrape.value("cbpe_stale", model=model) == is_stale)


def gap_s(scrape, window="1h"):
    return scrape.value("cbpe_window_gap_seconds", model="fraud", window=window)


def send(broker, topic, rows, **record_options):
    broker.send(topic, messages(draw_scores(rows)), **record_options)


def test_added_partitions_are_read_from_their_first_record(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic))
    broker.send(topic, messages(draw_scores(100)))
    scrape_holding(monitor, 100)

    broker.grow_topic(topic, partitions=3)
    for partition in range(3):
        broker.send(topic, messages(draw_scores(50)), partition=partition)

    scrape_holding(monitor, 250)


def test_a_broker_outage_drains_no_window_and_loses_no_record_even_across_a_restart(broker, topic, start_monitor):
    window_s = 12
    monitor = start_monitor(fraud=model(topic, [f"{window_s}s", "1h"]))
    send(broker, topic, 300)
    before = scrape_holding(monitor, 300)
    long_enough_to_drain = time.monotonic() + window_s + 1

    broker.kill()
    try:
        scrape_stale(monitor)
        monitor.stop(signal.SIGKILL)
        monitor.start().wait_for(lambda: time.monotonic() > long_enough_to_drain)
        during_outage, health = monitor.scrape(), monitor.status("/healthz")
    finally:
        broker.start()
    send(broker, topic, 200)

    assert (before.value("cbpe_stale"), during_outage.value("cbpe_stale"), health) == (0, 1, 200)
    assert in_window(during_outage, f"{window_s}s") == 300
    accuracy = [scrape.value("cbpe_estimated_accuracy", window="1h") for scrape in (before, during_outage)]
    assert accuracy[0] and accuracy[0] == accuracy[1]
    scrape_holding(monitor, 500)
    scrape_stale(monitor, False)


def test_leaders_change_and_a_broker_restarts(broker, start_monitor, tmp_path_factory):
    def send_to_both():
        for partition in 0, 1:
            send(broker, topic, 100, partition=partition)

    def lead(leaders):
        return [broker.partitions(topic)[number].leader for number in (0, 1)] == leaders

    with broker.second(tmp_path_factory.mktemp("second")) as second:
        second.start().wait_for(lambda: len(broker.admin.list_topics(timeout=PATIENCE_S).brokers) == 2)
        topic = broker.create_topic(2, replica_assignment=[[2, 1], [1, 2]])
        monitor = start_monitor(fraud=model(topic))
        send_to_both()
        scrape_holding(monitor, 200)

        second.stop()
        broker.wait_for(lambda: lead([1, 1]))
        send_to_both()
        scrape_holding(monitor, 400)

        second.start().wait_for(lambda: len(broker.partitions(topic)[0].isrs) == 2)
        broker.admin.elect_leaders(ElectionType.PREFERRED, [TopicPartition(topic, 0)]).result()
        broker.wait_for(lambda: lead([2, 1]))
        send_to_both()
        scrape_holding(monitor, 600)
        assert gap_s(scrape_stale(monitor, False)) is None
        second.stop()  # so that it hands over, and no later topic is placed on it


def test_a_network_cut_is_marked_and_loses_no_record(broker, topic, tmp_path):
    with broker.proxy() as network, Monitor.from_config(tmp_path, network.address, {"fraud": model(topic)}) as monitor:
        monitor.start()
        for read, cut in (0, network.drop), (100, network.black_hole):
            cut()
            send(broker, topic, 100)
            during_cut = scrape_stale(monitor)
            assert (in_window(during_cut), lag(during_cut), monitor.status("/healthz")) == (read, None, 200)

            network.mend()
            scrape_holding(monitor, read + 100)
            scrape_stale(monitor, False)


def test_offsets_lost_to_retention_are_counted_and_shown_as_a_gap(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic, ["5m", "1h"]))
    broker.send(topic, aged(100, 40 * MINUTE))
    assert gap_s(scrape_holding(monitor, 100)) is None
    monitor.stop()
    broker.send(topic, aged(70, 30 * MINUTE) + aged(20, 20 * MINUTE) + aged(10, 0))
    broker.delete_records(topic, partition=0, before_offset=170)

    scrape = scrape_holding(monitor.start(), 130)

    assert scrape.value("cbpe_kafka_lost_records_total") == 70
    assert (gap_s(scrape), gap_s(scrape, "5m")) == (pytest.approx(20 * MINUTE, rel=0.05), None)


def test_a_topic_that_is_made_again_is_read_once_from_its_start(broker, topic, start_monitor):
    def make_again(rows, partitions=1):
        broker.create_topic(partitions, name=topic)
        send(broker, topic, rows, partition=0)

    monitor = start_monitor(fraud=model(topic), other=model(broker.create_topic()))
    send(broker, topic, 100)
    scrape_holding(monitor, 100)

    broker.delete_topic(topic)
    assert scrape_stale(monitor).value("cbpe_stale", model="other") == 0
    make_again(30, partitions=2)  # shorter than our offset
    scrape_holding(monitor, 130)

    broker.delete_topic(topic)
    make_again(200)  # at once, and past our offset
    assert gap_s(scrape_holding(monitor, 330)) is None

    monitor.stop()
    broker.delete_topic(topic)
    make_again(500)
    assert gap_s(scrape_holding(monitor.start(), 830)) is not None
    scrape_stale(monitor, False)


def test_the_holes_that_compaction_leaves_are_neither_lag_nor_loss(broker, start_monitor):
    eager = {"cleanup.policy": "compact", "max.compaction.lag.ms": 100, "min.cleanable.dirty.ratio": 0.01}
    topic, producer = broker.create_topic(config=eager), broker.producer()
    for key in list(range(50)) * 4:
        producer.produce(topic, '{"score": 0.7}', str(key))
    producer.flush()
    time.sleep(0.3)  # the next record then closes the segment
    send(broker, topic, 1, key="last")
    broker.wait_for(lambda: len(broker.records(topic)) == 51)

    scrape = scrape_holding(start_monitor(fraud=model(topic)), 51)

    assert (lag(scrape), scrape.value("cbpe_kafka_lost_records_total"), gap_s(scrape)) == (0, 0, None)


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

    producer.begin_transaction()
    deliver(producer, topic, messages(draw_scores(30)))
    left_open_until = time.monotonic() + 2
    monitor.wait_for(lambda: time.monotonic() > left_open_until)
    assert lag(scrape_holding(monitor, 120)) == 0
    commit(PATIENCE_S)
    scrape_holding(monitor, 150)


def assert_refuses_in_one_line(monitor, naming):
    with monitor.launch():
        assert monitor.exit_code() > 0
    (line,) = monitor.log.splitlines()
    assert naming in line


def test_a_bad_broker_address_is_refused_in_one_line(tmp_path):
    closed_port = free_address()
    assert_refuses_in_one_line(Monitor.from_config(tmp_path, closed_port, {"fraud": model("any")}), closed_port)
