"""Runs librdkafka's mock cluster, a stand-in for Kafka that keeps its records in memory, until Ctrl-C."""

import time
from contextlib import suppress

from confluent_kafka import Producer

cluster = Producer({"test.mock.num.brokers": 1, "log_level": 4})
(broker,) = cluster.list_topics(timeout=10).brokers.values()
print(f"export BROKERS={broker.host}:{broker.port}", flush=True)
with suppress(KeyboardInterrupt):
    while True:
        time.sleep(60)
