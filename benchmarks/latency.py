"""From sending an event to seeing it in its model's gauges, at half the top rate"""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.running import run_part, show
from benchmarks.traffic import BURST, FAST_PRODUCER, Traffic
from benchmarks.watching import Marks, follow, monitor_on, top_rate
from core.bins import Floats
from tests.harness.broker import Broker


def measure_top_rate(broker: Broker, folder: Path, messages: int) -> float:
    topic = broker.create_topic()
    Traffic(broker.producer(**FAST_PRODUCER), topic).send_backlog(messages, span_s=1800, partitions=1)
    return top_rate(broker, topic, messages, folder)


def send_and_watch(broker: Broker, folder: Path, rate: float, seconds: float) -> tuple[Marks, Marks]:
    topic = broker.create_topic()  # one partition, so that a count says exactly which events have shown
    traffic = Traffic(broker.producer(**FAST_PRODUCER), topic)
    bursts = math.ceil(rate * seconds / BURST)
    with monitor_on(broker, topic, folder).start() as monitor, ThreadPoolExecutor() as pool:
        sending = pool.submit(traffic.send_live, rate, bursts)
        shown = follow(monitor, lambda scrape: scrape.total("cbpe_window_predictions", window="5m"), bursts * BURST)
        return sending.result(), shown


def delays_s(sent: Marks, shown: Marks) -> Floats:
    """For each burst, from the sending of its first event to the first scrape that holds its last."""
    (sent_s, sent_counts), (shown_s, shown_counts) = np.transpose(sent), np.transpose(shown)
    return shown_s[np.searchsorted(shown_counts, sent_counts)] - sent_s


def measure(folder: Path, quick: bool) -> None:
    with Broker(folder) as broker:
        top = measure_top_rate(broker.start(), folder, 2_000_000 if quick else 5_000_000)
        sent, shown = send_and_watch(broker, folder, top / 2, seconds=4 if quick else 30)
    offered = (sent[-1][1] - sent[0][1]) / (sent[-1][0] - sent[0][0])
    delays = delays_s(sent, shown)
    show("top rate", top, "messages/s")
    show("rate sent, over the top rate", offered / top, "x", at_least=0.49)
    show("median delay", float(np.median(delays)), "s")
    show("99th percentile", float(np.quantile(delays, 0.99)), "s", at_most=2)
    show("longest", delays.max(), "s")


if __name__ == "__main__":
    run_part(measure, __doc__)
