"""The real commands on Apache Kafka."""

import json
import subprocess
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from monitor.history.api import history_document
from tests.harness.monitor import COMMAND, Monitor
from tests.kafka.events import draw_scores, model

pytestmark = pytest.mark.kafka


def test_a_kill_leaves_no_hole_and_late_labels_fill_in(broker, tmp_path):
    topic, labels_topic, start_s = broker.create_topic(1), broker.create_topic(1), time.time() // 60 * 60 - 1200
    scores, truth = (drawn := draw_scores(6000)), np.random.default_rng(1).binomial(1, drawn)
    pd.DataFrame({"score": scores, "label": truth}).to_csv(tmp_path / "holdout.csv")
    times = [datetime.fromtimestamp(start_s + n / 10, UTC).isoformat() for n in range(6000)]
    sent = [{"id": n, "timestamp": times[n], "score": scores[n]} for n in range(6000)]
    settings = model(topic, ["1m"], reference="holdout.csv", labels={"topic": labels_topic}, tags={"team": "risk"})

    def rows():
        return history_document(tmp_path / "state", {})["evaluations"]

    broker.send(topic, sent[:3300])
    with Monitor.from_config(tmp_path, broker.address, {"fraud": settings}) as monitor:
        monitor.start().wait_for(lambda: len(rows()) >= 5)
        monitor.kill()
        before = rows()
        broker.send(topic, sent[3300:])
        monitor.start().wait_for(lambda: len(rows()) >= 10)
        broker.send(labels_topic, [{"id": n, "label": int(label)} for n, label in enumerate(truth)])
        monitor.wait_for(lambda: all("realized" in row for row in rows()))
        command = [COMMAND, "history", "monitor.toml", "--format", "jsonl", "--tag", "team=risk"]
        printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
        assert monitor.stop() == 0

    after = [json.loads(line) for line in printed.splitlines()]
    assert [(row["predictions"], row["status"], row["calibrator"]) for row in after] == [(600, "ok", 1)] * 10
    assert [row["estimated"] for row in after[:5]] == [row["estimated"] for row in before]
    accuracy = ((scores >= 0.5) == truth).reshape(10, 600).mean(axis=1)
    assert [row["realized"]["accuracy"] for row in after] == pytest.approx(accuracy)
