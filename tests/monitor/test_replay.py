import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from monitor import estimate
from monitor.cli.app import main

RNG = np.random.default_rng(0)
START, MINUTE = pd.Timestamp("2026-01-01", tz="UTC"), pd.Timedelta(minutes=1)
PREDICTIONS = pd.DataFrame(
    {"timestamp": START + np.arange(181) * MINUTE, "score": RNG.random(181), "country": RNG.choice(["de", "fr"], 181)}
)
REFERENCE = pd.DataFrame({"score": (scores := RNG.random(1000)), "label": RNG.binomial(1, scores**2)})


@pytest.fixture(autouse=True)
def replay(tmp_path, monkeypatch):
    """Runs the command on a table, and gives its evaluations."""
    monkeypatch.chdir(tmp_path)
    REFERENCE.to_csv("reference.csv", index=False)

    def replay(options, table=PREDICTIONS):
        table.to_csv("fraud.csv", index=False)
        monkeypatch.setattr(sys, "argv", shlex.split(f"cbpe-monitor replay fraud.csv --output out.jsonl {options}"))
        with pytest.raises(SystemExit) as exit_:
            main()
        if exit_.value.code:
            raise exit_.value
        return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]

    return replay


def accuracy(evaluation):
    return evaluation["estimated"]["accuracy"]["value"]


def test_windows_are_half_open_and_run_to_the_first_end_past_the_last_row(replay, capsys):
    evaluations = replay("--assume-calibrated")
    ends = [f"2026-01-01T0{hour}:00:00Z" for hour in (1, 2, 3, 4)]
    assert [(each["end"], each["predictions"]) for each in evaluations] == list(zip(ends, [60, 60, 60, 1], strict=True))
    assert {"model": "fraud", "version": "", "segment": {}, "window": "1h"}.items() <= evaluations[0].items()
    assert f"{accuracy(evaluations[0]):.3f} (" in capsys.readouterr().out


def test_each_window_and_segment_is_of_its_own_rows(replay):
    evaluations = replay("--assume-calibrated --threshold 0.3 --window 50m --window 2h --every 45m --segment country")
    assert len(evaluations) == 5 * 2 * 3
    for each in evaluations:
        end = pd.Timestamp(each["end"])
        rows = PREDICTIONS[PREDICTIONS.timestamp.between(end - pd.Timedelta(each["window"]), end, "left")]
        scores = (rows[rows.country == each["segment"]["country"]] if each["segment"] else rows).score
        assert each["predictions"] == len(scores)
        assert accuracy(each) == pytest.approx(np.where(scores >= 0.3, scores, 1 - scores).mean(), abs=0.002)


def test_the_order_of_rows_and_any_ignored_labels_beside_them_change_nothing(replay):
    shuffled = PREDICTIONS.sample(frac=1, random_state=0).assign(label=1)
    assert replay("--reference reference.csv --ignore-own-labels", shuffled) == replay("--reference reference.csv")


def test_replay_agrees_with_estimate(replay):
    direct = estimate(PREDICTIONS.score, reference_scores=REFERENCE.score, reference_labels=REFERENCE.label)
    (evaluation,) = replay("--reference reference.csv --window 1d")
    assert accuracy(evaluation) == pytest.approx(direct.estimated["accuracy"].value, abs=0.005)


def test_a_gap_has_no_numbers(replay):
    _, gap, *_ = replay("--assume-calibrated", PREDICTIONS.drop(range(60, 120)))
    assert (gap["status"], gap["predictions"], gap["estimated"]) == ("no_data", 0, {})


def test_a_reference_serves_only_the_first_version(replay):
    first, second = replay("--reference reference.csv --window 1d", PREDICTIONS.assign(version=["b"] * 90 + ["a"] * 91))
    assert (first["version"], first["status"], first["estimated"]) == ("a", "no_calibrator", {})
    assert (second["version"], second["status"]) == ("b", "ok")


def test_only_the_window_that_is_mostly_rejected_is_withheld(replay):
    spoilt = PREDICTIONS.assign(score=PREDICTIONS.score.mask(PREDICTIONS.index.isin([5, *range(60, 100)]), 75))
    first, second, *_ = replay("--assume-calibrated", spoilt)
    assert (first["status"], first["predictions"]) == ("ok", 59)
    assert (second["status"], second["estimated"]) == ("mostly_rejected", {})
    assert "40 of 60" in second["reason"]


def test_a_configuration_gives_weights_and_values(replay):
    settings = 'assume_calibrated = true\nwindows = ["1d"]\nvalue_matrix = [[0, -1], [0, 9]]\npredictions.weight = "w"'
    Path("monitor.toml").write_text(f"[models.fraud]\n{settings}")
    (evaluation,) = replay("--config monitor.toml", PREDICTIONS[:2].assign(score=[0.8, 0.1], w=[3, 1]))
    assert evaluation["estimated"]["business_value"]["value"] == pytest.approx(3 * (0.8 * 9 - 0.2) / 4, abs=0.005)


