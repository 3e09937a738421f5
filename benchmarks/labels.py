"""Ingest with a label for every prediction; then disk, memory and refits with 50 million predictions held"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.running import peak_memory_mb, run_part, run_peer, show, timed
from benchmarks.traffic import (
    BURST,
    COUNTRIES,
    FAST_PRODUCER,
    VERSION,
    WINDOWS,
    LabelTraffic,
    Traffic,
    draw_labels,
    draw_scores,
)
from benchmarks.watching import follow, key_of, monitor_on, read_of, steady_rate, top_rate
from consumers.wall_clock import now_ms
from core.cells import Layout
from core.engine import Engine
from core.labels.join import Labels
from core.labels.rejoin import Held, HeldLabels
from core.labels.settings import LabelPolicy
from core.plan import Plan
from core.rows import Categories, Rows
from core.window import Span
from monitor.storage.held import HeldStore
from monitor.storage.state import State
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor

PARTITIONS = 4
ROWS_AT_ONCE = 500_000
HELD_SPAN_MS = 30 * 86_400_000
LIVE_RATE = 10_000


def labelled_traffic(broker: Broker) -> tuple[list[str], Traffic, Traffic]:
    topics = [broker.create_topic(PARTITIONS) for _ in range(2)]
    predictions = Traffic(broker.producer(**FAST_PRODUCER), topics[0])
    return topics, predictions, LabelTraffic(broker.producer(**FAST_PRODUCER), topics[1], predictions)


def send_backlog(predictions: Traffic, labels: Traffic, rows: int) -> None:
    """Each label comes a minute late, and mostly on another partition."""
    now_s = time.time()
    predictions.send_backlog(rows, 1800, PARTITIONS, now_s - 60)
    labels.send_backlog(rows, 1800, PARTITIONS - 1, now_s)


def bare_rate(broker: Broker, topics: list[str], rows: int) -> float:
    """Over both topics, one after the other."""
    marks = (run_peer("bare_consume", broker.address, topic, rows, 6, python=Path(sys.executable)) for topic in topics)
    return len(topics) / sum(1 / steady_rate(each, rows) for each in marks)


def compare_ingest(broker: Broker, folder: Path, rows: int, rounds: int) -> float:
    topics, *traffic = labelled_traffic(broker)
    send_backlog(*traffic, rows)
    print(f" {rows:,} predictions and as many labels; medians of {rounds} rounds")
    rates = [
        (top_rate(broker, topics[0], rows, folder, topics[1]), bare_rate(broker, topics, rows)) for _ in range(rounds)
    ]
    ours, bare = map(median, zip(*rates, strict=True))
    show("cbpe-monitor run", ours, "messages/s")
    show("bare consume()", bare, "messages/s")
    show("  ours over theirs", ours / bare, "x", at_least=0.25)
    for topic in topics:
        broker.delete_topic(topic)
    return bare


def draw_rows(times_ms: np.ndarray, random: np.random.Generator) -> Rows:
    count = len(times_ms)
    scores, countries = (
        draw_scores(count, random),
        Categories(random.integers(len(COUNTRIES), size=count), [*COUNTRIES]),
    )
    labels, ids = draw_labels(scores, random).astype(np.int8), random.integers(-(2**63), 2**63, count)
    return Rows(
        scores[:, None], times_ms, Categories(np.zeros(count, int), [VERSION]), (countries,), labels=labels, ids=ids
    )


def fill_state(folder: Path, rows: int) -> None:
    """A month of predictions, each labelled up to an hour later, written as the join would have left them."""
    layout, random, end_ms = Layout(2), np.random.default_rng(0), now_ms() - 7_200_000
    engine = Engine(Plan(layout, tuple(map(Span.sliding, WINDOWS)), ("country",), labels=LabelPolicy(is_joined=True)))
    with closing(State(folder)) as state:
        key = key_of(state)
        store, step_ms = HeldStore(state.database, key, layout, ("country",)), HELD_SPAN_MS * ROWS_AT_ONCE // rows
        for start_ms in range(end_ms - rows // ROWS_AT_ONCE * step_ms, end_ms, step_ms):
            batch = draw_rows(start_ms + np.sort(random.integers(step_ms, size=ROWS_AT_ONCE)), random)
            held = Held.of(batch, engine.add(batch))
            labels = HeldLabels.of(
                Labels(held.ids, held.times_ms + random.integers(3_600_000, size=len(held)), held.labels)
            )
            labels.has_matched[:] = True
            engine.advance(start_ms + step_ms)
            state.commit(partial(store.write, held, labels[np.argsort(labels.times_ms)]))
        state.commit(lambda: state.write({key: state.load(key) | engine.stored()}))


def watch_refits(monitor: Monitor, traffic: list[Traffic], seconds: int) -> None:
    def refits() -> float:
        return monitor.scrape().total("cbpe_refits_total")

    before, scrapes_s, refreshes_s = refits(), [], set()
    with ThreadPoolExecutor() as pool:
        sending = [pool.submit(each.send_live, LIVE_RATE, seconds * LIVE_RATE // BURST) for each in traffic]
        while not all(each.done() for each in sending):
            scrape_s, scrape = timed(monitor.scrape)
            scrapes_s.append(scrape_s)
            refreshes_s.add(scrape.value("cbpe_last_refresh_timestamp_seconds"))
            time.sleep(0.1)
    show(f"refits in {seconds} s of {LIVE_RATE:,} labelled predictions a second", refits() - before, "", at_least=1)
    show("  slowest scrape meanwhile", max(scrapes_s), "s", at_most=0.5)
    show("  longest time between refreshes of the gauges", np.diff(sorted(refreshes_s)).max(), "s", at_most=2)


def measure_held(broker: Broker, folder: Path, held: int, rows: int, bare: float, seconds: int) -> None:
    topics, *traffic = labelled_traffic(broker)
    # Declared a sample, so that the open period's labels are usable and refits fall within the run.
    with monitor_on(broker, topics[0], folder, topic=topics[1], sampling="random") as monitor:
        monitor.start().stop()  # leaves a state to fill
        fill_state(state := monitor.folder / "state", held - rows)
        send_backlog(*traffic, rows)
        print(f" {held - rows:,} predictions held with their labels, and {rows:,} more of each to read")
        show("start-up on that state", timed(monitor.start)[0], "s")
        rate = steady_rate(follow(monitor, read_of(2 * rows), 2 * rows), 2 * rows)
        show("cbpe-monitor run", rate, "messages/s")
        show("  over bare consume()", rate / bare, "x")
        count = monitor.scrape_when(lambda scrape: scrape.total("cbpe_held_predictions") == held and scrape)
        size = sum(file.stat().st_size for file in state.glob("state.*"))
        show(
            "the whole state, for each held prediction",
            size / count.total("cbpe_held_predictions"),
            "bytes",
            at_most=32,
        )
        watch_refits(monitor, traffic, seconds)
        show("peak resident memory", peak_memory_mb(monitor.pid), "MB", at_most=1000)


def measure(folder: Path, quick: bool) -> None:
    with Broker(folder) as broker:
        bare = compare_ingest(broker.start(), folder, 1_500_000 if quick else 5_000_000, rounds=1 if quick else 3)
        measure_held(
            broker, folder, *((3_000_000, 1_000_000) if quick else (50_000_000, 2_000_000)), bare, 10 if quick else 30
        )


if __name__ == "__main__":
    run_part(measure, __doc__)
