"""A Kafka broker inside this process: librdkafka's mock cluster.

Any client can reach it on its loopback port. A topic has 4 partitions, each of which keeps only its last 5 MiB, and
it cannot seek by time, so it suits the demo and nothing that must last.
"""

from collections.abc import Iterable

from confluent_kafka import Producer

_TIMEOUT_S = 10
_WARNINGS_AND_WORSE = 4  # at the default level, it announces itself on the terminal


class EmbeddedBroker:
    """Serves until it is closed. `send` writes to the first topic."""

    def __init__(self, topic: str, *other_topics: str) -> None:
        self._topic = topic
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": _WARNINGS_AND_WORSE})
        for each in topic, *other_topics:  # asking creates it
            (broker,) = self._producer.list_topics(each, _TIMEOUT_S).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def send(self, values: Iterable[bytes]) -> None:
        for value in values:
            self._producer.produce(self._topic, value)
        self._producer.flush(_TIMEOUT_S)

    def close(self) -> None:
        self._producer.close()
