"""Through `replay`, and through the real command on the embedded broker."""

import json
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from consumers.kafka.embedded import EmbeddedBroker
from monitor.config import build_config
from monitor.history.database import reading
from monitor.history.reader import Reader
from monitor.history.selection import select
from monitor.replay.driver import Replay
from tests.harness.monitor import Monitor


def metrics(*names):
    return {name: {"function": f"functions.py:{name}"} for name in names}


def test_replay_estimates_realizes_and_checks_them_alike_every_time(functions, caplog):
    folder, rng = functions.parent, np.random.default_rng(0)
    scores = np.r_[rng.beta(0.3, 0.3, 4000), rng.beta(5, 5, 3000)]
    table = pd.DataFrame({"score": scores, "label": rng.binomial(1, scores), "country": rng.choice(["de", "fr"], 7000)})
    table["timestamp"] = 1_767_225_600 + np.arange(7000) * 3.6
    table[:2000].to_csv(folder / "reference.csv")
    table[2000:].to_csv(folder / "rows.csv")
    (folder / "mood").write_text("raises")
    settings = {
        "reference": "reference.csv",
        "windows": ["1h"],
        "refit": False,
        "metrics": metrics("cost", "gap", "moody"),
        "segments": ["country"],
        "segment_metrics": ["cost"],
        "checks": {"gap": {"metric": "realized_gap", "max_rise": 0.05}, "moody": {"metric": "moody", "floor": 1}},
    }
    model = build_config({"models": {"m": settings}}, folder).models["m"]
    replays, outputs = [Replay("m", model, folder / "rows.csv") for _ in range(2)], []
    for replay in replays:
        replay.read()
        outputs.append([each.to_json() for each in replay.evaluations()])
    assert outputs[0] == outputs[1]
    whole, german = outputs[0][:2]
    rows = table[2000:3000]
    costs = (rows.score >= 0.5) * (1 - rows.label) + 25 * (rows.score < 0.5) * rows.label
    assert whole["realized"]["cost"] == whole["latest_realized"]["metrics"]["cost"] == costs.sum()
    assert german["estimated"] == {
        "cost": dict.fromkeys(("value", "lower", "upper"), costs[rows.country == "de"].sum())
    }
    assert whole["absent"] == {"moody": "its function raised RuntimeError: two lines"}
    assert caplog.text.count("has no moody") == len(replays)
    [firing] = replays[0].firings
    assert firing.reading.check == "gap"
    assert firing.reading.reference == pytest.approx(abs(table.label - scores)[:2000].mean(), abs=1e-3)
    assert "RuntimeError" in replays[0].model.watch.readings[1].reason


def test_live_gauges_history_and_checks_never_wait_for_a_function(functions):
    folder, hold = functions.parent, functions.with_name("hold")
    model = {
        "assume_calibrated": True,
        "windows": ["1h", "10m"],
        "predictions": {"topic": "scores"},
        "metrics": metrics("cost") | {"moody": {"function": "functions.py:moody", "timeout": "1h"}},
        "checks": {"cost": {"metric": "cost", "ceiling": 1e6, "window": "1h"}},
    }
    start_s = time.time() - 1800

    def send(at_s):
        broker.send([json.dumps({"score": (0.7, 0.9)[n % 2], "timestamp": at_s}).encode() for n in range(500)])

    def estimated(scrape, name):
        return scrape.value(f"cbpe_estimated_{name}", window="1h")

    def stored():
        with reading(folder / "state") as database:
            found = [row.document for row in Reader(database, select("evaluations", {})).oldest_first()]
        return [each["estimated"] for each in found if {"cost", "moody"} <= each["estimated"].keys()]

    hold.touch()
    with closing(EmbeddedBroker("scores")) as broker, Monitor.from_config(folder, broker.address, {"m": model}) as run:
        send(start_s)
        run.start().scrape_when(lambda scrape: estimated(scrape, "cost"))
        send(start_s + 1500)
        scrape = run.scrape_when(lambda scrape: scrape.value("cbpe_check_value") == pytest.approx(200, abs=1))
        assert estimated(scrape, "cost_lower") < 200 < estimated(scrape, "cost_upper")
        assert estimated(scrape, "moody") is None
        hold.unlink()
        run.scrape_when(lambda scrape: estimated(scrape, "moody") == pytest.approx(800, abs=1))
        first = run.wait_for(stored, 30)[0]
        assert (first["cost"], first["moody"]) == (first["false_positives"], first["true_positives"])

        functions.with_name("mood").write_text("raises")
        send(start_s + 1510)
        scrape = run.scrape_when(lambda scrape: scrape.value("cbpe_custom_metric_failures_total", metric="moody"))
        assert estimated(scrape, "moody") is None and estimated(scrape, "accuracy")
        functions.with_name("mood").unlink()
        run.scrape_when(lambda scrape: estimated(scrape, "moody") == pytest.approx(1200, abs=2))
