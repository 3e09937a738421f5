"""What a monitor needs before it can watch the demo: topics, a reference and a configuration."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewTopic

from consumers.kafka.clients import Clients
from core.errors import InputError
from monitor.demo.scenario import Scenario
from monitor.demo.traffic import LABELS, PREDICTIONS, THRESHOLD, TOPICS, TRIGGERS

_REFERENCE, _REFERENCE_ROWS = "demo-reference.csv", 50_000
_PATIENCE_S = 10
_RETENTION = {"retention.ms": "3600000", "segment.ms": "600000"}  # or a forgotten demo would fill the broker's disk


def create_topics(clients: Clients) -> None:
    admin = clients.admin()
    topics = [NewTopic(name, num_partitions=1, config=_RETENTION) for name in TOPICS]
    for name, creation in admin.create_topics(topics, request_timeout=_PATIENCE_S).items():
        try:
            creation.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise InputError(
                    f"cannot make the topic {name} at {clients.servers}: {clients.describe(error)}"
                ) from None


def write_configuration(folder: Path, scenario: Scenario, brokers: str) -> Path:
    """The reference comes first, so whoever finds the configuration may start."""
    held_out, path = scenario.score_new_rows(_REFERENCE_ROWS, drift=0), folder / "demo.toml"
    topics = {"predictions": PREDICTIONS, "labels": LABELS, "triggers": TRIGGERS}
    template = Template((files("monitor.demo") / path.name).read_text("utf-8"))
    text = template.substitute(topics, brokers=json.dumps(brokers), reference=_REFERENCE, threshold=THRESHOLD)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        rows = np.c_[held_out.scores, held_out.labels]
        np.savetxt(folder / _REFERENCE, rows, "%.9g,%d", header="score,label", comments="")
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return path
