"""Scrape time and peak memory with 1,000 series and 3 full windows, at 10,000 events a second"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.running import peak_memory_mb, run_part, show, timed
from benchmarks.traffic import BURST, FAST_PRODUCER, VERSION, WINDOWS, Traffic, draw_scores
from benchmarks.watching import key_of, monitor_on
from consumers.wall_clock import now_ms
from core.cells import Layout
from core.durations import duration_ms
from core.engine import Engine
from core.plan import Plan
from core.rows import Categories, Rows
from core.window import PANES, Span
from monitor.storage.state import State
from tests.harness.broker import Broker
from tests.harness.monitor import Monitor, Scrape

RATE = 10_000
COUNTRIES = [f"c{number:03}" for number in range(999)]  # the whole version is the thousandth series
ROWS_AT_ONCE = 50_000


def one_pane(span: Span, now_ms: int) -> Engine:
    engine = Engine(Plan(Layout(2, 0.5, weighted=False), (span,), ("country",)))
    random = np.random.default_rng(0)
    versions = Categories(np.zeros(ROWS_AT_ONCE, int), [VERSION])
    countries = Categories(np.arange(ROWS_AT_ONCE) % len(COUNTRIES), COUNTRIES)
    for _ in range(RATE * span.pane_ms // 1000 // ROWS_AT_ONCE):
        scores = draw_scores(ROWS_AT_ONCE, random)[:, None]
        engine.add(Rows(scores, np.full(ROWS_AT_ONCE, now_ms), versions, (countries,)))
    engine.advance(now_ms)
    return engine


def full_window(span: Span, now_ms: int) -> dict[str, bytes]:
    """A day is 864 million events, too many to send. So one pane is counted, and stored as each of the 60."""
    parts, newest = one_pane(span, now_ms).stored(), now_ms // span.pane_ms
    return {
        name.replace(f"/{newest}/", f"/{newest - age}/"): data for name, data in parts.items() for age in range(PANES)
    }


def fill_state(folder: Path) -> None:
    with closing(State(folder)) as state:
        parts = dict(state.load(key := key_of(state)))
        for window in reversed(WINDOWS):  # the shortest last, while its panes are fresh
            parts |= full_window(Span.sliding(window), now_ms())
        state.commit(lambda: state.write({key: parts}))


def scrape_under_load(monitor: Monitor, traffic: Traffic, seconds: int) -> list[float]:
    durations = []
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(traffic.send_live, RATE, seconds * RATE // BURST)
        while not sending.done():
            time.sleep(1)  # longer than a snapshot lasts, so no scrape gets the rendering of the one before
            durations.append(timed(monitor.scrape)[0])
        sending.result()
    return durations


def estimated_windows(scrape: Scrape) -> int:
    return len(re.findall(r"^cbpe_(?:segment_)?estimated_accuracy\{", scrape.text, re.MULTILINE))


def show_load(scrape: Scrape) -> None:
    show("windows with an estimate", estimated_windows(scrape), "")
    for window in WINDOWS:
        held = scrape.total("cbpe_window_predictions", window=window)
        show(f"fill of the {window} window, at the end", 100 * held / (RATE * duration_ms(window) / 1000), "%")
    show("size of a scrape", len(scrape.text) / 1e6, "MB")
    show("lag at the end", scrape.total("cbpe_kafka_lag_records"), "messages")


def measure(folder: Path, quick: bool) -> None:
    with Broker(folder) as broker:
        topic = broker.start().create_topic()
        traffic = Traffic(broker.producer(**FAST_PRODUCER), topic, countries=COUNTRIES)
        with monitor_on(broker, topic, folder) as monitor:
            monitor.start().stop()  # leaves a state to fill
            fill_state(monitor.folder / "state")
            show("start-up on the full state", timed(monitor.start)[0], "s")
            wanted = (len(COUNTRIES) + 1) * len(WINDOWS)
            monitor.scrape_when(lambda scrape: estimated_windows(scrape) == wanted, every_s=1)
            durations = scrape_under_load(monitor, traffic, 8 if quick else 65)  # so a pane of the hour closes too
            show_load(monitor.scrape())
            show("median scrape", float(np.median(durations)), "s")
            show(f"slowest of {len(durations)} scrapes", max(durations), "s", at_most=0.5)
            show("peak resident memory", peak_memory_mb(monitor.pid), "MB", at_most=1000)


if __name__ == "__main__":
    run_part(measure, __doc__)
