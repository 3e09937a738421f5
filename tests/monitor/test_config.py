import subprocess
import sys

import pytest

from core.errors import InputError
from monitor.calibration.references import schema_of
from monitor.config import build_config, load_config
from tests.harness.monitor import COMMAND

MODEL = '[models.fraud]\npredictions.topic = "scores"\n'
SECRET = 'hunter2"\\'


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    return tmp_path / "monitor.toml"


def test_paths_are_relative_to_the_file_and_nothing_is_trusted_by_default(path):
    path.write_text(MODEL + 'reference = "holdout.csv"')
    config = load_config(path)
    assert config.models["fraud"].reference == str(path.parent / "holdout.csv")
    assert config.calibrator_location == str(path.parent / "state" / "calibrators")
    assert config.listen.startswith("127.0.0.1:")
    assert not config.models["fraud"].assume_calibrated


def test_kafka_settings_may_be_unquoted_and_come_from_the_environment(path):
    path.write_text(MODEL + '[kafka]\nsasl.password = "${PASSWORD}"\n"client.id" = "$${PASSWORD}"')
    assert load_config(path).kafka == {"sasl.password": SECRET, "client.id": "${PASSWORD}"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "models"),
        ("models = 3", "models"),
        (MODEL + "treshold = 0.5", "models.fraud: unknown setting `treshold`; did you mean `threshold`"),
        (MODEL + 'labels.maturty = "1d"', "models.fraud.labels: unknown setting `maturty`; did you mean `maturity`"),
        (MODEL + 'score = "p"', r"`score`; it belongs under \[models.NAME.predictions]$"),
        (MODEL + 'labels.positive = "yes"', r"`positive`; it belongs under \[models.NAME]$"),
        (MODEL + 'listen = ":1"', "`listen`; it belongs above the first table"),
        (MODEL + "zzz = 1", "unknown setting `zzz`$"),
        (MODEL + "threshold = 50", "models.fraud.threshold"),
        (MODEL + 'threshold = "${PASSWORD}"', "models.fraud.threshold"),
        (MODEL + "windows = []", "models.fraud.windows"),
        (MODEL + 'windows = ["5 minutes"]', "not a duration"),
        (MODEL + 'windows = ["1h", "60m"]', "twice"),
        (MODEL + 'predictions.score = "a..b"', "not a field path"),
        (MODEL + 'reference = "${UNSET_VARIABLE}"', "UNSET_VARIABLE is not set"),
        ('listen = "8490"\n' + MODEL, "HOST:PORT"),
        (MODEL + "[kafka]\nsasl.password = hunter2", "line 4"),
        (MODEL + '[kafka]\nsasl.password = ["${PASSWORD}"]', "kafka"),
    ],
)
def test_a_fault_is_named_in_one_line_with_no_secret(path, text, cause):
    path.write_text(text)
    with pytest.raises(InputError, match=cause) as refusal:
        load_config(path)
    assert "\n" not in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MODEL + "threshold = high", "line 4"),
        (MODEL + '[kafka]\nbootstrap.servers = "127.0.0.1:1"\nssl.key.pasword = "${PASSWORD}"', "ssl.key.pasword"),
    ],
)
def test_the_command_fails_with_one_line(path, text, cause):
    path.write_text('listen = "127.0.0.1:0"\n' + text)
    result = subprocess.run([COMMAND, "run", path], capture_output=True, text=True, timeout=60)
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 2
    assert cause in line
    assert "hunter2" not in line


def test_the_command_line_loads_no_heavy_library():
    probe = "import sys, monitor.cli.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())
    assert "monitor.cli.app" in loaded
    assert not loaded & {"numpy", "sklearn", "pyarrow", "duckdb", "confluent_kafka"}


@pytest.mark.parametrize(("setting", "read"), [("", ""), ('predictions.label = "label"', "label")])
def test_beside_a_label_topic_a_predictions_own_label_is_read_only_if_asked_for(path, setting, read):
    path.write_text(f'{MODEL}labels.topic = "labels"\n{setting}')
    assert load_config(path).models["fraud"].predictions.label == read


def test_class_scores_may_be_a_list(path):
    path.write_text(MODEL + 'classes = [0, 1, 2]\npredictions.score = "chances[{class}]"')
    assert schema_of(load_config(path).models["fraud"]).score_paths == ["chances[0]", "chances[1]", "chances[2]"]


def test_one_of_two_logits_is_refused():
    with pytest.raises(InputError, match="one class's logit"):
        schema_of(
            build_config({"models": {"m": {"predictions": {"score": "l_{class}", "scale": "logit"}}}}).models["m"]
        )
