"""Follow the running monitor's progress from outside, through /metrics."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.traffic import MODEL, model_settings
from monitor.storage.slots import MEANING
from monitor.storage.state import State
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor, Scrape

LAG = "cbpe_kafka_lag_records"

Marks = list[tuple[float, int]]  # when each new count was first seen


def monitor_on(broker: Broker, topic: str, folder: Path, /, **labels: str) -> Monitor:
    home = Path(tempfile.mkdtemp(dir=folder))
    return Monitor.from_config(home, broker.address, {MODEL: model_settings(home, topic, **labels)})


def follow(monitor: Monitor, progress: Callable[[Scrape], float], until: int) -> Marks:
    marks: Marks = []

    def arrived() -> bool:
        count = int(progress(monitor.scrape()))
        if count > (marks[-1][1] if marks else 0):
            marks.append((time.monotonic(), count))
        return count >= until

    monitor.wait_for(arrived, timeout_s=300)
    return marks


def steady_rate(marks: Marks, messages: int) -> float:
    """Messages a second from the first mark to the last with work left, which leaves out starting and finishing."""
    busy = [(time_s, count) for time_s, count in marks if count < messages]
    if len(busy) < 2:
        raise RuntimeError(f"{messages:,} messages went by too fast to time: send more")
    (first_s, first), (last_s, last) = busy[0], busy[-1]
    return (last - first) / (last_s - first_s)


def read_of(messages: int) -> Callable[[Scrape], float]:
    """Progress by the lag, which is refreshed more often than the committed count."""
    return lambda scrape: messages - scrape.total(LAG) if scrape.samples(LAG) else 0


def top_rate(broker: Broker, topic: str, rows: int, folder: Path, label_topic: str | None = None) -> float:
    """How fast `cbpe-monitor run` works through the backlog in the topics."""
    messages = 2 * rows if label_topic else rows
    with monitor_on(broker, topic, folder, **({"topic": label_topic} if label_topic else {})) as monitor:
        marks = follow(monitor.start(), read_of(messages), messages)
        monitor.scrape_after(rows)  # every one was accepted
        if label_topic:
            monitor.scrape_when(lambda scrape: scrape.total("cbpe_labels_matched_total") == rows)
    return steady_rate(marks, messages)


def key_of(state: State) -> str:
    """Of the only model's counts."""
    ((key,),) = state.database.execute("select key from parts where name = ?", [MEANING]).fetchall()
    return key
