import io
import re
import signal
import socket

import pytest
from rich.console import Console
from sklearn.metrics import accuracy_score

from core.estimation import Estimate
from monitor import estimate
from monitor.demo.display import Reading, showing
from monitor.demo.scenario import Scenario, drift_at
from tests.harness.monitor import Monitor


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


def test_the_demo_serves_estimates_prints_them_beside_the_truth_and_stops_on_ctrl_c(tmp_path):
    with Monitor.from_flags(tmp_path, "demo").start() as demo:
        demo.scrape_when(lambda scrape: scrape.total("cbpe_window_predictions", window="1m") >= 4000)
        earlier = len(accuracies(demo.log))
        estimated, true = demo.wait_for(lambda: accuracies(demo.log)[earlier:])[-1]
        exported = demo.scrape().value("cbpe_estimated_accuracy", window="10s")
        assert demo.stop(signal.SIGINT) == 0

    assert estimated == pytest.approx(true, abs=0.04)
    assert exported == pytest.approx(true, abs=0.04)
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


def test_a_terminal_shows_each_estimate_its_interval_and_the_truth():
    names = "accuracy", "roc_auc", "f1"
    reading = Reading(3, 0.5, "10s", 2000, dict.fromkeys(names, Estimate(0.81, 0.8, 0.82)), dict.fromkeys(names, 0.815))
    screen = io.StringIO()

    with showing(Console(file=screen, force_terminal=True, force_interactive=True, color_system=None)) as show:
        show(reading)

    assert re.search(r"ROC AUC +0\.810 +0\.800 to 0\.820 +0\.815", screen.getvalue())
