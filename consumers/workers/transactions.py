"""Batches, dead letters and source offsets go to Kafka together or not at all."""

import logging
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from consumers.kafka.clients import Clients, Properties
from consumers.kafka.dead_letters import DeadLetters, letters_of
from consumers.workers.batch import LANE
from consumers.workers.member import Member
from consumers.workers.packer import Parcel

log = logging.getLogger(__name__)

_MOST_BYTES, _LEAST_BYTES = 900_000, 8_000  # brokers take a million by default
_PATIENCE_S = 5.0
_TRIES_WITH_LETTERS, _LETTERS_APART_S = 3, 60.0
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}
_REFUSED = {*_TOO_LARGE, KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError.INVALID_RECORD}
_PRODUCER: Properties = {
    "message.max.bytes": 32 << 20,  # the topic's own limit decides
    "topic.metadata.propagation.max.ms": 1_000,  # by default, a missing topic is waited for
    "retry.backoff.ms": 20,  # a transaction often has to wait a moment for the last one's markers
}


class Transactions:
    def __init__(self, clients: Clients, topic: str, group: str, letters: DeadLetters | None) -> None:
        """`letters` sends those that would make every transaction fail."""
        self._clients, self._topic, self._letters = clients, topic, letters
        self._id = f"{group}-{uuid.uuid4().hex}"
        self._producer: Producer | None = None
        self._is_connected = False
        self.most_bytes = _MOST_BYTES
        self._errors = defaultdict[bool, set[int]](set)  # of the last try, by whether they are of batches
        self._failures_with_letters, self._letters_apart_until_s = 0, 0.0

    def connect(self) -> None:
        """This settles a transaction that failed, so the group's offsets then say what came of it."""
        own: Properties = {"transactional.id": self._id, "batch.size": self.most_bytes}
        self._producer = self._clients.producer({**_PRODUCER, **own}) if self._producer is None else self._producer
        if not self._is_connected:
            try:
                self._producer.init_transactions(_PATIENCE_S)
            except KafkaException as error:
                if not error.args[0].retriable():
                    self._discard()
                raise
            self._is_connected = True

    def commit(self, parcels: Sequence[Parcel], member: Member) -> None:
        """Raises KafkaException if it failed, or may have. The group refuses a member that has lost its place."""
        producer, sent = self._producer, Counter[str]()
        assert producer is not None
        is_apart = self._sent_apart(parcels)
        self._errors.clear()
        try:
            producer.begin_transaction()
            for parcel in parcels:
                _produce(producer, self._topic, self._settle, value=parcel.data, partition=LANE)
                if not is_apart:
                    self._add_letters(producer, parcel, sent)
            producer.send_offsets_to_transaction(
                member.offsets(), member.consumer.consumer_group_metadata(), _PATIENCE_S
            )
            producer.commit_transaction(_PATIENCE_S)
        except KafkaException as error:
            self._discard()
            self._learn_from(error.args[0], had_letters=bool(sent))
            raise
        if self._letters and sent:
            self._letters.sent.update(sent)
            self._failures_with_letters = 0

    def _add_letters(self, producer: Producer, parcel: Parcel, sent: Counter[str]) -> None:
        for model, fetched, rejects in parcel.letters:
            assert self._letters is not None
            for letter in letters_of(model, fetched, rejects):
                sent[model] += 1
                _produce(producer, self._letters.topic, self._settle, **letter)

    def _sent_apart(self, parcels: Sequence[Parcel]) -> bool:
        """Monitoring never stops for the dead-letter topic. While it fails, letters go as the monitor's do."""
        letters, is_failing = self._letters, self._failures_with_letters >= _TRIES_WITH_LETTERS
        if letters is None or not (is_failing or time.monotonic() < self._letters_apart_until_s):
            return False
        failed = letters.failed.total()
        for each in (each for parcel in parcels for each in parcel.letters):
            letters.send(*each)
        letters.barrier()()
        letters.poll()
        if letters.is_full:  # a worker has nowhere to keep more
            letters.give_up()
        if is_failing or letters.is_stalled or letters.failed.total() > failed:
            self._failures_with_letters, self._letters_apart_until_s = 0, time.monotonic() + _LETTERS_APART_S
        return True

    def _settle(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._errors[message.topic() == self._topic].add(error.code())

    def _learn_from(self, error: KafkaError, had_letters: bool) -> None:
        of_batches, of_letters = self._errors[True], self._errors[False]
        if of_batches & _TOO_LARGE:
            self.most_bytes = max(_LEAST_BYTES, self.most_bytes // 2)
            log.warning("topic %r refused a batch as too large; keeping to %d bytes", self._topic, self.most_bytes)
        if of_letters & _REFUSED or (had_letters and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED):
            self._failures_with_letters = _TRIES_WITH_LETTERS
        elif of_letters and not of_batches:
            self._failures_with_letters += 1

    def _discard(self) -> None:
        if self._producer is not None:
            with suppress(KafkaException):
                self._producer.purge()
                self._producer.poll(0)  # tells why each record failed
        self._producer, self._is_connected = None, False


def _produce(producer: Producer, topic: str, settle: Callable[..., None], **record: Any) -> None:
    while True:
        try:
            return producer.produce(topic, on_delivery=settle, **record)
        except BufferError:  # the queue drains, or times out with the transaction
            producer.poll(0.01)