@pytest.mark.parametrize(
    ("options", "changes", "cause"),
    [
        ("", {}, "give --reference"),
        ("--reference absent.csv", {}, "absent.csv does not exist"),
        ("--reference fraud.csv", {}, "no column 'label'"),
        ("--reference fraud.csv", {"label": 0}, "cannot calibrate"),
        ("--reference fraud.csv", {"label": "spam"}, "`positive`"),
        ("--reference reference.csv --assume-calibrated", {}, "not both"),
        ("--assume-calibrated --window 1", {}, "not a duration"),
        ("--assume-calibrated --threshold nan", {}, "threshold"),
        ("--assume-calibrated --segment city", {}, "no column 'city'"),
        ("--assume-calibrated --output fraud.csv", {}, "overwrite"),
        ("--assume-calibrated --output absent/out.jsonl", {}, "cannot write"),
        ("--assume-calibrated", {"score": 75}, "not a probability"),
        ("--assume-calibrated", {"timestamp": "01/02/2026"}, "ISO 8601"),
        ("--assume-calibrated", {"timestamp": ["1980-01-01"] + ["2026-01-01"] * 180}, "stray time"),
    ],
)
def test_a_refusal_is_one_line_and_keeps_the_earlier_output(replay, capsys, options, changes, cause):
    Path("out.jsonl").write_text("earlier")
    with pytest.raises(SystemExit, match="2"):
        replay(options, PREDICTIONS.assign(**changes))
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert Path("out.jsonl").read_text() == "earlier"


def test_files_past_memory_in_any_order_give_the_same_evaluations(replay, monkeypatch, capsys):
    rng = np.random.default_rng(1)
    rows = PREDICTIONS.assign(id=np.arange(181) * 37, label=rng.binomial(1, PREDICTIONS.score))
    final = rows[["id", "label"]].assign(timestamp=rows.timestamp + rng.integers(10, 300, 181) * MINUTE)
    mistaken = final[::5].assign(label=1 - final.label, timestamp=final.timestamp - 5 * MINUTE)
    labels, options = pd.concat([mistaken, final]), "--assume-calibrated --segment country --labels labels.parquet"
    labels.to_parquet("labels.parquet")
    in_memory = replay(options, rows)

    monkeypatch.setattr("monitor.replay.spill.HELD_BYTES", 800)
    for module in "csv_table", "tables":
        monkeypatch.setattr(f"consumers.files.{module}.BATCH_ROWS", 16)
    labels.sample(frac=1, random_state=0).to_parquet("labels.parquet")
    spilled = replay(options, pd.concat([rows, rows[::3]]).sample(frac=1, random_state=0))
    assert "61 repeated" in capsys.readouterr().out
    assert list(map(accuracy, spilled)) == pytest.approx(list(map(accuracy, in_memory)))
    hourly = ((rows.score >= 0.5) == rows.label).groupby(np.arange(181) // 60).mean()
    realized = [each["realized"]["accuracy"] for each in spilled if not each["segment"]]
    assert realized == pytest.approx(hourly.tolist())


def test_an_id_that_too_many_rows_share_is_refused(replay, monkeypatch, capsys):
    monkeypatch.setattr("monitor.replay.recording.MOST_WITH_ONE_ID", 100)
    PREDICTIONS[:1].assign(id=0, label=1).to_csv("labels.csv")
    with pytest.raises(SystemExit, match="2"):
        replay("--assume-calibrated --labels labels.csv", PREDICTIONS.assign(id=0))
    assert "share one id" in capsys.readouterr().err


def test_labels_1_and_2_need_the_positive_one_named(replay, capsys):
    rows = PREDICTIONS.assign(id=range(181))
    rows.assign(label=np.where(rows.score >= 0.5, 2, 1)).to_csv("labels.csv")
    with pytest.raises(SystemExit, match="2"):
        replay("--assume-calibrated --labels labels.csv", rows)
    assert "has the labels '1', '2'; name the positive one" in capsys.readouterr().err
    assert replay("--assume-calibrated --labels labels.csv --positive 2", rows)[0]["realized"]["accuracy"] == 1


def test_local_times_with_their_zone_are_the_same_moments(replay):
    local = PREDICTIONS.timestamp.dt.tz_convert("America/New_York").dt.strftime("%m/%d/%Y %I:%M %p")
    in_new_york = replay("--assume-calibrated --timezone America/New_York", PREDICTIONS.assign(timestamp=local))
    assert in_new_york == replay("--assume-calibrated")


@pytest.mark.parametrize(("table", "options"), [("labels", ""), ("predictions", "--ignore-own-labels")])
def test_a_references_label_column_may_be_named_as_either_topics(replay, table, options):
    REFERENCE.rename(columns={"label": "truth"}).to_csv("named.csv")
    Path("monitor.toml").write_text(f'[models.fraud]\nreference = "named.csv"\n{table}.label = "truth"')
    assert replay(f"--config monitor.toml --window 1h {options}") == replay("--reference reference.csv")


def test_flags_name_the_columns_of_every_file(replay):
    names = {"score": "p", "label": "truth", "id": "order", "timestamp": "at", "version": "release"}
    table = PREDICTIONS.assign(id=range(181), version="r1")
    labels = table[["id", "timestamp"]].assign(label=table.id % 2)
    labels.to_csv("labels.csv", index=False)
    expected = replay("--reference reference.csv --labels labels.csv", table)
    assert expected[0]["version"] == "r1" and expected[0]["realized"]
    labels.rename(columns=names).to_csv("labels.csv", index=False)
    REFERENCE.rename(columns=names).to_csv("reference.csv", index=False)
    flags = "--score p --label truth --id order --timestamp at --version-field release"
    assert replay(f"--reference reference.csv --labels labels.csv {flags}", table.rename(columns=names)) == expected
