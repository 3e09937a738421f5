"""CPU and memory of a monitor with no traffic: with one model, with many, and with one that uses everything"""

import time
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks.running import run_part, show
from benchmarks.sizes.inputs import draw_predictions, feature_names
from benchmarks.sizes.live_rig import cost_to, cost_until, cost_until_shown, kafka, monitor_of, monitor_of_many
from tests.harness.monitor import Monitor

ROWS_A_MODEL, ROWS_A_SEGMENT, FEATURES = 300, 50, 20
SETTLING_S = 10  # for the last commit and study


def watch_idle(monitor: Monitor, seconds: int, at_most: float | None) -> float:
    def wait_and_scrape() -> None:
        time.sleep(seconds)
        monitor.scrape()

    time.sleep(min(SETTLING_S, seconds))
    cost = cost_to(monitor, wait_and_scrape)
    percent = 100 * cost.cpu_s / cost.seconds
    show(f"CPU in {seconds} s with no traffic, and one scrape", percent, "% of a core", at_most=at_most)
    show("peak resident memory", cost.peak_mb, "MB")
    return percent


def watch_models(folder: Path, count: int, seconds: int) -> float:
    print(f" {count:,} on one topic, each with three windows and {ROWS_A_MODEL} rows")
    with monitor_of_many(Path(mkdtemp(dir=folder)), count, ROWS_A_MODEL) as monitor:
        show("until every window shows them", cost_until_shown(monitor.start(), ROWS_A_MODEL * count).seconds, "s")
        return watch_idle(monitor, seconds, at_most=2 if count <= 100 else None)


def watch_everything(folder: Path, shops: int, seconds: int) -> None:
    print(f" one with {shops:,} segments, {FEATURES} features, labels and triggers")
    rows, shape = ROWS_A_SEGMENT * shops, {"shops": shops, "features": FEATURES}
    labels = {"topic": kafka().create_topic(), "sampling": "random"}
    model = {"segments": ["shop"], "features": feature_names(FEATURES), "labels": labels}
    sample = draw_predictions(rows, **shape)[["id", "label"]][::4]
    with monitor_of(folder, rows, shape, model, triggers={"topic": kafka().create_topic()}) as monitor:
        kafka().send(labels["topic"], sample.to_dict("records"))
        cost_until(monitor.start(), lambda scrape: scrape.total("cbpe_labels_matched_total") == len(sample))
        cost_until_shown(monitor, rows, "cbpe_segment_window_predictions")
        time.sleep(SETTLING_S)  # what the labels teach is worked into every segment
        watch_idle(monitor, seconds, at_most=2)


def measure(folder: Path, quick: bool) -> None:
    seconds, counts = (2, (1, 10)) if quick else (30, (1, 100, 1000))
    *_, fewer, more = (watch_models(folder, count, seconds) for count in counts)
    show("CPU with no traffic, at ten times the models", more / fewer if fewer else np.nan, "x", at_most=12)
    watch_everything(folder, 20 if quick else 1000, seconds)


if __name__ == "__main__":
    run_part(measure, __doc__)
