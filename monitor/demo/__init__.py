"""`cbpe-monitor demo`: the same service as `run`, on an embedded broker, watching a model whose inputs drift."""

import math
import shlex
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from rich.console import Console

from consumers.kafka.clients import Clients
from consumers.kafka.embedded import EmbeddedBroker
from core.errors import InputError
from monitor.cli.signals import stop_on_signals
from monitor.config import load_config
from monitor.demo.display import showing
from monitor.demo.frame import frame_of
from monitor.demo.scenario import CHANNELS, TRAINING_ROWS, Scenario, drift_at
from monitor.demo.setup import create_topics, write_configuration
from monitor.demo.traffic import LABEL_DELAY_S, TOPICS, TRIGGERS, Traffic
from monitor.running.service import Service

_BURST_EVERY_S = 0.1
_SHOW_EVERY_S = 1.0
_FLUSH_S = 5
_INTRODUCTION = f"""\
A logistic regression, just trained on {TRAINING_ROWS:,} rows, sends its scores through an
embedded Kafka broker. Its inputs will drift, mostly in the {CHANNELS[0]} channel, and come
back. Labels follow {LABEL_DELAY_S} s late, so the monitor estimates each row before its label
comes; only the demo knows the true values by then. A check will fire, send a
retrain trigger to the topic {TRIGGERS}, and clear."""


def run_demo(listen: str, duration_s: float | None) -> None:
    stop, scenario = stop_on_signals(), Scenario()
    with tempfile.TemporaryDirectory() as folder, closing(EmbeddedBroker(*TOPICS)) as broker:
        config = load_config(write_configuration(Path(folder), scenario, broker.address), {"listen": listen})
        service = Service(config)
        with closing(Clients(config.kafka).producer()) as producer, ThreadPoolExecutor() as pool:
            running = pool.submit(service.run, stop)
            running.add_done_callback(lambda _: stop.set())
            try:
                _present(service, Traffic(scenario, producer), stop, duration_s)
            finally:
                stop.set()
        running.result()


def send_demo(brokers: str, folder: Path, duration_s: float | None) -> None:
    """The traffic alone, for a monitor that runs elsewhere."""
    stop, scenario, clients = stop_on_signals(), Scenario(), Clients({"bootstrap.servers": brokers})
    create_topics(clients)
    command = shlex.join(["cbpe-monitor", "run", str(write_configuration(folder, scenario, brokers))])
    print(f"Sending the demo's traffic to {brokers}. To watch it: {command}", flush=True)
    producer = clients.producer()
    traffic = Traffic(scenario, producer)
    try:
        for elapsed_s in _ticks(stop, duration_s):
            traffic.send_burst(drift_at(elapsed_s))
    except BufferError:
        raise InputError(f"Kafka at {brokers} has stopped taking records") from None
    producer.flush(_FLUSH_S)


def _present(service: Service, traffic: Traffic, stop: threading.Event, duration_s: float | None) -> None:
    if not any(service.snapshot.is_ready for _ in _ticks(stop)):
        return
    console = Console()
    console.out(f"{_INTRODUCTION}\n\nThe status page is at http://{service.address}/", highlight=False)
    with showing(console) as show:
        next_show_s = _SHOW_EVERY_S
        for elapsed_s in _ticks(stop, duration_s):
            traffic.send_burst(drift_at(elapsed_s))
            if elapsed_s >= next_show_s and (frame := frame_of(service.snapshot, traffic, elapsed_s)):
                next_show_s = math.floor(elapsed_s) + _SHOW_EVERY_S
                show(frame)


def _ticks(stop: threading.Event, duration_s: float | None = None) -> Iterator[float]:
    started_s, last_s = time.monotonic(), math.inf if duration_s is None else duration_s
    while not stop.is_set() and (elapsed_s := time.monotonic() - started_s) < last_s:
        yield elapsed_s
        time.sleep(_BURST_EVERY_S)  # `stop.wait` takes a lock that the signal handler would wait on for ever
