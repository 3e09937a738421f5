import json
import time
import tomllib
from dataclasses import dataclass

import pytest
import tomli_w
from confluent_kafka import Producer

from consumers.kafka.embedded import EmbeddedBroker
from monitor.config import load_config
from monitor.dry_run.command import dry_run
from monitor.dry_run.sampling import Limits


@dataclass
class Outcome:
    works: bool
    text: str

    @property
    def suggested(self):
        toml = self.text.partition("Suggested settings")[2].partition(":\n")[2].rpartition("\n\n")[0]
        return tomllib.loads(toml).get("models", {}).get("churn", {})


class Bench:
    """An embedded broker with the topics `scores` and `truth`, and a model that reads them."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys, self.broker = folder, capsys, EmbeddedBroker("scores", "truth")
        self._producer = Producer({"bootstrap.servers": self.broker.address, "linger.ms": 1, "batch.num.messages": 500})
        self.now_ms = int(time.time() * 1000)

    def send(self, topic, messages, age_ms=0):
        """Each is a value, or a value with headers and perhaps a key. They go to the partitions in turn."""
        for n, each in enumerate(messages):
            value, headers, key = (*each, None)[:3] if isinstance(each, tuple) else (each, None, None)
            value = value if isinstance(value, bytes) else json.dumps(value)
            self._producer.produce(topic, value, key, n % 4, timestamp=self.now_ms - age_ms, headers=headers or [])
        assert not self._producer.flush(30)

    def write(self, top=None, **model):
        model = ({} if "reference" in model else {"assume_calibrated": True}) | model
        model["predictions"] = {"topic": "scores"} | model.get("predictions", {})
        model |= {"labels": {"topic": "truth"} | model["labels"]} if "labels" in model else {}
        document = {"kafka": {"bootstrap.servers": self.broker.address}, "models": {"churn": model}} | (top or {})
        (path := self.folder / "monitor.toml").write_text(tomli_w.dumps(document))
        return path

    def check(self, top=None, records=200, search=100_000, **model):
        works = dry_run(load_config(self.write(top, **model)), Limits(records, search, 60), {})
        return Outcome(works, self._capsys.readouterr().out)


@pytest.fixture
def bench(tmp_path, capsys):
    made = Bench(tmp_path, capsys)
    yield made
    made._producer.close()
    made.broker.close()
