"""Sends rejected records, whole, to a topic of their own. Monitoring never stops for it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from consumers.kafka.clients import Clients, Properties
from consumers.kafka.fetched import Fetched
from core.errors import InputError

log = logging.getLogger(__name__)

Reject = tuple[int, str, str]  # the record's index in its batch, the reason and the fault

PATIENCE_S = 10.0
_LONGEST_FAULT = 1_000
_LOG_EVERY_S = 60
_PRODUCER: Properties = {
    "queue.buffering.max.kbytes": 32 << 10,
    "queue.buffering.max.messages": 100_000,
    "message.max.bytes": 32 << 20,  # the topic's own limit decides
    "batch.size": 64 << 10,  # a record that is too big takes its whole batch with it, so big ones go alone
    "topic.metadata.propagation.max.ms": 1_000,  # by default, a missing topic is waited for
    "topic.metadata.refresh.interval.ms": 5_000,  # and once made, goes unnoticed for five minutes
}


def letters_of(model: str, fetched: Fetched, rejects: Iterable[Reject]) -> Iterator[dict[str, Any]]:
    """Each as `Producer.produce` takes it."""
    for index, reason, fault in rejects:
        message = fetched.messages[index]
        about = {
            "reason": reason,
            "fault": fault[:_LONGEST_FAULT],
            "model": model,
            "topic": fetched.topic,
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
        }
        ours = [(f"cbpe.{name}", str(value).encode(errors="backslashreplace")) for name, value in about.items()]
        yield {"value": message.value(), "key": message.key(), "headers": [*(message.headers() or ()), *ours]}


class DeadLetters:
    """One thread sends. Any thread may wait on a `barrier`."""

    def __init__(
        self, properties: Properties, topic: str, read_topics: Collection[str], patience_s: float = PATIENCE_S
    ) -> None:
        if topic in read_topics:
            raise InputError(f"`dead_letters` cannot be {topic!r}: the monitor reads that topic, so it would never end")
        self.topic, self._patience_s, self._clients = topic, patience_s, Clients(properties)
        self.sent: Counter[str] = Counter()  # by model, as is the next
        self.failed: Counter[str] = Counter()
        self._make_producer = partial(
            self._clients.producer, {**_PRODUCER, "message.timeout.ms": int(patience_s * 1e3)}
        )
        self._producer = self._make_producer()
        self._lock = threading.Lock()
        self._round = 0  # goes up at each barrier
        self._in_flight: Counter[int] = Counter()  # by round
        self._is_failing = False  # the last record to be settled timed out
        self._logged_s = -float("inf")

    def send(self, model: str, fetched: Fetched, rejects: Iterable[Reject]) -> None:
        settle = partial(self._settle, model, self._round)
        for letter in letters_of(model, fetched, rejects):
            with self._lock:
                self._in_flight[self._round] += 1
            self._produce(letter, settle)

    def poll(self) -> None:
        """Bring the counts up to date."""
        self._wait(0)

    def barrier(self) -> Callable[[], None]:
        """A call that returns when every record sent until now has been stored, or counted as failed."""
        self._round += 1
        return partial(self._await, self._round)

    def _await(self, before_round: int) -> None:
        """While the topic is known to be down, commits do not wait for it."""
        deadline_s = time.monotonic() + 2 * self._patience_s
        while not self._is_failing and time.monotonic() < deadline_s:
            with self._lock:
                if all(of_round >= before_round for of_round in self._in_flight):
                    return
            self._wait(0.01)

    def _produce(self, letter: Mapping[str, Any], settle: Callable[..., None]) -> None:
        while True:
            try:
                self._producer.produce(self.topic, **letter, on_delivery=settle)
            except BufferError:
                if not self._is_failing and len(self._producer):  # a topic that is merely slow is waited for
                    self._wait(0.01)
                    continue
                settle(KafkaError(KafkaError._QUEUE_FULL))
            except KafkaException as error:
                settle(error.args[0])
                if error.args[0].code() == KafkaError._FATAL:
                    self._renew()
            return

    def _wait(self, timeout_s: float) -> None:
        try:
            self._producer.poll(timeout_s)
        except KafkaException:  # a fatal error, which the next `send` meets too
            time.sleep(timeout_s)

    def _renew(self) -> None:
        self._producer.purge()
        self._wait(0)
        self._producer = self._make_producer()

    def _settle(self, model: str, of_round: int, error: KafkaError | None, _: Message | None = None) -> None:
        with self._lock:
            (self.failed if error else self.sent)[model] += 1
            self._in_flight[of_round] -= 1
            if not self._in_flight[of_round]:
                del self._in_flight[of_round]
        if error is None or error.code() == KafkaError._MSG_TIMED_OUT:
            self._is_failing = error is not None
        if error and time.monotonic() - self._logged_s > _LOG_EVERY_S:
            self._logged_s = time.monotonic()
            log.warning("cannot send a rejected record to topic %r: %s", self.topic, self._clients.describe(error))
