"""What checks, triggers, the history, a custom metric and an open page cost the ingest rate"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.running import run_part, show
from benchmarks.stopwatch import shares_of_time, with_stopwatch
from benchmarks.traffic import BURST, FAST_PRODUCER, MODEL, VERSION, Traffic, model_settings
from benchmarks.watching import follow, read_of, steady_rate
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor
from tests.harness.process import free_address

PARTITIONS = 4
PAGE_EVERY_S = 5
PARTS = {
    "checks and the outbox": ["monitor.running.live:LiveModel.judge", "monitor.triggers.outbox:Outbox.stored"],
    "history": [
        "monitor.history.recorder:Recorder._record",
        "monitor.history.recorder:Recorder._await_studies",
        "monitor.history.keeper:History.step",
        "monitor.history.writer:HistoryWriter._write",
    ],
    "custom metric": ["monitor.custom.latest:LatestCustom.added_to", "monitor.custom.metrics:Custom._guarded"],
    "page": ["monitor.web.site:Site._answer"],
    "dead webhook": ["monitor.triggers.sender:post"],
}


def monitor_with_everything(broker: Broker, topic: str, folder: Path) -> Monitor:
    (folder / "own.py").write_text("def cost(tp, fp, fn, tn):\n    return (2 * fp + 50 * fn) / (tp + fp + fn + tn)\n")
    model = model_settings(folder, topic) | {
        "metrics": {"cost": {"function": "own.py:cost"}},
        "checks": {"never_met": {"metric": "accuracy", "floor": 0.99, "hold": "0s"}},
        "default_checks": True,
    }
    dead = {"url": f"http://{free_address()}/", "secret": "A" * 44}
    monitor = Monitor.from_config(folder, broker.address, {MODEL: model}, triggers={"webhooks": {"dead": dead}})
    return with_stopwatch(monitor, [name for names in PARTS.values() for name in names])


def keep_page_open(monitor: Monitor, stop: threading.Event) -> None:
    view = f"model={MODEL}&version={VERSION}&window=5m"
    while True:
        statuses = [
            monitor.status(f"/api/{path}") for path in ("overview", f"model?{view}", f"timeline?{view}&metric=accuracy")
        ]
        assert statuses == [200] * 3, statuses
        if stop.wait(PAGE_EVERY_S):
            return


def measure(folder: Path, quick: bool) -> None:
    messages, stop = 4_000_000 if quick else 16_000_000, threading.Event()
    with Broker(folder) as broker, ThreadPoolExecutor() as pool:
        traffic = Traffic(broker.start().producer(**FAST_PRODUCER), topic := broker.create_topic(PARTITIONS))
        with monitor_with_everything(broker, topic, folder) as monitor:
            traffic.send_backlog(PARTITIONS * BURST, 1, PARTITIONS, time.time() - 1900)
            monitor.start().scrape_when(lambda scrape: scrape.value("cbpe_trigger_outbox_events"))
            monitor.stop()
            traffic.send_backlog(messages, span_s=1800, partitions=PARTITIONS)
            monitor.start()
            page = pool.submit(keep_page_open, monitor, stop)
            with shares_of_time(monitor) as shares:
                marks = follow(monitor, read_of(messages), messages)
            stop.set()
            page.result()
            show(
                "triggers still held for the dead webhook",
                monitor.scrape().total("cbpe_trigger_outbox_events"),
                "",
                at_least=1,
            )
    show(f"cbpe-monitor run, on {messages:,} messages", steady_rate(marks, messages), "messages/s")
    for part, names in PARTS.items():
        show(f"  {part}", 100 * sum(shares.get(name, 0) for name in names), "% of time")
    show("  together", 100 * sum(shares.values()), "% of time", at_most=5)


if __name__ == "__main__":
    run_part(measure, __doc__)
