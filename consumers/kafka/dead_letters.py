"""Sends rejected records, whole, to a topic of their own. Each is kept until the topic takes or refuses it."""

import logging
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypedDict

from confluent_kafka import KafkaError, KafkaException, Message
from msgspec import msgpack

from consumers.kafka.clients import Clients, Properties
from consumers.kafka.fetched import Fetched
from consumers.wall_clock import Throttle
from core.errors import InputError

log = logging.getLogger(__name__)

Reject = tuple[int, str, str]  # the record's index in its batch, the reason and the fault

PATIENCE_S = 10.0
_LONGEST_FAULT = 1_000
_MOST_LETTERS, _MOST_BYTES = 100_000, 32 << 20
_OF_THE_PRODUCER = {KafkaError._FATAL, KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT}
_PRODUCER: Properties = {
    "message.timeout.ms": 0,  # none: letters outwait an outage
    "queue.buffering.max.kbytes": 2**31 - 1,  # `is_full` is the bound
    "queue.buffering.max.messages": 2**31 - 1,
    "message.max.bytes": 32 << 20,  # the topic's own limit decides
    "batch.size": 64 << 10,  # a record that is too big takes its whole batch with it, so big ones go alone
    "topic.metadata.propagation.max.ms": 1_000,  # by default, a missing topic is waited for
    "topic.metadata.refresh.interval.ms": 5_000,  # and once made, goes unnoticed for five minutes
}


class Letter(TypedDict):
    """As `Producer.produce` takes it."""

    value: bytes | None
    key: bytes | None
    headers: list[tuple[str, bytes | None]]


class _Waiting(NamedTuple):
    model: str
    letter: Letter
    since_s: float


def letters_of(model: str, fetched: Fetched, rejects: Iterable[Reject]) -> Iterator[Letter]:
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
    """One thread sends, and polls. Any thread may wait on a `barrier`."""

    def __init__(
        self, properties: Properties, topic: str, read_topics: Collection[str], patience_s: float = PATIENCE_S
    ) -> None:
        if topic in read_topics:
            raise InputError(f"`dead_letters` cannot be {topic!r}: the monitor reads that topic, so it would never end")
        self.topic, self._patience_s, self._clients = topic, patience_s, Clients(properties)
        self.sent: Counter[str] = Counter()  # by model, as is the next
        self.failed: Counter[str] = Counter()
        self._producer, self._is_broken = self._clients.producer(_PRODUCER), False
        self._lock = threading.RLock()
        self._waiting = OrderedDict[int, _Waiting]()  # by number
        self._next_number = self._waiting_bytes = 0
        self._log = Throttle()

    @property
    def is_full(self) -> bool:
        """The caller must then stop reading, or `give_up`."""
        return len(self._waiting) >= _MOST_LETTERS or self._waiting_bytes >= _MOST_BYTES

    @property
    def is_stalled(self) -> bool:
        with self._lock:
            oldest = next(iter(self._waiting.values()), None)
        return oldest is not None and time.monotonic() - oldest.since_s > self._patience_s

    def send(self, model: str, fetched: Fetched, rejects: Iterable[Reject]) -> None:
        for letter in letters_of(model, fetched, rejects):
            while self.is_full and not self.is_stalled:  # a topic that is merely slow is waited for
                self._wait(0.01)
            self._post(model, letter)

    def poll(self) -> None:
        """Bring the counts up to date."""
        self._wait(0)
        if self._is_broken:
            self._producer, self._is_broken = self._clients.producer(_PRODUCER), False
            for number, waiting in self._before(self._next_number).items():
                self._produce(number, waiting.letter)
        if self.is_stalled:
            self._warn(f"it does not answer, and {len(self._waiting):,} are waiting")

    def barrier(self) -> Callable[[], bytes]:
        """A call that waits for the letters so far, unless they are stalled. It gives those left, for `restore`."""
        return partial(self._await, self._next_number)

    def restore(self, left: bytes) -> None:
        for model, letter in msgpack.decode(left, type=list[tuple[str, Letter]]):
            self._post(model, letter)

    def give_up(self) -> None:
        for number in self._before(self._next_number):
            self._settle(number, KafkaError(KafkaError._QUEUE_FULL))
        self._producer.purge()

    def _await(self, before_number: int) -> bytes:
        while self._first_number() < before_number and not self.is_stalled:
            self._wait(0.01)
        return msgpack.encode([(each.model, each.letter) for each in self._before(before_number).values()])

    def _first_number(self) -> int:
        with self._lock:
            return next(iter(self._waiting), self._next_number)

    def _before(self, end_number: int) -> dict[int, _Waiting]:
        with self._lock:
            return {number: each for number, each in self._waiting.items() if number < end_number}

    def _post(self, model: str, letter: Letter) -> None:
        with self._lock:
            self._waiting[number := self._next_number] = _Waiting(model, letter, time.monotonic())
            self._next_number, self._waiting_bytes = number + 1, self._waiting_bytes + _size(letter)
        self._produce(number, letter)

    def _produce(self, number: int, letter: Letter) -> None:
        try:
            self._producer.produce(self.topic, **letter, on_delivery=partial(self._settle, number))  # type: ignore[arg-type]
        except KafkaException as error:
            self._settle(number, error.args[0])

    def _wait(self, timeout_s: float) -> None:
        try:
            self._producer.poll(timeout_s)
        except KafkaException:  # a fatal error
            self._is_broken = True
            time.sleep(timeout_s)

    def _settle(self, number: int, error: KafkaError | None, _message: Message | None = None) -> None:
        with self._lock:
            if number not in self._waiting:
                return
            if error and error.code() in _OF_THE_PRODUCER:
                self._is_broken = True
                return
            model, letter, _ = self._waiting.pop(number)
            (self.failed if error else self.sent)[model] += 1
            self._waiting_bytes -= _size(letter)
        if error:
            self._warn(self._clients.describe(error))

    def _warn(self, cause: str) -> None:
        if self._log.allows():
            log.warning("cannot send a rejected record to topic %r: %s", self.topic, cause)


def _size(letter: Letter) -> int:
    return sum(len(each or b"") for each in (letter["value"], letter["key"], *(v for _, v in letter["headers"])))
