import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from scipy.stats import kstest
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from consumers.schema import Fields, Schema
from core.errors import InputError
from monitor.calibration.references import read_reference
from monitor.calibration.store import CalibratorStore
from monitor.cli.calibrate import calibrate, calibrators

APP = typer.Typer()
APP.command()(calibrate)
APP.add_typer(calibrators, name="calibrators")

RNG = np.random.default_rng(0)
SCORES = RNG.random(3000)
TABLE = pd.DataFrame({"score": SCORES, "label": (RNG.random(3000) < SCORES**3).astype(int)})


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("holdout.csv", index=False)
    return CalibratorStore(tmp_path / "state" / "calibrators")


def run(command):
    result = CliRunner().invoke(APP, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def figures(output, name):
    return [float(figure) for figure in re.search(rf"{name} +(\S+) +(\S+)", output).groups()]


def test_it_reports_before_and_after_and_stores_the_fit(store):
    output = run("calibrate holdout.csv --model m --knots 5")
    expected = [log_loss(TABLE.label, SCORES), log_loss(TABLE.label, SCORES**3)]
    assert figures(output, "log loss") == pytest.approx(expected, abs=0.003)
    assert figures(output, "calibration error") == pytest.approx([0.25, 0], abs=0.025)
    (stored,) = store.history("m", "")
    assert stored.calibrator.calibrate(np.array([[0.8]])) == pytest.approx(0.8**3, abs=0.04)
    assert len(stored.calibrator.curves[0].knots) == 5 and stored.digest


def test_a_dry_run_needs_no_model_and_writes_nothing():
    assert "log loss" in run("calibrate holdout.csv --dry-run")
    with pytest.raises(InputError, match="--config or --model"):
        run("calibrate holdout.csv")
    assert not Path("state").exists()


def test_the_configuration_gives_the_store_and_the_fields():
    Path("monitor.toml").write_text('calibrators = "elsewhere"\n[models.fraud.predictions]\nscore = "p"')
    words = pd.DataFrame({"p": SCORES, "label": TABLE.label.map({0: "ok", 1: "bad"})})
    words.to_parquet("words.parquet")
    with pytest.raises(InputError, match="positive"):
        run("calibrate words.parquet --config monitor.toml")
    run("calibrate words.parquet --config monitor.toml --positive bad --model-version 7")
    assert CalibratorStore("elsewhere").models() == [("fraud", "7")]


def test_each_version_in_the_file_gets_its_own_and_none_is_guessed(store):
    TABLE.assign(version=["a"] * 1000 + ["b"] * 2000).to_csv("versions.csv", index=False)
    run("calibrate versions.csv --model m")
    assert [store.load("m", version, 1).calibrator.rows for version in "ab"] == [1000, 2000]
    for command in ("calibrate holdout.csv --model m", "calibrators pin 1"):
        with pytest.raises(InputError, match="--model-version"):
            run(command)


def test_multiclass(store):
    scores = np.random.default_rng(1).dirichlet(np.ones(3), 300)
    table = pd.DataFrame(scores, columns=["score_x", "score_y", "score_z"]).assign(label=list("xyz") * 100)
    table.to_csv("three.csv", index=False)
    assert figures(run("calibrate three.csv --model m"), "log loss")[1] == pytest.approx(np.log(3), abs=0.03)
    assert store.load("m", "", 1).calibrator.classes == ("x", "y", "z")


def test_a_single_positive_is_fitted_but_not_judged():
    TABLE.assign(label=[1] + [0] * 2999).to_csv("rare.csv", index=False)
    assert "Too few rows to judge" in run("calibrate rare.csv --model m")


def test_list_roll_back_pin_and_unpin():
    def states():
        return re.findall(r"(\d) +(pinned|in use)", run("calibrators list"))

    with pytest.raises(InputError, match="has no calibrator"):
        run("calibrators list")
    for _ in range(2):
        run("calibrate holdout.csv --model m --reason 'new quarter'")
    assert states() == [("2", "in use")] and "3,000 rows  new quarter" in run("calibrators list")
    run("calibrators rollback")
    assert "not in use while 1 is pinned" in run("calibrate holdout.csv --model m")
    run("calibrators pin 2")
    assert states() == [("2", "pinned")]
    run("calibrators unpin")
    assert states() == [("3", "in use")]
    next(Path().rglob("00000003.json")).write_text("")
    assert states() == [("2", "in use")] and "damaged" in run("calibrators list")


def test_the_commands_load_without_numpy():
    script = "import sys, monitor.cli.calibrate; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def test_the_report_does_not_depend_on_the_order_of_rows():
    TABLE.sample(frac=1, random_state=0).to_csv("shuffled.csv")
    assert run("calibrate shuffled.csv --dry-run") == run("calibrate holdout.csv --dry-run")


def test_a_typo_is_not_a_negative():
    words = TABLE.label.map({0: "ok", 1: "Fraud"})
    TABLE.assign(label=words.mask(TABLE.index == 7, "fruad")).to_csv("typo.csv")
    with pytest.raises(InputError, match=r"'fruad' \(1\); mend"):
        run("calibrate typo.csv --dry-run --positive fraud")
    TABLE.assign(label=words.mask(TABLE.index == 7, " OK").mask(TABLE.index == 8, "N/A")).to_csv("loose.csv")
    assert "2,999 rows" in run("calibrate loose.csv --dry-run --positive fraud")


def test_a_huge_reference_is_sampled_evenly_and_a_small_version_kept_whole(monkeypatch):
    monkeypatch.setattr("monitor.calibration.references.MOST_ROWS", 1000)
    monkeypatch.setattr("consumers.files.tables.BATCH_ROWS", 200)
    TABLE.sort_values("score").assign(version=["small"] * 100 + ["large"] * 2900).to_parquet("huge.parquet")
    small, large = read_reference(Path("huge.parquet"), Schema(Fields()))
    assert len(small.rows) == 100 and 600 < len(large.rows) <= 900
    assert kstest(large.rows.scores[:, 0], np.sort(SCORES)[100:]).pvalue > 0.01


def test_a_reference_keeps_decisions_and_segments_where_it_has_them():
    schema = Schema(Fields(prediction="chosen"), segments=("country", "channel"))
    TABLE.assign(country="de").to_csv("some.csv")
    TABLE.assign(country="de", Channel="web", chosen=SCORES > 0.9).to_csv("all.csv")
    (some,), (every,) = (read_reference(Path(name), schema) for name in ("some.csv", "all.csv"))
    assert (some.rows.predicted, list(some.baseline.fields)) == (None, [("segment", "country")])
    assert [each.names for each in every.rows.segments] == [["de"], ["web"]]
    np.testing.assert_array_equal(every.rows.predicted, SCORES > 0.9)


@pytest.mark.parametrize(("scale", "scores"), [("percent", SCORES * 100), ("logit", np.log(SCORES / (1 - SCORES)))])
def test_a_reference_must_be_on_the_models_scale(scale, scores):
    TABLE.assign(score=scores).to_csv("scaled.csv")
    (reference,) = read_reference(Path("scaled.csv"), Schema(Fields(scale=scale)))
    assert reference.rows.scores[:, 0] == pytest.approx(SCORES)
    with pytest.raises(InputError, match="only scores from 0 to 1"):
        read_reference(Path("holdout.csv"), Schema(Fields(scale=scale)))


def test_a_refusal_early_in_a_large_file_ends_the_process():
    Path("large.csv").write_text("score,label\nhigh,1\n" + "0.5000000000000000000000000000,1\n" * 600_000)
    command = [sys.executable, "-c", "from monitor.cli.app import main; main()", "calibrate", "large.csv", "--dry-run"]
    refusal = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert refusal.returncode == 2 and "row 1: score is 'high'" in refusal.stderr


def test_flags_name_the_columns():
    TABLE.set_axis(["p", "truth"], axis=1).to_csv("named.csv", index=False)
    assert run("calibrate named.csv --dry-run --score p --label truth") == run("calibrate holdout.csv --dry-run")
