"""`cbpe-monitor demo`: the same service as `run`, on an embedded broker, watching a model whose inputs drift."""

import math
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from rich.console import Console

from consumers.embedded import EmbeddedBroker
from core.durations import duration_ms
from monitor.config import Config, build_config
from monitor.demo.display import Reading, showing
from monitor.demo.scenario import TRAINING_ROWS, Scenario
from monitor.demo.traffic import THRESHOLD, Traffic
from monitor.service import Service
from monitor.signals import stop_on_signals

_TOPIC = "predictions"
_WINDOWS = ["10s", "1m"]
_SHOWN_WINDOW = _WINDOWS[0]
_REFERENCE_ROWS = 50_000
_BURST_EVERY_S = 0.1
_SHOW_EVERY_S = 1.0
_INTRODUCTION = f"""\
A logistic regression, just trained on {TRAINING_ROWS:,} rows, sends its scores through an
embedded Kafka broker. Its inputs will drift. The monitor gets no labels; the
demo keeps them, to show the true values."""


def run_demo(listen: str, duration_s: float | None) -> None:
    stop, scenario = stop_on_signals(), Scenario()
    with tempfile.TemporaryDirectory() as folder, closing(EmbeddedBroker(_TOPIC)) as broker:
        service = Service(_configure(Path(folder), scenario, broker.address, listen))
        with ThreadPoolExecutor() as pool:
            running = pool.submit(service.run, stop)
            running.add_done_callback(lambda _: stop.set())
            try:
                _present(service, Traffic(scenario, broker), stop, math.inf if duration_s is None else duration_s)
            finally:
                stop.set()
        running.result()


def _configure(folder: Path, scenario: Scenario, broker_address: str, listen: str) -> Config:
    held_out, reference = scenario.score_new_rows(_REFERENCE_ROWS, drift=0), folder / "reference.csv"
    np.savetxt(reference, np.c_[held_out.scores, held_out.labels], "%.9g,%d", header="score,label", comments="")
    model = {"reference": str(reference), "threshold": THRESHOLD, "windows": _WINDOWS, "predictions": {"topic": _TOPIC}}
    document = {"listen": listen, "kafka": {"bootstrap.servers": broker_address}, "models": {"demo": model}}
    return build_config(document, folder)


def _present(service: Service, traffic: Traffic, stop: threading.Event, duration_s: float) -> None:
    if not any(service.snapshot.is_ready for _ in _ticks(stop, math.inf)):
        return
    console = Console()
    console.out(_INTRODUCTION, highlight=False)
    with showing(console) as show:
        next_show_s = _SHOW_EVERY_S
        for elapsed_s in _ticks(stop, duration_s):
            traffic.send_burst(elapsed_s)
            if elapsed_s >= next_show_s and (reading := _reading(service, traffic, elapsed_s)):
                next_show_s = math.floor(elapsed_s) + _SHOW_EVERY_S
                show(reading)


def _ticks(stop: threading.Event, duration_s: float) -> Iterator[float]:
    started_s = time.monotonic()
    while not stop.is_set() and (elapsed_s := time.monotonic() - started_s) < duration_s:
        yield elapsed_s
        time.sleep(_BURST_EVERY_S)  # `stop.wait` takes a lock that the signal handler would wait on for ever


def _reading(service: Service, traffic: Traffic, elapsed_s: float) -> Reading | None:
    for each in service.snapshot.evaluations:
        if each.window == _SHOWN_WINDOW and each.findings.estimated:
            true = traffic.true_metrics(each.end_ms - duration_ms(each.window), each.predictions)
            return Reading(elapsed_s, traffic.drift, each.window, each.predictions, each.findings.estimated, true)
    return None
