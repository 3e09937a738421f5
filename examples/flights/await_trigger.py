"""Prints the first event on the triggers' topic, and waits for one if need be."""

import json
import os
import sys

from confluent_kafka import Consumer

settings = {"group.id": "flights", "auto.offset.reset": "earliest", "enable.auto.commit": False}
with Consumer({"bootstrap.servers": os.environ["BROKERS"]} | settings) as consumer:
    consumer.subscribe(["flight-retrain"])
    while (message := consumer.poll(0.2)) is None:
        pass
if message.error():
    sys.exit(message.error().str())
print(json.dumps(json.loads(message.value()), indent=2))
