"""A background look at a Kafka cluster: which topics can be read, and where they end."""

import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicCollection, TopicPartition

from consumers.kafka.clients import Clients, Properties
from core.errors import InputError

log = logging.getLogger(__name__)

Partition = tuple[str, int]

PATIENCE_S = 10.0
REQUEST_PATIENCE_S = 5.0
_SHORT_PATIENCE_S = 3.0  # when the reader can do without, or when brokers hang up
_SURVEY_EVERY_S = 1.0
_WARN_EVERY_S = 60.0
_LISTINGS_PER_SURVEY = 10


@dataclass(frozen=True)
class Listing:
    partitions: tuple[int, ...]
    topic_id: str  # new each time that a topic is made; empty where the broker has none
    asked_s: float


@dataclass(frozen=True)
class Survey:
    listings: dict[str, Listing] = field(default_factory=dict)  # of the topics that can be read
    ends: dict[Partition, int] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # of the others
    taken_s: float = 0.0


class Cluster:
    def __init__(
        self,
        properties: Properties,
        topics: Collection[str],
        stop: threading.Event,
        is_resuming: bool = False,
        outwaits_outage: bool = False,
    ) -> None:
        """Waits for a first answer; a reader that is resuming can do without. InterruptedError if `stop` is set."""
        self.clients, self.survey = Clients(properties), Survey()
        self._topics = deque(sorted(topics))
        self._listings: dict[str, Listing] = {}
        self._doubted: set[str] = set()
        self._outage: str | None = "no broker has answered yet"
        self._closing = threading.Event()
        self._surveyor, self._admin = self.clients.consumer(), self.clients.admin()
        self._has_started = False
        threading.Thread(target=self._keep_surveying, name="kafka-survey", daemon=True).start()
        try:
            if outwaits_outage:
                self._await_broker(stop)
            self._await_answer(stop, is_resuming)
        except BaseException:
            self.close()
            raise
        self._has_started = True

    @property
    def reachable(self) -> bool:
        return self._outage is None and time.monotonic() - self.survey.taken_s < 3 * _SURVEY_EVERY_S

    def can_read(self, topic: str) -> bool:
        return self.fault(topic) is None

    def fault(self, topic: str) -> str | None:
        if self.reachable:
            return self.survey.faults.get(topic)
        return f"Kafka cannot be reached: {self._outage or 'it does not answer'}"

    def doubt(self, topic: str) -> None:
        """Have the next survey list this topic, out of turn."""
        self._doubted.add(topic)

    def close(self) -> None:
        self._closing.set()

    def _await_broker(self, stop: threading.Event) -> None:
        """A refusal is no outage, and is left for `_await_answer` to tell."""
        warn_s = time.monotonic() + _SHORT_PATIENCE_S
        while self._outage and not self.clients.refusal():
            self._pause(stop)
            if time.monotonic() > warn_s:
                warn_s = time.monotonic() + _WARN_EVERY_S
                cause = self._connection_fault() or self._outage
                log.warning("waiting for Kafka at %s: %s", self.clients.servers, cause)

    def _pause(self, stop: threading.Event) -> None:
        time.sleep(0.02)  # `stop.wait` holds a lock that the signal handler needs
        if stop.is_set():
            raise InterruptedError
        self._admin.poll(0)  # runs the error callback, while the surveyor is still waiting

    def _await_answer(self, stop: threading.Event, is_resuming: bool) -> None:
        started_s, clients = time.monotonic(), self.clients
        while self._outage or self.survey.faults:
            patience_s = _SHORT_PATIENCE_S if is_resuming or clients.hang_up() else PATIENCE_S
            if clients.refusal() or time.monotonic() - started_s > patience_s:
                cause = self._connection_fault() or self._outage or "; ".join(self.survey.faults.values())
                if clients.refusal() or not is_resuming:
                    raise InputError(f"cannot read from Kafka at {clients.servers}: {cause}")
                log.warning("cannot read from Kafka, so the stored windows stand still: %s", cause)
                return
            self._pause(stop)

    def _keep_surveying(self) -> None:
        self._survey()
        while not self._closing.wait(_SURVEY_EVERY_S if self._has_started else 0.2):
            self._survey()

    def _survey(self) -> None:
        try:
            before, self.survey = self.survey, self._take_survey()
        except KafkaException as error:
            self._listings.clear()  # any of them may be the cause
            was_answering, self._outage = self._outage is None, self._cause(error)
            if was_answering and self._has_started:
                log.warning("cannot read from Kafka, so the windows stand still: %s", self._outage)
            return
        if self._has_started:
            if self._outage:
                log.info("Kafka answers again")
            _log_changes(before.faults, self.survey.faults)
        self._outage = self.clients.last_error = None

    def _cause(self, error: KafkaException) -> str:
        self._surveyor.poll(0)  # runs the error callback
        is_about_a_topic = error.args[0].code() > 0
        return (None if is_about_a_topic else self._connection_fault()) or self.clients.describe(error)

    def _connection_fault(self) -> str | None:
        clients, error = self.clients, self.clients.last_error
        return clients.refusal() or clients.hang_up() or (clients.describe(error) if error else None)

    def _take_survey(self) -> Survey:
        """Topics are listed one by one, in turns: a shared cluster's full listing can run to megabytes."""
        self._surveyor.poll(0)
        self._admin.poll(0)
        self._topics.rotate(_LISTINGS_PER_SURVEY)
        doubted, self._doubted = self._doubted, set()
        due = [
            topic
            for turn, topic in enumerate(self._topics)
            if turn < _LISTINGS_PER_SURVEY or topic in doubted or topic not in self._listings
        ]
        faults = self._list(due)
        partitions = [(topic, number) for topic, listing in self._listings.items() for number in listing.partitions]
        ends = offsets_at(self._surveyor, dict.fromkeys(partitions, OFFSET_END))
        return Survey(dict(self._listings), ends, faults, time.monotonic())

    def _list(self, topics: list[str]) -> dict[str, str]:
        """Note each topic's partitions and id, or say why it cannot be read."""
        asked_s, faults = time.monotonic(), {}
        answers = {topic: self._surveyor.list_topics(topic, timeout=REQUEST_PATIENCE_S) for topic in topics}
        for topic, answer in answers.items():
            if fault := self._fault_of(answer.topics[topic]):
                faults[topic] = f"topic {topic!r}: {fault}"
                self._listings.pop(topic, None)
        whole = [topic for topic in topics if topic not in faults]
        # librdkafka gives ids only by way of a controller, and the embedded broker has none.
        ids = self._ids_of([topic for topic in whole if answers[topic].controller_id in answers[topic].brokers])
        for topic in whole:
            self._listings[topic] = Listing(tuple(answers[topic].topics[topic].partitions), ids.get(topic, ""), asked_s)
        return faults

    def _fault_of(self, topic: Any) -> str | None:  # confluent-kafka does not export the metadata's type
        if topic.error:
            return self.clients.describe(topic.error)
        if not topic.partitions or any(partition.leader < 0 for partition in topic.partitions.values()):
            return "a partition has no leader"
        return None

    def _ids_of(self, topics: list[str]) -> dict[str, str]:
        if not topics:
            return {}
        answers = self._admin.describe_topics(TopicCollection(topics), request_timeout=REQUEST_PATIENCE_S)
        ids = {topic: answer.result().topic_id for topic, answer in answers.items()}
        return {topic: str(topic_id) for topic, topic_id in ids.items() if topic_id.get_most_significant_bits()}


def _log_changes(faults_before: Mapping[str, str], faults: Mapping[str, str]) -> None:
    for topic in faults.keys() - faults_before.keys():
        log.warning("cannot read %s", faults[topic])
    for topic in faults_before.keys() - faults.keys():
        log.info("topic %r can be read again", topic)


def offsets_at(consumer: Consumer, times_ms: Mapping[Partition, int]) -> dict[Partition, int]:
    """Each partition's first offset at or after its time, or -1. A time may be OFFSET_BEGINNING or OFFSET_END."""
    asked = [TopicPartition(*partition, time_ms) for partition, time_ms in times_ms.items()]
    answers = consumer.offsets_for_times(asked, timeout=REQUEST_PATIENCE_S) if asked else []
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return {(answer.topic, answer.partition): answer.offset for answer in answers}
