"""Several models in one monitor, and configurations that change between runs."""

import pytest

from tests.kafka.events import draw_scores, in_window, messages, model

pytestmark = pytest.mark.kafka


def assert_hold(monitor, **rows):
    for name, count in rows.items():
        monitor.scrape_when(lambda scrape, name=name, count=count: in_window(scrape, model=name) >= count)
        assert in_window(monitor.scrape_after(count, model=name), model=name) == count


def test_a_model_that_is_added_or_put_back_counts_each_record_once(broker, topic, start_monitor):
    broker.send(topic, messages(draw_scores(100)))
    assert_hold(monitor := start_monitor(first=model(topic)), first=100)
    monitor.stop()

    broker.grow_topic(topic, partitions=2)
    for partition in 0, 1:
        broker.send(topic, messages(draw_scores(20)), partition=partition)
    assert_hold(monitor := start_monitor(second=model(topic)), second=140)
    monitor.stop()

    assert_hold(monitor := start_monitor(first=model(topic), second=model(topic)), first=140, second=140)
    monitor.stop()

    broker.send(topic, messages(draw_scores(5)))
    monitor = start_monitor(first=model(topic), second=model(topic), third=model(topic))
    assert_hold(monitor, first=145, second=145, third=145)


def test_windows_and_segments_that_are_added_fill_from_new_rows(broker, topic, start_monitor):
    labels = {"topic": broker.create_topic()}
    monitor = start_monitor(fraud=model(topic, ["5m", "1h"], segments=["country"], labels=labels))
    broker.send(topic, [{"score": s, "id": n, "country": "nl", "app": "x"} for n, s in enumerate(draw_scores(100))])
    assert_hold(monitor, fraud=100)
    monitor.stop()

    monitor = start_monitor(fraud=model(topic, ["1h", "2h"], segments=["app"], labels=labels))
    assert in_window(monitor.scrape()) == 100  # as soon as it is ready
    broker.send(labels["topic"], [{"id": n, "label": n % 2} for n in range(100)])
    broker.send(topic, messages(draw_scores(30), country="nl", app="x"))
    scrape = monitor.scrape_when(
        lambda scrape: (
            scrape.value("cbpe_labelled_ratio", window="1h") == 100 / 130
            and len(scrape.samples("cbpe_segment_window_predictions")) == 2
        )
    )

    assert [in_window(scrape, window) for window in ("5m", "1h", "2h")] == [0, 130, 30]
    assert {(s.labels["segment"], s.value) for s in scrape.samples("cbpe_segment_window_predictions")} == {("app", 30)}


def test_a_deleted_topic_stops_only_its_own_model(broker, topic, start_monitor):
    doomed = broker.create_topic(partitions=2)
    monitor = start_monitor(kept=model(topic, ["3s", "1h"]), cut_off=model(doomed))
    for partition in 0, 1:
        broker.send(doomed, messages(draw_scores(50)), partition=partition)
    assert_hold(monitor, cut_off=100)

    broker.delete_topic(doomed)
    monitor.scrape_when(lambda scrape: scrape.value("cbpe_kafka_up") == 0)
    broker.grow_topic(topic, partitions=2)
    broker.send(topic, messages(draw_scores(70)), partition=1)
    assert_hold(monitor, kept=70)
    scrape = monitor.scrape_when(lambda scrape: in_window(scrape, "3s") == 0)
    assert [sample.labels["topic"] for sample in scrape.samples("cbpe_kafka_lag_records")] == [topic]
    assert f"cannot read topic {doomed!r}" in monitor.log

    broker.create_topic(name=doomed)
    broker.send(doomed, messages(draw_scores(10)))
    assert_hold(monitor, cut_off=110)
    monitor.scrape_when(lambda scrape: scrape.value("cbpe_kafka_up") == 1)
