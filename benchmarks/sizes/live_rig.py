"""What the cases of a running monitor share: one Kafka, a model with a backlog, and costs seen from outside."""

import atexit
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.running import peak_memory_mb, timed
from benchmarks.sizes.costs import Cost
from benchmarks.sizes.inputs import draw_predictions, saved
from benchmarks.traffic import FAST_PRODUCER
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor, Scrape

MODEL, WINDOWS = "checkout", ["10m", "2h", "12h"]
_AT_ONCE = 100_000
_PATIENCE_S, _PAUSES_PER_SCRAPE = 300, 10


@cache
def kafka() -> Broker:
    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(Broker(Path(stack.enter_context(TemporaryDirectory())))).start()


def topic_with(table: pd.DataFrame) -> str:
    """The rows are dated by their records, so all are in every window."""
    topic, producer = kafka().create_topic(partitions=3), kafka().producer(**FAST_PRODUCER)
    table = table.drop(columns=["timestamp", "label"])
    for start in range(0, len(table), _AT_ONCE):
        for line in table[start : start + _AT_ONCE].to_json(orient="records", lines=True).splitlines():
            producer.produce(topic, line)
        producer.flush()
    return topic


def monitor_of(folder: Path, rows: int, shape: dict[str, int], model: dict[str, Any], **settings: Any) -> Monitor:
    """Of one model, with a reference and so many rows waiting."""
    reference = saved(draw_predictions(20_000, seed=1, **shape), folder / "reference.parquet")
    predictions = {"topic": topic_with(draw_predictions(rows, **shape))}
    model = {"reference": str(reference), "windows": WINDOWS, "predictions": predictions} | model
    return Monitor.from_config(folder, kafka().address, {MODEL: model}, **settings)


def monitor_of_many(folder: Path, models: int, rows_each: int) -> Monitor:
    """They share a topic, in which their rows wait by turns."""
    names, rows = [f"store-{number}" for number in range(models)], rows_each * models
    predictions = {"topic": topic_with(draw_predictions(rows).assign(model=np.resize(names, rows))), "route": "model"}
    model = {"assume_calibrated": True, "windows": WINDOWS, "predictions": predictions}
    return Monitor.from_config(folder, kafka().address, dict.fromkeys(names, model))


def cost_of_start(process: Monitor) -> Cost:
    return Cost(timed(process.start)[0], cpu_s_of(process.pid), peak_memory_mb(process.pid))


def cost_to(process: Monitor, action: Callable[..., object], *arguments: object) -> Cost:
    """The time that an action takes, and what the process uses meanwhile."""
    before_s = cpu_s_of(process.pid)
    return Cost(timed(action, *arguments)[0], cpu_s_of(process.pid) - before_s, peak_memory_mb(process.pid))


def cost_until(process: Monitor, condition: Callable[[Scrape], object]) -> Cost:
    return cost_to(process, _await_scrape, process, condition)


def cost_until_shown(monitor: Monitor, rows: int, family: str = "cbpe_window_predictions") -> Cost:
    return cost_until(monitor, lambda scrape: _total(scrape, family) == rows * len(WINDOWS))


def cost_of_request(monitor: Monitor, path: str, pause_s: float = 0.0) -> Cost:
    """The middle of five."""
    costs = []
    for _ in range(5):
        time.sleep(pause_s)
        costs.append(cost_to(monitor, _get, monitor, path))
    return sorted(costs)[2]


def _get(monitor: Monitor, path: str) -> None:
    if (status := monitor.status(path)) != 200:
        raise ConnectionError(f"{path} gave status {status}")


def _await_scrape(process: Monitor, condition: Callable[[Scrape], object]) -> None:
    """Large scrapes are spaced out, or watching would cost the square of the size."""

    def is_met() -> object:
        scrape_s, scrape = timed(process.scrape)
        return condition(scrape) or time.sleep(_PAUSES_PER_SCRAPE * scrape_s)

    process.wait_for(is_met, _PATIENCE_S, every_s=0.1)


def _total(scrape: Scrape, family: str) -> float:
    """Parsing thousands of lines would take the monitor's core."""
    return sum(float(line.rpartition(" ")[2]) for line in scrape.text.splitlines() if line.startswith(family + "{"))


def cpu_s_of(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
