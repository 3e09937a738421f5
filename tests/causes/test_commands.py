"""Features and causes through the decoder and the real commands."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from consumers.files.reading import read_rows
from consumers.schema import Fields, Schema
from core.rows import Rows
from monitor.cli.app import main
from tests.causes.world import draw, in_country
from tests.harness.browser import Tab, chromium
from tests.kafka.events import assert_promtool_accepts, model, scrape_holding

START_S = 1_767_225_600
NAMED = "--segment country --feature amount --feature device"


def table_of(rows):
    country, device = (np.array(each.names)[each.codes] for each in (rows.segments[0], rows.features[1].texts))
    columns = {"timestamp": START_S + rows.times_ms / 1000, "score": rows.scores[:, 0], "label": rows.labels}
    return pd.DataFrame(columns | {"country": country, "amount": rows.features[0].numbers, "device": device})


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table_of(draw(0, 10_000)).to_parquet("reference.parquet")

    def command(words):
        monkeypatch.setattr(sys, "argv", shlex.split(f"cbpe-monitor {words}"))
        with pytest.raises(SystemExit) as exit_:
            main()
        assert not exit_.value.code

    return command


def write_incident(name="de"):
    hours = [
        draw(1 + hour, 4000, hour, weak=(lambda c, _: np.isin(c, ["de", "us"])) if hour >= 3 else None)
        for hour in range(6)
    ]
    table = table_of(Rows.joined(hours)).drop(columns="label")
    table.replace({"country": {"de": name, "us": name}}).to_csv("fraud.csv", index=False)


def features_of(path, messages, paths, categorical=(), **fields):
    path.write_text("".join(json.dumps({"timestamp": START_S} | each) + "\n" for each in messages))
    found = read_rows(path, Schema(Fields(**fields), features=paths, categorical=categorical), ("timestamp",))
    rows = Rows.joined(list(found.batches()))
    assert not found.rejected
    return [
        [
            (each.texts and each.texts.names[each.texts.codes[row]]) or (None if np.isnan(n) else n)
            for row, n in enumerate(each.numbers)
        ]
        for each in rows.features
    ]


def test_no_value_of_a_feature_rejects_a_prediction(tmp_path):
    given = [1.5, 2, True, "False", "3.5", "tv", None, "", float("nan"), float("-inf"), 10**30, [1], {"a": 1}]
    messages = [{"score": 0.5, "in": {"x": each}} for each in given] + [{"score": 0.5, "in": 7}, {"score": 0.5}]
    odd = ["(not a single value)"] * 2
    (found,) = features_of(tmp_path / "all.jsonl", messages, ("in.x",))
    assert found == [1.5, 2, 1, 0, 3.5, "tv", None, None, None, -1e300, 1e30, *odd, None, None]
    for message, expected in zip(messages, found, strict=True):  # whatever else is in its batch
        assert features_of(tmp_path / "one.jsonl", [message, messages[-1]], ("in.x",))[0][0] == expected


def test_numbers_can_be_names(tmp_path):
    messages = [{"score": 0.5, "zip": each} for each in (10115, "10115", 75001.0, None)]
    assert features_of(tmp_path / "a.jsonl", messages, ("zip",), ("zip",)) == [["10115", "10115", "75001", None]]


def test_a_feature_may_be_by_row_or_by_message(tmp_path):
    messages = [{"p": [0.1, 0.2], "x": [1, 2], "app": "a"}, {"p": [0.3, 0.4], "x": [1, 2, 3], "app": "b"}]
    found = features_of(tmp_path / "a.jsonl", messages, ("x[*]", "app"), score="p[*]")
    assert found == [[1, 2, None, None], ["a", "a", "b", "b"]]


@pytest.mark.parametrize(
    ("options", "against"), [("--assume-calibrated", "earlier"), ("--reference reference.parquet", "reference")]
)
def test_replay_says_why_a_check_fired(command, capsys, options, against):
    write_incident()
    command(f"replay fraud.csv {options} {NAMED} --feature typo --window 1h --output out.jsonl")
    whole = [each for each in map(json.loads, Path("out.jsonl").read_text().splitlines()) if not each["segment"]]
    assert not any(cause["field"] == "country" for each in whole[:3] for cause in each["causes"])
    for each in whole[3:]:
        assert {"field": "country", "value": "de", "against": against}.items() <= each["causes"][0].items()
    assert whole[-1]["features"]["typo"]["missing"] == 1
    assert ("drift" in whole[-1]["features"]["amount"]) == (against == "reference")
    assert "rows where country is de account for" in capsys.readouterr().out


@pytest.mark.services
def test_the_report_shows_causes_as_text(command, tmp_path):
    write_incident("<b>de</b>")
    command(f"replay fraud.csv --reference reference.parquet {NAMED} --window 1h --report report.html")
    with chromium() as browser:
        tab = Tab(browser, "file://")
        tab.page.goto((tmp_path / "report.html").as_uri())
        assert "country: <b>de</b>" in tab.page.get_by_label("Why it moved").locator("tbody th").first.inner_text()
        assert tab.page.get_by_label("Inputs").locator("tbody tr").count() == 2
        assert not tab.faults


@pytest.mark.kafka
def test_a_running_monitor_explains_with_a_stored_calibrator(command, tmp_path, broker, topic, start_monitor):
    named = {"segments": ["country"], "features": ["amount", "device"]}
    Path("own.toml").write_text("[models.fraud]\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in named.items()))
    command("calibrate reference.parquet --config own.toml")
    messages = table_of(draw(1, 6000, weak=in_country("jp"))).drop(columns=["label", "timestamp"]).to_dict("records")
    broker.send(topic, [*messages[:2999], {"score": 0.9, "country": "de", "amount": {"cents": 1}}])
    monitor = start_monitor(fraud=model(topic, **named, assume_calibrated=False))
    scrape_holding(monitor, 3000)
    assert monitor.stop() == 0
    broker.send(topic, messages[3000:])
    scrape = scrape_holding(monitor.start(), 6000)

    assert scrape.value("cbpe_feature_missing_ratio", feature="device") == 1 / 6000
    assert scrape.value("cbpe_feature_unseen_ratio", feature="amount") >= 1 / 6000
    assert scrape.value("cbpe_feature_drift", feature="amount") < 0.05
    assert_promtool_accepts(scrape.text)
    path = "/api/causes?model=fraud&version=&window=1h"
    found = monitor.json(f"{path}&metric=roc_auc")
    assert [(each["value"], each["metric"]) for each in found["causes"]] == [("jp", "estimated_roc_auc")]
    assert monitor.status(f"{path}&metric=luck") == 400
