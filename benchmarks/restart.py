"""A restart with 24-hour windows, 1,000 series and 50 million held predictions, and what checkpoints then cost"""

import time
from pathlib import Path

from benchmarks import labels, scale
from benchmarks.running import run_part, show
from benchmarks.stopwatch import shares_of_time, with_stopwatch
from benchmarks.traffic import FAST_PRODUCER, WINDOWS, LabelTraffic, Traffic
from benchmarks.watching import follow, monitor_on, read_of, steady_rate
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor, Scrape

# A commit also joins labels and counts the latest rows, which would be needed with no checkpoints.
CHECKPOINT = ["monitor.storage.saved:SavedModel.stored", "monitor.storage.state:State.commit"]
WITHIN_IT = ["-monitor.storage.joiner:Joiner._join", "-monitor.storage.saved:SavedModel._count_latest"]


def day_gauges(scrape: Scrape) -> tuple[float, float, float]:
    """The day's window has not slid between two scrapes a few seconds apart, unless one of its panes closed."""
    names = "cbpe_window_predictions", "cbpe_segment_window_predictions", "cbpe_estimated_accuracy"
    return tuple(round(scrape.total(name, window="24h"), 3) for name in names)


def time_restart(monitor: Monitor) -> None:
    wanted = (len(scale.COUNTRIES) + 1) * len(WINDOWS)
    before = monitor.start().scrape_when(lambda scrape: scale.estimated_windows(scrape) == wanted, every_s=1)
    time.sleep(32)  # the segments' gauges are stored with the next commit
    monitor.kill()
    started_s = time.monotonic()
    monitor.start().scrape_when(lambda scrape: len(scrape.samples("cbpe_estimated_accuracy")) == len(WINDOWS))
    show("from SIGKILL to the whole version's gauges", time.monotonic() - started_s, "s", at_most=10)
    after = monitor.scrape_when(lambda scrape: scale.estimated_windows(scrape) == wanted, every_s=0.25)
    show(f"  to those of all {wanted:,} windows", time.monotonic() - started_s, "s", at_most=10)
    show(
        "  gauges of the day that differ",
        sum(a != b for a, b in zip(*map(day_gauges, (before, after)), strict=True)),
        "",
        at_most=0,
    )
    show("  predictions held", after.total("cbpe_held_predictions"), "")


def time_checkpoints(monitor: Monitor, traffic: list[Traffic], rows: int) -> None:
    monitor.stop()
    for each in traffic:
        each.send_backlog(rows, 30, labels.PARTITIONS)
    with shares_of_time(with_stopwatch(monitor, CHECKPOINT + WITHIN_IT).start()) as shares:
        marks = follow(monitor, read_of(2 * rows), 2 * rows)
    show("cbpe-monitor run, on that state", steady_rate(marks, 2 * rows), "messages/s")
    show("  checkpoints", 100 * sum(shares.values()), "% of time", at_most=10)


def measure(folder: Path, quick: bool) -> None:
    with Broker(folder) as broker:
        topics = [broker.start().create_topic(labels.PARTITIONS), broker.create_topic(labels.PARTITIONS)]
        predictions = Traffic(broker.producer(**FAST_PRODUCER), topics[0], countries=scale.COUNTRIES)
        traffic = [predictions, LabelTraffic(broker.producer(**FAST_PRODUCER), topics[1], predictions)]
        with monitor_on(broker, topics[0], folder, topic=topics[1]) as monitor:
            monitor.start().stop()  # leaves a state to fill
            labels.fill_state(monitor.folder / "state", 3_000_000 if quick else 50_000_000)
            scale.fill_state(monitor.folder / "state")
            time_restart(monitor)
            time_checkpoints(monitor, traffic, 1_000_000 if quick else 3_000_000)


if __name__ == "__main__":
    run_part(measure, __doc__)
