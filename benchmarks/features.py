"""Ingest from Apache Kafka with 20 features monitored, beside the same messages with none"""

import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.running import run_part, show
from benchmarks.traffic import FAST_PRODUCER, MODEL, Traffic, draw_table, model_settings, write_table
from benchmarks.watching import follow, read_of, steady_rate
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor

PARTITIONS, REFERENCE_ROWS = 4, 100_000
FEATURES = [f"features.input_{index:02}" for index in range(20)]


def rate_with(features: list[str], broker: Broker, topic: str, messages: int, reference: Path) -> float:
    home = Path(tempfile.mkdtemp(dir=reference.parent))
    settings = model_settings(home, topic) | {"reference": str(reference), "features": features}
    with Monitor.from_config(home, broker.address, {MODEL: settings}) as monitor:
        marks = follow(monitor.start(), read_of(messages), messages)
        monitor.scrape_after(messages)  # every one was accepted
        monitor.scrape_when(lambda scrape: len(scrape.samples("cbpe_feature_drift", window="1h")) == len(features))
    return steady_rate(marks, messages)


def measure(folder: Path, quick: bool) -> None:
    messages, rounds = (1_000_000, 1) if quick else (4_000_000, 3)
    table = draw_table(REFERENCE_ROWS, hours=12, seed=1)
    table[FEATURES] = np.random.default_rng(2).normal(size=(REFERENCE_ROWS, len(FEATURES))).round(4)
    reference = write_table(table, folder / "with_features.parquet")
    with Broker(folder) as broker:
        broker.start()
        topic = broker.create_topic(PARTITIONS)
        traffic = Traffic(broker.producer(**FAST_PRODUCER), topic, len(FEATURES))
        traffic.send_backlog(messages, span_s=1800, partitions=PARTITIONS)
        print(f" {messages:,} messages of {traffic.message_bytes:.0f} bytes, {PARTITIONS} partitions, {rounds} rounds")
        # By turns, so that a slow spell of the machine falls on both alike.
        rates = [
            [rate_with(each, broker, topic, messages, reference) for each in ([], FEATURES)] for _ in range(rounds)
        ]
    without, monitored = map(median, zip(*rates, strict=True))
    show("no feature named", without, "messages/s")
    show(f"{len(FEATURES)} features named", monitored, "messages/s")
    show("  with over without", monitored / without, "x", at_least=0.5)


if __name__ == "__main__":
    run_part(measure, __doc__)
