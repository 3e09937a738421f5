"""From Kafka to a receiver and a retrain trigger, with the default checks and the shipped rules and routes."""

import json
import threading
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from monitor.demo.scenario import Scenario
from tests.harness.broker import deliver
from tests.harness.monitor import Monitor
from tests.harness.prometheus import Alertmanager, Prometheus, webhook_receiver
from tests.kafka.events import messages, model

pytestmark = [pytest.mark.kafka, pytest.mark.services]

VERSION = '="v1" <b>\\\n'


@contextmanager
def streaming(scenario, producer, topic):
    """Yields an event; the inputs have drifted while it is set."""
    drifted, done = threading.Event(), threading.Event()

    def send():
        while not done.wait(0.1):
            scores = scenario.score_new_rows(200, drift=float(drifted.is_set())).scores
            deliver(producer, topic, messages(scores, version=VERSION))

    (sender := threading.Thread(target=send)).start()
    try:
        yield drifted
    finally:
        done.set()
        sender.join()


def published(broker, topic):
    with closing(Consumer(broker.client_properties | {"group.id": "test"})) as consumer:
        _, end = consumer.get_watermark_offsets(TopicPartition(topic, 0))
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        return [json.loads(message.value()) for message in consumer.consume(end, timeout=30)]


def test_a_fall_pages_and_triggers_once_even_across_a_restart_and_both_clear(broker, topic, tmp_path):
    scenario, triggers = Scenario(), broker.create_topic()
    held_out = scenario.score_new_rows(50_000, drift=0)
    np.savetxt(
        tmp_path / "reference.csv",
        np.c_[held_out.scores, held_out.labels],
        "%.9g,%d",
        header="score,label",
        comments="",
    )
    models = {"fraud": model(topic, windows=["3s"], reference="reference.csv")}

    with ExitStack() as running:
        url, received = running.enter_context(webhook_receiver())
        monitor = running.enter_context(
            Monitor.from_config(tmp_path, broker.address, models, triggers={"topic": triggers})
        ).launch()
        alertmanager = running.enter_context(Alertmanager(tmp_path, url)).start()
        prometheus = running.enter_context(Prometheus(tmp_path, [monitor.address], alertmanager.address)).start()
        monitor.wait_until_ready()
        drifted = running.enter_context(streaming(scenario, broker.producer(), topic))

        def shows(query):
            return monitor.wait_for(lambda: prometheus.query(query), every_s=0.25)

        shows('cbpe_check_state{check="estimated_accuracy", state="ok"}')
        assert not received and not published(broker, triggers)

        drifted.set()
        monitor.wait_for(lambda: received and len(received[-1]["alerts"]) == 2)
        (fired,) = monitor.wait_for(lambda: published(broker, triggers))

        pages = len(received)
        assert monitor.stop() == 0
        prometheus.wait_for(lambda: prometheus.query("absent(job_check:cbpe_check_firing:max)"), every_s=0.25)
        monitor.start()
        shows("sum(job_check:cbpe_check_firing:max) == 2")
        assert len(received) == pages

        drifted.clear()
        monitor.wait_for(lambda: received[-1]["status"] == "resolved")
        monitor.wait_for(lambda: len(published(broker, triggers)) > 1)
        assert monitor.stop() == 0

    assert [each["status"] for each in received] == ["firing"] * (len(received) - 1) + ["resolved"]
    assert len({each["groupKey"] for each in received}) == 1 and received[0]["receiver"] == "page"
    paged = [alert["labels"] for alert in received[pages - 1]["alerts"]]
    assert {(each["alertname"], each["model"], each["version"]) for each in paged} == {
        ("CbpeCheckFiring", "fraud", VERSION)
    }
    assert {each["check"] for each in paged} == {"estimated_accuracy", "estimated_roc_auc"}
    assert [event["type"] for event in published(broker, triggers)] == ["cbpe.retrain.fired", "cbpe.retrain.cleared"]
    assert (fired["data"]["model"], fired["data"]["version"]) == ("fraud", VERSION)
