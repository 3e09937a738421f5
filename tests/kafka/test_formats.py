"""What real producers send, through Kafka and the real command."""

import json

import numpy as np
import pytest

from tests.consumers.registry.protos import Prediction
from tests.harness.monitor import Monitor
from tests.harness.registry import local_registry
from tests.kafka.events import assert_estimates, draw_scores, in_window, model, rejected
from tests.oracles import binary_metrics

pytestmark = pytest.mark.kafka

SCORES = draw_scores(120).round(2)
LABELS = (np.random.default_rng(1).random(len(SCORES)) < SCORES).astype(int)


def avro_of(**types):
    return {"type": "record", "name": "P", "fields": [{"name": name, "type": kind} for name, kind in types.items()]}


def send(broker, topic, records):
    producer = broker.producer()
    for value, headers in records:
        producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, headers=headers)
    assert not producer.flush(30)


def assert_all_joined(monitor, name):
    def is_joined(scrape):
        labelled = scrape.value("cbpe_labelled_ratio", model=name, window="1h")
        return labelled == 1 and in_window(scrape, model=name) == len(SCORES)

    scrape, realized = monitor.scrape_when(is_joined), binary_metrics(LABELS, SCORES)
    assert_estimates(
        scrape, {each: realized[each] for each in ("accuracy", "f1", "roc_auc")}, family="cbpe_realized", model=name
    )
    assert not rejected(scrape, model=name)


def test_avro_and_protobuf_wait_out_a_registry_outage_and_lose_nothing(broker, topic, tmp_path):
    truth, dead = broker.create_topic(), broker.create_topic()
    with local_registry() as registry:
        first = registry.avro(avro_of(id="long", score="float"))
        evolved = registry.avro(avro_of(note="string", score="double", id="string"), in_header=True)
        proto, label = registry.protobuf(Prediction), registry.avro(avro_of(id="double", label=["null", "boolean"]))
        rows = list(enumerate(SCORES.tolist()))
        before = [first({"id": n, "score": score}) for n, score in rows[:40]]
        during = [evolved({"note": "", "id": str(n), "score": score}) for n, score in rows[40:80]]
        during += [proto(Prediction(id=str(n), score=score)) for n, score in rows[80:]]
        labels = [label({"id": float(n), "label": bool(each)}) for n, each in enumerate(LABELS)]
        models = {"fraud": model(topic, fields={"label": ""}, labels={"topic": truth}, refit=False)}
        settings = {"registry": {"url": registry.url}, "dead_letters": dead}
        with Monitor.from_config(tmp_path, broker.address, models, **settings) as monitor:
            monitor.start()
            send(broker, topic, before)
            monitor.scrape_after(40)

            registry.failure = 503, ""
            send(broker, topic, during)
            send(broker, truth, labels)
            waiting = monitor.scrape_when(lambda scrape: scrape.value("cbpe_stale", model="fraud") == 1)
            assert (waiting.total("cbpe_predictions_total"), rejected(waiting)) == (40, 0)

            registry.failure = None
            assert_all_joined(monitor, "fraud")
            assert "registry" in monitor.log
    assert not broker.records(dead)


def test_presets_share_a_topic_and_join_labels_that_are_spelled_otherwise(broker, topic, start_monitor):
    def logged(service, kind, number, score):
        headers = {"ce_type": f"org.kubeflow.serving.inference.{kind}", "ce_inferenceservicename": service}
        return {"predictions": [[1 - score, score]]}, headers | {"ce_id": str(number)}

    def change(number, has_left):
        return {"op": "u", "after": {"request": float(number), "has_left": has_left}, "source": {}}, None

    labels = {"topic": broker.create_topic(), "preset": "debezium", "id": "request", "label": "has_left"}
    monitor = start_monitor(
        churn=model(topic, fields={"preset": "kserve"}, labels=labels, refit=False),
        other=model(topic, fields={"preset": "kserve", "served_as": "other-prod"}),
    )
    kinds = ("churn", "request"), ("churn", "response"), ("other-prod", "response")
    send(broker, topic, [logged(*kind, *row) for row in enumerate(SCORES.tolist()) for kind in kinds])
    spelled = np.where(LABELS, "TRUE", "0.0").tolist()
    send(broker, labels["topic"], [change(n, each) for n, label in enumerate(spelled) for each in (None, label)])

    assert_all_joined(monitor, "churn")
    monitor.scrape_after(len(SCORES), model="other")
