"""Ingest from Apache Kafka, beside a bare consumer, a river loop and Quix Streams"""

import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.running import PEERS_PYTHON, run_part, run_peer, show
from benchmarks.traffic import FAST_PRODUCER, Traffic
from benchmarks.watching import steady_rate, top_rate
from tests.harness.broker import Broker

PARTITIONS = 4


class Peer(NamedTuple):
    name: str
    module: str
    python: Path
    small_target: float
    large_target: float | None


PEERS = [
    # The bare loop gets the very confluent-kafka that the monitor uses.
    Peer("bare consume()", "bare_consume", Path(sys.executable), 0.3, None),
    Peer("poll + json.loads + river", "river_loop", PEERS_PYTHON, 4, 4),
    Peer("Quix Streams windowed sum", "quix_sum", PEERS_PYTHON, 20, 20),
]


def compare(broker: Broker, folder: Path, messages: int, features: int, peer_seconds: float, rounds: int) -> None:
    topic = broker.create_topic(PARTITIONS)
    traffic = Traffic(broker.producer(**FAST_PRODUCER), topic, features)
    traffic.send_backlog(messages, span_s=1800, partitions=PARTITIONS)
    print(f" {messages:,} messages of {traffic.message_bytes:.0f} bytes, {PARTITIONS} partitions, {rounds} rounds")

    def rate_of(peer: Peer) -> float:
        marks = run_peer(peer.module, broker.address, topic, messages, peer_seconds, python=peer.python)
        return steady_rate(marks, messages)

    # By turns, so that a slow spell of the machine falls on all alike.
    rates = [(top_rate(broker, topic, messages, folder), *map(rate_of, PEERS)) for _ in range(rounds)]
    ours, *of_peers = map(median, zip(*rates, strict=True))
    show("cbpe-monitor run", ours, "messages/s")
    for peer, theirs in zip(PEERS, of_peers, strict=True):
        show(peer.name, theirs, "messages/s")
        show("  ours over theirs", ours / theirs, "x", at_least=peer.large_target if features else peer.small_target)
    broker.delete_topic(topic)


def measure(folder: Path, quick: bool) -> None:
    with Broker(folder) as broker:
        broker.start()
        effort = {"peer_seconds": 1, "rounds": 1} if quick else {"peer_seconds": 4, "rounds": 3}
        compare(broker, folder, 2_000_000 if quick else 6_000_000, features=0, **effort)
        compare(broker, folder, 1_000_000 if quick else 2_000_000, features=48, **effort)


if __name__ == "__main__":
    run_part(measure, __doc__)
