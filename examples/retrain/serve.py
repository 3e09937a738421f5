"""Scores made-up payments with the newest model. After a while, customers move from cards to wallets.

The first model has never seen a wallet, so it can then only guess.
"""

import argparse
import json
import sqlite3
import time

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from scipy.special import expit
from training import CONFIG, open_warehouse, train_and_publish

TOPIC = CONFIG["models"]["fraud"]["predictions"]["topic"]
random = np.random.default_rng(0)


def draw_payments(count: int, by_wallet: bool) -> np.ndarray:
    """Each row is a card's risk, a wallet's risk, and whether it was fraud."""
    risks = random.normal(size=(count, 2)) * ((0.1, 1) if by_wallet else (1, 0))
    return np.c_[risks, random.random(count) < expit(4 * risks.sum(axis=1))]


def create_topics() -> None:
    admin = AdminClient(CONFIG["kafka"])
    missing = {TOPIC, CONFIG["triggers"]["topic"]} - admin.list_topics(timeout=10).topics.keys()
    for creation in admin.create_topics([NewTopic(name) for name in missing]).values() if missing else ():
        creation.result()


def serve(warehouse: sqlite3.Connection, producer: Producer, payments: np.ndarray) -> None:
    version, weights = warehouse.execute("select * from models order by rowid desc limit 1").fetchone()
    with warehouse:
        warehouse.executemany("insert into payments values (?, ?, ?, ?)", [(time.time(), *row) for row in payments])
    for score in expit(payments[:, :-1] @ json.loads(weights)).tolist():
        producer.produce(TOPIC, json.dumps({"score": score, "version": version}))
    producer.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shift-after", type=float, default=30, metavar="SECONDS")
    shift_after_s = parser.parse_args().shift_after
    create_topics()
    warehouse, producer = open_warehouse(), Producer(CONFIG["kafka"])
    if not warehouse.execute("select * from models").fetchall():
        train_and_publish(warehouse, "v1", draw_payments(10_000, by_wallet=False))
    shift_s = time.monotonic() + shift_after_s
    while True:
        serve(warehouse, producer, draw_payments(100, by_wallet=time.monotonic() > shift_s))
        time.sleep(0.1)


if __name__ == "__main__":
    main()
