"""What the consumer loops share: their arguments, their Kafka settings and their record of progress."""

import gc
import json
import sys
import time
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

# With librdkafka's default of a second, a fast loop would spend most of its time waiting for the next fetch.
TUNING = {"fetch.queue.backoff.ms": 10}


class Progress:
    """Reads BROKERS TOPIC MESSAGES SECONDS from the command line, and is done at whichever limit comes first."""

    def __init__(self) -> None:
        self.brokers, self.topic, messages, seconds = sys.argv[1:]
        self._messages, self._seconds = int(messages), float(seconds)
        self._marks: list[tuple[float, int]] = []
        gc.freeze()  # collector passes over the imported modules would otherwise slow every loop

    def mark(self, count: int) -> bool:
        """Note how many messages have been handled, and say whether to go on."""
        now = time.monotonic()
        if count:
            self._marks.append((now, count))
        return count < self._messages and not (self._marks and now - self._marks[0][0] > self._seconds)

    def report(self) -> None:
        print(json.dumps(self._marks))

    def consumer(self) -> Consumer:
        no_offsets = {"enable.auto.commit": False, "enable.auto.offset.store": False}
        properties: dict[str, Any] = {"bootstrap.servers": self.brokers, "group.id": "peer"} | no_offsets | TUNING
        consumer = Consumer(properties)
        partitions = consumer.list_topics(self.topic).topics[self.topic].partitions
        consumer.assign([TopicPartition(self.topic, partition, OFFSET_BEGINNING) for partition in partitions])
        return consumer
