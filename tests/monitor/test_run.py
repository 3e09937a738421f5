"""The real command, on the embedded broker."""

import json
import re
import shlex
import subprocess
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from consumers.kafka.embedded import EmbeddedBroker
from tests.harness.monitor import COMMAND, Monitor, http_get
from tests.harness.process import accepts_connections, free_address

PATIENCE_S = 20


@pytest.fixture
def embedded():
    with closing(EmbeddedBroker("scores")) as broker:
        yield broker


def monitor_for(folder, embedded, **settings):
    model = {"windows": ["1h"], "predictions": {"topic": "scores"}} | settings
    return Monitor.from_config(folder, embedded.address, {"fraud model": model})


def send(embedded, count, **fields):
    """Scores that average 0.8. Constant ones would be withheld as broken."""
    embedded.send([json.dumps({"score": (0.79, 0.81)[n % 2]} | fields).encode() for n in range(count)])


def evaluation_of(monitor, predictions, version="", **expected):
    """Waits for the version's evaluation to have this many predictions, and any other fields given."""
    wanted = {"predictions": predictions, "version": version} | expected

    def matching():
        evaluations = json.loads(http_get(monitor.address, "/api/status")[1])["evaluations"]
        return next((each for each in evaluations if wanted.items() <= each.items()), None)

    return monitor.wait_for(matching, PATIENCE_S)


def test_a_version_is_estimated_only_by_a_calibrator_of_its_own(tmp_path, embedded):
    scores = (rng := np.random.default_rng(0)).random(20_000)
    pd.DataFrame({"score": scores, "label": rng.binomial(1, scores**2)}).to_csv(tmp_path / "holdout.csv")
    with monitor_for(tmp_path, embedded) as monitor:
        send(embedded, 50, version="it's v1")
        advice = evaluation_of(monitor.start(), 50, "it's v1", status="no_calibrator")["reason"]
        assert "cbpe_estimated" not in monitor.scrape().text
        assert advice in monitor.log

        _, *arguments = shlex.split(
            re.search("`(.+?)`", advice)[1].replace("HOLDOUT_FILE", str(tmp_path / "holdout.csv"))
        )
        subprocess.run([COMMAND, *arguments], cwd=tmp_path.parent, check=True)
        accuracy = evaluation_of(monitor, 50, "it's v1", status="ok")["estimated"]["accuracy"]["value"]
        assert accuracy == pytest.approx(0.8**2, abs=0.02)

        send(embedded, 30, version="v2")
        assert evaluation_of(monitor, 30, "v2")["status"] == "no_calibrator"

        (good,) = (tmp_path / "state" / "calibrators").rglob("*1.json")
        good.with_name(good.name.replace("1.json", "2.json")).write_text(good.read_text()[:100])
        monitor.scrape_when(lambda scrape: scrape.value("cbpe_calibrator_store_errors_total"), timeout_s=PATIENCE_S)
        send(embedded, 10, version="it's v1")
        kept = evaluation_of(monitor, 60, "it's v1")
        assert (kept["calibrator"], kept["estimated"]["accuracy"]["value"]) == (1, pytest.approx(accuracy))
        assert monitor.stop() == 0
        assert "Traceback" not in monitor.log


def test_the_estimate_is_withheld_for_as_long_as_most_records_are_rejected(tmp_path, embedded):
    with monitor_for(tmp_path, embedded, assume_calibrated=True) as monitor:
        send(embedded, 100, score=80)
        monitor.start().scrape_when(lambda scrape: scrape.value("cbpe_rejected_total", reason="bad_score") == 100)
        assert "not a probability" in evaluation_of(monitor, 0, status="mostly_rejected")["reason"]
        assert len(re.findall(r"rejected scores partition \d+ offset \d+", monitor.log)) == 1

        send(embedded, 5)
        assert evaluation_of(monitor, 5)["status"] == "mostly_rejected"
        send(embedded, 200)
        assert evaluation_of(monitor, 205)["status"] == "ok"
        send(embedded, 200, score=80)
        assert evaluation_of(monitor, 205, status="mostly_rejected")["estimated"] == {}


def test_a_version_is_evaluated_again_only_when_its_own_rows_change(tmp_path, embedded):
    with monitor_for(tmp_path, embedded, assume_calibrated=True, windows=["1m"]) as monitor:
        monitor.start()
        send(embedded, 50, version="quiet")
        before = evaluation_of(monitor, 50, "quiet")
        time.sleep(1.1)  # into the next pane, which would show in `end`
        send(embedded, 30, version="busy")

        assert evaluation_of(monitor, 30, "busy")["end"] > before["end"]
        assert evaluation_of(monitor, 50, "quiet") == before


def test_sigterm_ends_the_wait_for_a_broker(tmp_path):
    models = {"fraud": {"assume_calibrated": True, "predictions": {"topic": "scores"}}}
    with Monitor.from_config(tmp_path, free_address(), models).launch() as monitor:
        monitor.wait_for(lambda: accepts_connections(monitor.address))
        assert (monitor.status("/healthz"), monitor.status("/readyz")) == (200, 503)
        assert (monitor.stop(), monitor.log) == (0, "")
