"""However the monitor is stopped, every record counts exactly once."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.harness.broker import deliver
from tests.kafka.events import (
    assert_estimates,
    draw_scores,
    expected_metrics,
    in_window,
    lag,
    messages,
    model,
    rejected,
    scrape_holding,
)

pytestmark = pytest.mark.kafka

PARTITIONS = 3
KILLS = 8


def test_sigterm_exits_cleanly_and_the_windows_survive(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic))
    scores = draw_scores(1000)
    broker.send(topic, messages(scores[:600]))
    scrape_holding(monitor, 600)

    assert monitor.stop() == 0
    broker.delete_records(topic, partition=0, before_offset=600)  # now only the state can supply these
    broker.send(topic, messages(scores[600:]))
    scrape = scrape_holding(monitor.start(), 1000)

    assert_estimates(scrape, expected_metrics(scores))
    assert "Traceback" not in monitor.log


def send_until(stop, producer, topic):
    """Rounds of 100 good records and a bad one. Returns each round's scores."""
    rounds = []
    while not stop.wait(0.02):
        rounds.append(draw_scores(100, seed=len(rounds)))
        records = [*messages(rounds[-1], country=f"c{len(rounds) % 5}"), b"bad"]
        deliver(producer, topic, records, partition=len(rounds) % PARTITIONS)
    return rounds


def kill_at_random(monitor, chance):
    for kill in range(KILLS):
        if kill % 4 != 3:  # the rest land during start-up
            monitor.wait_until_ready()
        time.sleep(chance.uniform(0, 4))
        monitor.kill()
        monitor.launch()


def test_counts_equal_what_was_sent_after_sigkills_under_traffic(broker, start_monitor):
    topic = broker.create_topic(PARTITIONS)
    monitor = start_monitor(fraud=model(topic, ["10m", "1h"], segments=["country"]))
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send_until, stop, broker.producer(), topic)
        try:
            kill_at_random(monitor, random.Random(0))
        finally:
            stop.set()
    rounds = sending.result()
    scores = np.concatenate(rounds)

    monitor.wait_until_ready()
    monitor.scrape_when(lambda scrape: lag(scrape) == 0 and rejected(scrape) >= len(rounds))
    scrape = scrape_holding(monitor, len(scores))

    assert rejected(scrape) == len(rounds)
    monitor.scrape_when(lambda scrape: in_window(scrape, "10m") == len(scores))
    assert_estimates(scrape, expected_metrics(scores), window="1h")
    monitor.scrape_when(lambda scrape: scrape.total("cbpe_segment_window_predictions", window="1h") == len(scores))
