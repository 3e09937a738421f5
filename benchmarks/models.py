"""Memory, idle CPU and the age of the gauges, for one model and for many on a shared topic"""

import time
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks.running import peak_memory_mb, run_part, show, timed
from benchmarks.traffic import FAST_PRODUCER, draw_scores
from tests.harness.broker import Broker, deliver
from tests.harness.monitor import Monitor, Scrape

ROWS, IDLE_S = 300, 8
CPU = "process_cpu_seconds_total"


def watch(broker: Broker, folder: Path, count: int) -> None:
    topic, scores = broker.create_topic(), draw_scores(ROWS, np.random.default_rng(0)).tolist()
    settings = {"assume_calibrated": True, "predictions": {"topic": topic, "route": "model"}}
    models = {f"m{number}": settings for number in range(count)}
    print(f" {count:,} of them, each with three windows and {ROWS} rows")

    def is_all_shown(scrape: Scrape) -> bool:
        return scrape.total("cbpe_window_predictions") == 3 * ROWS * count

    with Monitor.from_config(Path(mkdtemp(dir=folder)), broker.address, models) as monitor:
        show("start-up", timed(monitor.start)[0], "s")
        messages = ({"model": name, "score": score} for score in scores for name in models)
        deliver(broker.producer(**FAST_PRODUCER), topic, messages)
        show("until every window shows them", timed(monitor.scrape_when, is_all_shown, every_s=1)[0], "s")
        time.sleep(2)  # for their commit
        before_s = monitor.scrape().total(CPU)
        time.sleep(IDLE_S)
        idle = 100 * (monitor.scrape().total(CPU) - before_s) / IDLE_S
        show("CPU with no traffic, and one scrape", idle, "% of a core", at_most=2 if count == 1 else None)
        show("peak resident memory", peak_memory_mb(monitor.pid), "MB")


def measure(folder: Path, quick: bool) -> None:
    with Broker(folder) as broker:
        broker.start()
        for count in (1, 20) if quick else (1, 100, 1000):
            watch(broker, folder, count)


if __name__ == "__main__":
    run_part(measure, __doc__)
