"""Connections to a Kafka cluster, and a background look at where its topics end."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from core.errors import InputError

log = logging.getLogger(__name__)

Properties = Mapping[str, str | int | float | bool]
Partition = tuple[str, int]

PATIENCE_S = 10.0
_SURVEY_EVERY_S = 1.0
_SURVEY_PATIENCE_S = 5.0
_LISTINGS_PER_SURVEY = 10
_SECRET = re.compile(r"password|secret|passphrase|token|jaas|\.key\.pem|oauthbearer\.config")
_DEFAULTS = {
    "group.id": "cbpe-monitor",  # only to show lag tools our offsets; the monitor joins no group
    "client.id": "cbpe-monitor",
    "fetch.queue.backoff.ms": 10,  # the default, a second, starves a fast reader
    "fetch.wait.max.ms": 100,  # a partition that is resumed waits for the fetch in flight
    "reconnect.backoff.max.ms": 2000,  # to be back soon after the broker is
}
_FIXED = {
    "enable.auto.commit": False,  # offsets are stored with the windows
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # either other choice skips records without a word
    "enable.partition.eof": True,  # the only way to see past transaction markers
}


@dataclass(frozen=True)
class Survey:
    ends: dict[Partition, int]  # of the topics that can be read
    faults: dict[str, str]  # of the others
    taken_s: float


class Cluster:
    def __init__(self, properties: Properties, topics: Collection[str], stop: threading.Event) -> None:
        """Raises InterruptedError if `stop` is set while it waits for a first answer."""
        if not properties.get("bootstrap.servers"):
            raise InputError('no broker is given: set "bootstrap.servers" under [kafka]')
        self._properties, self._topics = properties, deque(sorted(topics))
        self._listed: dict[str, list[int]] = {}  # the partitions of each topic that was last found whole
        self._secrets = [str(value) for key, value in properties.items() if _SECRET.search(key) and value != ""]
        for key in sorted(_FIXED.keys() & properties.keys()):
            log.warning("the [kafka] setting %s is not used: exact counts depend on the monitor's own", key)
        self._last_error = ""
        self._closing = threading.Event()
        self._surveyor = self.connect()
        self.survey = self._first_survey(stop)
        self._answered = True
        threading.Thread(target=self._keep_surveying, name="kafka-survey", daemon=True).start()

    @property
    def reachable(self) -> bool:
        return self._answered and time.monotonic() - self.survey.taken_s < 3 * _SURVEY_EVERY_S

    def can_read(self, topic: str) -> bool:
        return self.reachable and topic not in self.survey.faults

    def connect(self) -> Consumer:
        # librdkafka's own log repeats its errors many times a second, and its debug lines can quote settings.
        hooks = {"error_cb": self._note_error, "logger": logging.Logger("librdkafka", logging.CRITICAL + 1)}
        try:
            return Consumer({**_DEFAULTS, **self._properties, **_FIXED, **hooks})
        except (KafkaException, ValueError, TypeError) as error:
            raise InputError(f"bad [kafka] setting: {self.describe(error)}") from None

    def describe(self, error: Exception | KafkaError) -> str:
        """One line, with no secret in it."""
        cause = error.args[0] if isinstance(error, KafkaException) else error
        text = cause.str() if isinstance(cause, KafkaError) else str(cause)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())

    def close(self) -> None:
        self._closing.set()

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # the error before it gave the cause
            self._last_error = self.describe(error)

    def _first_survey(self, stop: threading.Event) -> Survey:
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            try:
                if not (survey := self._take_survey()).faults:
                    return survey
                cause = next(iter(survey.faults.values()))
            except KafkaException as error:
                cause = self._cause(error)
            time.sleep(0.2)  # `stop.wait` holds a lock that the signal handler needs
            if stop.is_set():
                raise InterruptedError
            if time.monotonic() + 1 > deadline_s:
                raise InputError(f"cannot read from Kafka at {self._properties['bootstrap.servers']}: {cause}")

    def _keep_surveying(self) -> None:
        while not self._closing.wait(_SURVEY_EVERY_S):
            try:
                before, self.survey = self.survey, self._take_survey()
            except KafkaException as error:
                if self._answered:
                    log.warning("cannot read from Kafka, so the windows stand still: %s", self._cause(error))
                self._answered = False
            else:
                if not self._answered:
                    log.info("Kafka answers again")
                self._answered, self._last_error = True, ""
                _log_changes(before.faults, self.survey.faults)

    def _cause(self, error: KafkaException) -> str:
        self._surveyor.poll(0)  # runs the error callback
        is_about_a_topic = error.args[0].code() > 0
        return self.describe(error) if is_about_a_topic or not self._last_error else self._last_error

    def _take_survey(self) -> Survey:
        """Topics are listed one by one, in turns: a shared cluster's full listing can run to megabytes."""
        self._surveyor.poll(0)
        self._topics.rotate(_LISTINGS_PER_SURVEY)
        due = [topic for n, topic in enumerate(self._topics) if n < _LISTINGS_PER_SURVEY or topic not in self._listed]
        try:
            faults = {topic: f"topic {topic!r}: {fault}" for topic in due if (fault := self._list(topic))}
            partitions = [(topic, number) for topic, numbers in self._listed.items() for number in numbers]
            ends = offsets_at(self._surveyor, dict.fromkeys(partitions, OFFSET_END))
        except KafkaException:
            self._listed.clear()  # any of them may be the cause
            raise
        return Survey(ends, faults, time.monotonic())

    def _list(self, topic: str) -> str | None:
        """Note the topic's partitions, or say why it cannot be read."""
        self._listed.pop(topic, None)
        found = self._surveyor.list_topics(topic, timeout=_SURVEY_PATIENCE_S).topics[topic]
        if found.error:
            return self.describe(found.error)
        if not found.partitions or any(partition.leader < 0 for partition in found.partitions.values()):
            return "a partition has no leader"
        self._listed[topic] = list(found.partitions)
        return None


def _log_changes(faults_before: Mapping[str, str], faults: Mapping[str, str]) -> None:
    for topic in faults.keys() - faults_before.keys():
        log.warning("cannot read %s", faults[topic])
    for topic in faults_before.keys() - faults.keys():
        log.info("topic %r can be read again", topic)


def offsets_at(consumer: Consumer, times_ms: Mapping[Partition, int]) -> dict[Partition, int]:
    """Each partition's first offset at or after its time, or -1. A time may be OFFSET_BEGINNING or OFFSET_END."""
    asked = [TopicPartition(*partition, time_ms) for partition, time_ms in times_ms.items()]
    answers = consumer.offsets_for_times(asked, timeout=_SURVEY_PATIENCE_S) if asked else []
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return {(answer.topic, answer.partition): answer.offset for answer in answers}
