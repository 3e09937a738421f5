"""The real command on Apache Kafka: triggers, and the example."""

import json
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka
from cloudevents.core.formats.json import JSONFormat

from tests.harness.monitor import Monitor
from tests.harness.process import Process, free_address
from tests.kafka.events import draw_scores, iso, messages, model

pytestmark = pytest.mark.kafka

EXAMPLE = Path(__file__).parents[2] / "examples" / "retrain"
GOOD, BAD = (0.2, 0.2), (20, 20)


def waiting(scrape, destination):
    return scrape.value("cbpe_trigger_outbox_events", destination=destination)


def test_one_trigger_outlives_a_kill_and_a_dead_webhook(broker, topic, tmp_path, receiver):
    hook, triggers = receiver(lambda event: (503, {})), broker.create_topic(1)
    check = {"metric": "accuracy", "floor": 0.8, "hold": "0s"}
    models = {"fraud": model(topic, ["1m"], checks={"low": check}, tags={"team": "risk"})}
    settings = {"topic": triggers, "webhooks": {"ci": hook.settings}}
    broker.send(topic, messages(draw_scores(400, shape=BAD), timestamp=iso(180)))

    with Monitor.from_config(tmp_path, broker.address, models, triggers=settings) as monitor:
        monitor.start().scrape_when(lambda scrape: waiting(scrape, "ci") == 1 and waiting(scrape, "kafka") == 0)
        monitor.wait_for(lambda: hook.requests)
        monitor.kill()
        broker.send(topic, messages(draw_scores(400, shape=GOOD)))
        monitor.start().scrape_when(lambda scrape: waiting(scrape, "ci") == 2)
        hook.answer = lambda event: (204, {})
        scrape = monitor.scrape_when(lambda scrape: waiting(scrape, "ci") == waiting(scrape, "kafka") == 0)
        assert monitor.stop() == 0

    fired, cleared = hook.accepted
    assert fired == hook.requests[0].event and fired["data"]["tags"] == {"team": "risk"}
    assert (cleared["data"]["fired_id"], cleared["data"]["reason"]) == (fired["id"], "recovered")
    assert [scrape.value("cbpe_triggers_total", type=kind) for kind in ("fired", "cleared")] == [1, 1]
    assert "hidden" not in monitor.log + scrape.text
    parsed = (
        from_kafka(KafkaMessage(dict(m.headers()), m.key(), m.value()), JSONFormat()) for m in broker.records(triggers)
    )
    assert list({event.get_id(): event.get_data() for event in parsed}.items()) == [
        (event["id"], event["data"]) for event in (fired, cleared)
    ]


def test_the_example_retrains_once_and_recovers(broker, tmp_path):
    folder, address = (
        shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("state", "w*")),
        free_address(),
    )
    config = folder / "monitor.toml"
    config.write_text(f'listen = "{address}"\n' + config.read_text().replace("localhost:9092", broker.address))

    def accuracy(scrape, is_retrained):
        samples = scrape.samples("cbpe_estimated_accuracy")
        return next((each.value for each in samples if (each.labels["version"] != "v1") == is_retrained), None)

    with ExitStack() as stack:

        def launch(name, *arguments):
            return stack.enter_context(
                Process([sys.executable, folder / name, *arguments], folder / f"{name}.log")
            ).launch()

        serving = launch("serve.py", "--shift-after", "0")
        serving.wait_for(lambda: "published v1" in serving.log)
        retraining = launch("retrain.py")
        monitor = stack.enter_context(Monitor(folder, address, ["run", config])).start()
        monitor.scrape_when(lambda scrape: (accuracy(scrape, False) or 1) < 0.65)
        retraining.wait_for(lambda: "the incident of v1 is over: retired" in retraining.log)
        scrape = monitor.scrape_when(lambda scrape: accuracy(scrape, True))
        assert accuracy(scrape, True) > 0.83
        assert scrape.value("cbpe_triggers_total", type="fired") == 1

        fired, _ = broker.records("fraud-retrain")
        broker.send("fraud-retrain", [json.loads(fired.value())])
        retraining.wait_for(lambda: "already handled" in retraining.log)
        assert retraining.log.count("published") == 1
