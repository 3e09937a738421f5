"""Retrains once for each trigger, however often that trigger is delivered."""

import json
import sqlite3
from datetime import datetime
from typing import Any

import numpy as np
from confluent_kafka import Consumer
from training import CONFIG, open_warehouse, train_and_publish


def handle(warehouse: sqlite3.Connection, event: dict[str, Any]) -> None:
    data = event["data"]
    if event["type"] != "cbpe.retrain.fired":
        print(f"the incident of {data['version']} is over: {data['reason']}", flush=True)
        return
    # The version is named after the trigger, so the registry itself remembers which have been handled.
    version = f"retrained-{event['id']}"
    if warehouse.execute("select * from models where version = ?", (version,)).fetchall():
        print(f"already handled {event['id']}", flush=True)
        return
    print(f"retraining {data['version']}: {data['checks'][0]['reason']}", flush=True)
    times = [datetime.fromisoformat(data["retrain_on"][edge]).timestamp() for edge in ("start", "end")]
    query = "select card_risk, wallet_risk, is_fraud from payments where time between ? and ?"
    train_and_publish(warehouse, version, np.array(warehouse.execute(query, times).fetchall()))


def main() -> None:
    settings = {"group.id": "retrain", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    warehouse, consumer = open_warehouse(), Consumer(CONFIG["kafka"] | settings)
    consumer.subscribe([CONFIG["triggers"]["topic"]])
    while True:
        if (message := consumer.poll(0.2)) is None:
            continue
        if message.error():
            print(message.error(), flush=True)
            continue
        handle(warehouse, json.loads(message.value()))
        consumer.commit(message, asynchronous=False)  # only now, so that a crash while training loses nothing


if __name__ == "__main__":
    main()
