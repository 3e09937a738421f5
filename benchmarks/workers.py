"""The engine fed by workers' batches, beside a bare consumer, and what a worker costs"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.running import peak_memory_mb, run_part, run_peer, show
from benchmarks.traffic import FAST_PRODUCER, MODEL, LabelTraffic, Traffic, model_settings
from benchmarks.watching import follow, read_of, steady_rate
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor, Worker

PARTITIONS = 4
CPU, RECORDS = "process_cpu_seconds_total", "cbpe_worker_records_total"


class Backlog:
    """Predictions, and a label for each if they are joined, with the batches that a worker has made of them."""

    def __init__(self, broker: Broker, folder: Path, rows: int, is_joined: bool) -> None:
        self._broker, self._folder, self._rows = broker, folder, rows
        self.topic, self._batches = broker.create_topic(PARTITIONS), broker.create_topic()
        self._labels = {"topic": broker.create_topic(PARTITIONS)} if is_joined else {}
        self.events, end_s = rows * (1 + is_joined), time.time()
        traffic = Traffic(broker.producer(**FAST_PRODUCER), self.topic)
        traffic.send_backlog(rows, 1800, PARTITIONS, end_s - 60)
        if is_joined:
            labels = LabelTraffic(broker.producer(**FAST_PRODUCER), self._labels["topic"], traffic)
            labels.send_backlog(rows, 1800, PARTITIONS, end_s)
        kind = "each with a label" if is_joined else "no join"
        print(f" {rows:,} messages of {traffic.message_bytes:.0f} bytes, {kind}")

    def pass_on(self) -> None:
        with self._worker() as worker:
            first, started_s = worker.start().scrape(), time.monotonic()
            last = worker.scrape_when(lambda scrape: scrape.total(RECORDS) == self.events, timeout_s=900, every_s=0.2)
            events = self.events - first.total(RECORDS)
            show("one worker", events / (time.monotonic() - started_s), "events/s")
            show("  its CPU", (last.total(CPU) - first.total(CPU)) / events * 1e6, "us/event")
            show("  its peak memory", peak_memory_mb(worker.pid), "MB")
            show("  its batches", last.total("cbpe_worker_batch_bytes_total") / self.events, "bytes/event")
            worker.stop()

    def engine_rate(self, quick: bool) -> float:
        """A quick run is over within a refresh or two, so it is timed whole."""
        with self._monitor() as monitor:
            monitor.start()
            started_s, marks = time.monotonic(), follow(monitor, read_of(self.events), self.events)
            assert monitor.scrape_after(self._rows).total("cbpe_workers_bypassed_total") == 0
            if self._labels:
                with self._worker() as worker:  # with none, time stands still, and the newest labels wait
                    worker.start()
                    monitor.scrape_when(lambda scrape: scrape.total("cbpe_labels_matched_total") == self._rows)
        return self.events / (marks[-1][0] - started_s) if quick else steady_rate(marks, self.events)

    def bare_rate(self, seconds: float) -> float:
        arguments = self._broker.address, self.topic, self._rows, seconds
        return steady_rate(run_peer("bare_consume", *arguments, python=Path(sys.executable)), self._rows)

    def _worker(self) -> Worker:
        home = self._monitor().folder
        return Worker(home / "monitor.toml", home)

    def _monitor(self) -> Monitor:
        home = Path(mkdtemp(dir=self._folder))
        models = {MODEL: model_settings(home, self.topic, **self._labels)}
        return Monitor.from_config(home, self._broker.address, models, workers={"topic": self._batches})


def measure(folder: Path, quick: bool) -> None:
    rounds = range(1 if quick else 3)
    with Broker(folder) as broker:
        backlog = Backlog(broker.start(), folder, 2_000_000 if quick else 30_000_000, is_joined=False)
        backlog.pass_on()
        rates = [(backlog.engine_rate(quick), backlog.bare_rate(1 if quick else 4)) for _ in rounds]
        ours, bare = map(median, zip(*rates, strict=True))
        show("the engine, from batches (either target will do)", ours, "events/s", at_least=5e6)
        show("bare consume()", bare, "messages/s")
        show("  ours over theirs (either target will do)", ours / bare, "x", at_least=3)
        broker.delete_topic(backlog.topic)

        backlog = Backlog(broker, folder, 500_000 if quick else 5_000_000, is_joined=True)
        backlog.pass_on()
        show("the engine, predictions and labels", median(backlog.engine_rate(quick) for _ in rounds), "events/s")


if __name__ == "__main__":
    run_part(measure, __doc__)
