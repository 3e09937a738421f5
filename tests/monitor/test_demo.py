import io
import json
import re
import signal
import socket
from collections import defaultdict

import pytest
from rich.console import Console
from sklearn.metrics import accuracy_score

from core.checks.reading import CheckState
from core.estimation import Estimate
from monitor import estimate
from monitor.demo.display import showing
from monitor.demo.frame import Frame
from monitor.demo.scenario import CHANNELS, Scenario, drift_at
from monitor.demo.traffic import LABEL_DELAY_S, LABELS, PREDICTIONS, Traffic
from tests.harness.monitor import Monitor

SEGMENTS = "cbpe_segment_estimated_accuracy"


def accuracies(log):
    """Each line's estimate and true value."""
    return [tuple(map(float, pair)) for pair in re.findall(r"accuracy (\S+) \(true (\S+)\)", log)]


def test_within_a_minute_accuracy_falls_and_the_estimate_follows():
    scenario = Scenario()
    reference = scenario.score_new_rows(50_000, drift=0)
    true = {}
    for elapsed_s in 0, 50:
        live = scenario.score_new_rows(50_000, drift_at(elapsed_s))
        true[elapsed_s] = accuracy_score(live.labels, live.scores >= 0.5)
        found = estimate(live.scores, reference_scores=reference.scores, reference_labels=reference.labels)
        assert found.estimated["accuracy"].value == pytest.approx(true[elapsed_s], abs=0.01)

    assert true[50] < true[0] - 0.05


def test_the_drift_is_mostly_in_one_channel_and_passes():
    live = Scenario().score_new_rows(50_000, drift_at(50))
    is_right = (live.scores >= 0.5) == live.labels
    first, *others = (is_right[live.channels == number].mean() for number in range(len(CHANNELS)))
    assert first < min(others) - 0.05
    assert drift_at(70) == 0


class Recorder(defaultdict):
    def produce(self, topic, value):
        self[topic].append(json.loads(value))

    def poll(self, _):
        pass


def test_labels_come_late_and_no_truth_is_shown_for_rows_whose_labels_have_gone(monkeypatch):
    traffic = Traffic(Scenario(), sent := Recorder(list))

    def burst_at(seconds):
        monkeypatch.setattr("time.time_ns", lambda: seconds * 10**9)
        traffic.send_burst(drift=0)

    burst_at(0)
    first = list(sent[PREDICTIONS])
    burst_at(LABEL_DELAY_S - 1)
    true = traffic.true_metrics(0, len(first))
    assert not sent[LABELS] and "label" not in first[0]

    burst_at(LABEL_DELAY_S)
    labels = {each["id"]: each["label"] for each in sent[LABELS]}
    assert len(labels) == len(first)
    assert true["accuracy"] == accuracy_score(
        [labels[row["id"]] for row in first], [row["score"] >= 0.5 for row in first]
    )
    assert traffic.true_metrics(0, len(first)) is None


def test_the_demo_serves_estimates_prints_them_beside_the_truth_and_stops_on_ctrl_c(tmp_path):
    with Monitor.from_flags(tmp_path, "demo").start() as demo:
        demo.scrape_when(lambda scrape: scrape.total("cbpe_window_predictions", window="1m") >= 4000)
        earlier = len(accuracies(demo.log))
        estimated, true = demo.wait_for(lambda: accuracies(demo.log)[earlier:])[-1]
        scrape = demo.scrape_when(lambda scrape: len(scrape.samples(SEGMENTS, window="10s")) == len(CHANNELS))
        exported = scrape.value("cbpe_estimated_accuracy", window="10s")
        assert demo.stop(signal.SIGINT) == 0

    assert estimated == pytest.approx(true, abs=0.04)
    assert exported == pytest.approx(true, abs=0.04)
    assert f"http://{demo.address}/\n" in demo.log
    assert [path.name for path in tmp_path.iterdir()] == ["monitor.log"]


def test_the_demo_ends_after_its_duration(tmp_path):
    with Monitor.from_flags(tmp_path, "demo", "--duration", "0.5").launch() as demo:
        assert demo.exit_code() == 0


def test_a_busy_port_is_refused_in_one_line(tmp_path):
    demo = Monitor.from_flags(tmp_path, "demo")
    host, port = demo.address.split(":")
    with socket.create_server((host, int(port))), demo.launch():
        assert demo.exit_code() > 0

    (line,) = demo.log.splitlines()
    assert demo.address in line


def test_a_terminal_shows_each_estimate_beside_the_truth_and_what_followed():
    names = "accuracy", "roc_auc", "f1"
    estimated, true = dict.fromkeys(names, Estimate(0.81, 0.8, 0.82)), dict.fromkeys(names, 0.815)
    checks = {"estimated_accuracy": CheckState.FIRING, "no_estimate": CheckState.OK}
    screen = io.StringIO()

    with showing(Console(file=screen, force_terminal=True, force_interactive=True, color_system=None)) as show:
        show(Frame(3, 0.5, "10s", 2000, estimated, true, {"accuracy": 0.88}, {"app": 0.78}, checks, triggers=1))

    assert re.search(r"Accuracy +0\.810 +0\.800 to 0\.820 +0\.815 +0\.880", screen.getvalue())
    assert re.search(r"ROC AUC +0\.810 +0\.800 to 0\.820 +0\.815 +not yet", screen.getvalue())
    assert re.search(r"app 0\.780.*firing: estimated_accuracy .*1 to demo-triggers", screen.getvalue(), re.DOTALL)
