"""Scores flights with the version named in `live-version`. Delta's are left out until the file `launched` exists."""

import json
import os
import time
from itertools import cycle
from pathlib import Path

import model
import pandas as pd
from confluent_kafka import Producer
from flights import DELTA, INPUTS, SERVED, SERVING_MONTHS, read_flights

TOPIC, TRIGGERS_TOPIC = "flight-predictions", "flight-retrain"
BATCH_FLIGHTS, BATCH_S = 250, 0.25


def serve(producer: Producer, flights: pd.DataFrame, version: str) -> None:
    predictions = flights[INPUTS].assign(version=version, score=model.predict(version, flights), timestamp=time.time())
    for prediction in predictions.to_dict("records"):
        producer.produce(TOPIC, json.dumps(prediction))
    producer.flush()
    predictions.assign(label=flights["label"]).to_csv(SERVED, mode="a", header=not Path(SERVED).exists(), index=False)


def main() -> None:
    producer = Producer({"bootstrap.servers": os.environ["BROKERS"]})
    for topic in TOPIC, TRIGGERS_TOPIC:
        producer.list_topics(topic, timeout=10)  # asking creates it, where the broker allows that
    flights = read_flights(SERVING_MONTHS)
    version = ""
    for start in cycle(range(0, len(flights), BATCH_FLIGHTS)):
        batch = flights.iloc[start : start + BATCH_FLIGHTS]
        if not Path("launched").exists():
            batch = batch[batch["carrier"] != DELTA]
        version = Path("live-version").read_text().strip() or version  # it is empty while being written
        serve(producer, batch, version)
        time.sleep(BATCH_S)


if __name__ == "__main__":
    main()
