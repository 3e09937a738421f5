"""The state through backups, changed settings, a full disk and a standby."""

import resource
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.harness.monitor import COMMAND, Monitor
from tests.kafka.events import (
    draw_scores,
    in_window,
    iso,
    messages,
    model,
    scrape_holding,
)

pytestmark = pytest.mark.kafka


def predictions(ids, seed=0):
    return [{"id": n, "score": score} for n, score in zip(ids, draw_scores(len(ids), seed), strict=True)]


def labels(ids):
    return [{"id": n, "label": n % 2} for n in ids]


def matched(monitor, count):
    scrape = monitor.scrape_when(lambda scrape: scrape.value("cbpe_labels_matched_total") >= count)
    assert scrape.value("cbpe_labels_matched_total") == count


def test_a_backup_of_a_running_monitor_goes_on_where_it_was(broker, topic, start_monitor, tmp_path):
    fraud = model(topic, labels={"topic": (label_topic := broker.create_topic())})
    monitor = start_monitor(fraud=fraud)
    broker.send(topic, predictions(range(300)))
    scrape_holding(monitor, 300)
    subprocess.run([COMMAND, "backup", "monitor.toml", "copy/state"], cwd=tmp_path, check=True)
    assert not list((tmp_path / "state").glob("backup*"))

    broker.delete_records(topic, partition=0, before_offset=300)
    broker.send(topic, predictions(range(300, 400)))
    broker.send(label_topic, labels(range(400)))
    with Monitor.from_config(tmp_path / "copy", broker.address, {"fraud": fraud}) as restored:
        for each in monitor, restored.start():
            scrape_holding(each, 400)
            matched(each, 400)


def test_changed_settings_keep_what_still_applies(broker, topic, start_monitor):
    with_labels = {"labels": {"topic": (label_topic := broker.create_topic())}}
    monitor = start_monitor(fraud=model(topic, **with_labels))
    broker.send(topic, predictions(range(200)))
    scrape_holding(monitor, 200)
    monitor.stop()
    broker.delete_records(topic, partition=0, before_offset=200)

    monitor = start_monitor(fraud=model(topic, fields={"score": "mistaken"}, **with_labels))
    assert in_window(monitor.scrape()) == 0 and "has a new `score`, so it starts afresh" in monitor.log
    monitor.stop()

    monitor = start_monitor(fraud=model(topic, threshold=0.2, **with_labels))
    assert "has a new `threshold`, so its windows and checks start afresh" in monitor.log
    broker.send(label_topic, labels(range(200)))
    matched(monitor, 200)
    broker.send(topic, messages(scores := draw_scores(50, seed=1)))
    scrape = monitor.scrape_when(lambda scrape: in_window(scrape) == 50)
    assert scrape.total("cbpe_estimated_confusion", predicted="1") == pytest.approx(np.sum(scores >= 0.2))
    assert "as the settings changed" in monitor.json("/api/status")["evaluations"][0]["gap"]


def test_a_full_disk_delays_commits_and_loses_nothing(broker, topic, start_monitor, tmp_path):
    monitor = start_monitor(fraud=model(topic, labels={"topic": (label_topic := broker.create_topic())}))
    broker.send(topic, predictions(range(100)))
    scrape_holding(monitor, 100)

    room = (tmp_path / "state" / "state.duckdb.wal").stat().st_size + 20_000
    resource.prlimit(monitor.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    broker.send(topic, predictions(range(100, 5000), seed=1))
    monitor.scrape_when(lambda scrape: scrape.value("cbpe_state_up") == 0)
    broker.send(topic, predictions(range(5000, 5100), seed=2))
    broker.send(label_topic, labels(range(5100)))
    assert monitor.scrape_when(lambda scrape: in_window(scrape) == 5100).value("cbpe_state_up") == 0

    resource.prlimit(monitor.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    matched(monitor, 5100)
    monitor.kill()
    scrape = scrape_holding(monitor.start(), 5100)
    assert scrape.value("cbpe_held_predictions") == 5100 and scrape.value("cbpe_state_up") == 1


def test_a_standby_serves_the_same_but_neither_refits_nor_triggers(broker, topic, tmp_path):
    scores = draw_scores(3000)
    pd.DataFrame({"score": scores, "label": np.random.default_rng(0).binomial(1, scores)}).to_csv(
        tmp_path / "holdout.csv"
    )
    low = {"low": {"metric": "accuracy", "floor": 0.99, "hold": "0s", "window": "1h"}}
    models = {"fraud": model(topic, ["5s", "1h"], reference=str(tmp_path / "holdout.csv"), checks=low)}
    shared = {"calibrators": str(tmp_path / "calibrators"), "triggers": {"topic": broker.create_topic()}}
    for name in "first", "second":
        (tmp_path / name).mkdir()
    with (
        Monitor.from_config(tmp_path / "first", broker.address, models, **shared).launch() as first,
        Monitor.from_config(tmp_path / "second", broker.address, models, standby=True, **shared).start() as second,
    ):
        first.wait_until_ready()
        labelled = [
            each | {"label": int(each["score"] > 0.2 + n % 7 / 30), "timestamp": iso(60 - n / 50)}
            for n, each in enumerate(messages(scores))
        ]
        broker.send(topic, labelled)
        first.scrape_when(lambda scrape: scrape.value("cbpe_triggers_total", type="fired") == 1)
        first.scrape_when(lambda scrape: scrape.value("cbpe_refits_total", outcome="published"))
        number = first.scrape_when(lambda scrape: scrape.value("cbpe_calibrator_version") > 1).value(
            "cbpe_calibrator_version"
        )
        accuracy = first.scrape().value("cbpe_estimated_accuracy", window="1h")
        first.kill()
        scrape = second.scrape_when(lambda scrape: (scrape.value("cbpe_calibrator_version") or 0) >= number)
    assert scrape.value("cbpe_standby") == scrape.value("cbpe_check_firing") == 1
    assert scrape.value("cbpe_estimated_accuracy", window="1h") == pytest.approx(accuracy)
    assert scrape.total("cbpe_refits_total") == scrape.total("cbpe_triggers_total") == 0
