"""Whether memory, disk, series and open files level off while model versions come and go"""

import argparse
import json
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.running import show
from benchmarks.traffic import COUNTRIES, MODEL, draw_labels
from core.bins import sigmoid
from tests.harness.broker import Broker, deliver
from tests.harness.monitor import Monitor

MOST_GROWTH = 1.1  # from the peak of the middle third to that of the last


class Plan(NamedTuple):
    steps: int
    step_s: int
    rows_a_step: int
    steps_a_version: int
    is_real_time: bool
    windows: list[str]
    kept: str  # the labels' horizon and the history's retention, cut so that they fill within the run


PLANS = {
    "month": Plan(30 * 12, 7200, 4000, 24, False, ["1h", "24h"], "3d"),
    "hour": Plan(3600, 1, 100, 120, True, ["10s", "1m"], "4m"),
}


def start(broker: Broker, folder: Path, plan: Plan, topics: list[str]) -> Monitor:
    model = {
        "assume_calibrated": True,
        "windows": plan.windows,
        "segments": ["country"],
        "predictions": {"topic": topics[0]},
        "labels": {"topic": topics[1], "horizon": plan.kept},
    }
    settings = {"history": {"retention": plan.kept}, "triggers": {"topic": topics[2]}, "dead_letters": topics[3]}
    return Monitor.from_config(folder, broker.address, {MODEL: model}, **settings)


def step_messages(plan: Plan, step: int, end_s: float) -> tuple[list[dict], list[dict]]:
    """Two versions overlap, each with countries of its own, and each gets worse before it goes."""
    random, rows = np.random.default_rng(step), plan.rows_a_step
    age = step % plan.steps_a_version / plan.steps_a_version
    scores = sigmoid(random.normal(-0.5, 3 - 2 * age, rows))
    versions = step // plan.steps_a_version + (random.random(rows) < age - 0.5)
    columns = range(step * rows, (step + 1) * rows), np.linspace(end_s - plan.step_s, end_s, rows), versions, scores
    predictions = [
        {"id": id_, "timestamp": at, "version": f"v{v}", "score": score, "country": f"{COUNTRIES[id_ % 10]}{v}"}
        for id_, at, v, score in zip(*columns, strict=True)
    ]
    labels = draw_labels(scores, random).tolist()
    return predictions, [{"id": each["id"], "label": y} for each, y in zip(predictions, labels, strict=True)]


def sizes(monitor: Monitor) -> dict[str, float]:
    def megabytes(pattern: str) -> float:
        return sum(path.stat().st_size for path in (monitor.folder / "state").glob(pattern) if path.is_file()) / 1e6

    scrape = monitor.scrape()
    return {
        "resident memory, MB": scrape.total("process_resident_memory_bytes") / 1e6,
        "state, MB": megabytes("state.*"),
        "history, MB": megabytes("history.*"),
        "the whole state folder, MB": megabytes("**/*"),
        "samples in a scrape": sum(not line.startswith("#") for line in scrape.text.splitlines()),
        "open files": scrape.total("process_open_fds"),
        "threads": len(list(Path(f"/proc/{monitor.pid}/task").iterdir())),
    }


def soak(broker: Broker, folder: Path, plan: Plan) -> None:
    topics, producer, late, measured = [broker.create_topic(2) for _ in range(4)], broker.producer(), deque(), []
    with start(broker, folder, plan, topics) as monitor:
        monitor.start()
        first_s = time.time() - (0 if plan.is_real_time else plan.steps * plan.step_s)
        for step in range(plan.steps):
            time.sleep(max(0, (end_s := first_s + (step + 1) * plan.step_s) - time.time()))
            predictions, labels = step_messages(plan, step, end_s)
            deliver(producer, topics[0], [*predictions, json.dumps({"score": "bad"})])
            late.append(labels)
            if len(late) > plan.steps_a_version // 8:
                deliver(producer, topics[1], [each | {"timestamp": end_s} for each in late.popleft()])
            if (step + 1) % (10 if plan.is_real_time else 3) == 0:
                monitor.scrape_after((step + 1) * plan.rows_a_step)
                monitor.status("/api/overview")
                measured.append(_again_if_a_file_went(monitor))
        scrape = monitor.scrape()
    for name in "predictions", "labels_matched", "refits", "triggers":
        show(name.replace("_", " "), scrape.total(f"cbpe_{name}_total"), "")
    for name in measured[0]:
        first, middle, last = (max(third) for third in np.array_split([each[name] for each in measured], 3))
        show(f"{name}: {first:,.4g}, {middle:,.4g}, {last:,.4g}", last / middle, "x", at_most=MOST_GROWTH)


def _again_if_a_file_went(monitor: Monitor) -> dict[str, float]:
    try:
        return sizes(monitor)
    except FileNotFoundError:
        return sizes(monitor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plans", nargs="*", metavar="PLAN", help=f"{' or '.join(PLANS)}; by default, both")
    for name in parser.parse_args().plans or PLANS:
        print(f"\nOne {name}: each figure's peak in the first, middle and last third", flush=True)
        with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch)) as kafka:
            soak(kafka.start(), Path(scratch), PLANS[name])
