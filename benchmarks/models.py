"""CPU and memory of a monitor with no traffic: with one model, with many, and with one that uses everything"""

import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.running import peak_memory_mb, run_part, show
from benchmarks.sizes.inputs import draw_predictions, feature_names
from benchmarks.sizes.live_rig import cost_until, cost_until_shown, cpu_s_of, kafka, monitor_of, monitor_of_many
from tests.harness.monitor import Monitor

ROWS_A_MODEL, ROWS_A_SEGMENT, FEATURES = 300, 50, 20
SETTLING_S = 20  # for the last commit and study, and for what the labels teach to reach every segment
IDLE_S = 300  # a whole period, at whose end a model has work to do even with no traffic
SCRAPE_EVERY_S = 30


def with_models(stack: ExitStack, folder: Path, count: int) -> Monitor:
    monitor = stack.enter_context(monitor_of_many(Path(mkdtemp(dir=folder)), count, ROWS_A_MODEL))
    cost_until_shown(monitor.start(), ROWS_A_MODEL * count)
    return monitor


def with_everything(stack: ExitStack, folder: Path, shops: int) -> Monitor:
    rows, shape = ROWS_A_SEGMENT * shops, {"shops": shops, "features": FEATURES}
    labels = {"topic": kafka().create_topic(), "sampling": "random"}
    model = {"segments": ["shop"], "features": feature_names(FEATURES), "labels": labels}
    sample = draw_predictions(rows, **shape)[["id", "label"]][::4]
    monitor = stack.enter_context(monitor_of(folder, rows, shape, model, triggers={"topic": kafka().create_topic()}))
    kafka().send(labels["topic"], sample.to_dict("records"))
    cost_until(monitor.start(), lambda scrape: scrape.total("cbpe_labels_matched_total") == len(sample))
    cost_until_shown(monitor, rows, "cbpe_segment_window_predictions")
    return monitor


def idle_percents(monitors: list[Monitor], seconds: float) -> list[float]:
    """Of a core. They idle side by side, as each is judged by its own CPU time."""
    before_s, started_s = [cpu_s_of(each.pid) for each in monitors], time.monotonic()
    while (left_s := started_s + seconds - time.monotonic()) > 0:
        time.sleep(min(SCRAPE_EVERY_S, left_s))
        for monitor in monitors:
            monitor.scrape()
    took_s = time.monotonic() - started_s
    return [100 * (cpu_s_of(each.pid) - start_s) / took_s for each, start_s in zip(monitors, before_s, strict=True)]


def measure(folder: Path, quick: bool) -> None:
    seconds, counts, shops = (4, (10, 1), 20) if quick else (IDLE_S, (1000, 100, 1), 1000)
    with ExitStack() as stack:
        monitors = {f"models on one topic: {count:,}": with_models(stack, folder, count) for count in counts}
        monitors[f"{shops:,} segments, {FEATURES} features, labels and triggers"] = with_everything(
            stack, folder, shops
        )
        time.sleep(min(SETTLING_S, seconds))
        percents = idle_percents(list(monitors.values()), seconds)
        print(f" {seconds} s with no traffic and a scrape every {SCRAPE_EVERY_S} s; each model has three windows")
        for (title, monitor), percent in zip(monitors.items(), percents, strict=True):
            show(title, percent, "% of a core", at_most=2)
            show("  peak resident memory", peak_memory_mb(monitor.pid), "MB")


if __name__ == "__main__":
    run_part(measure, __doc__)
