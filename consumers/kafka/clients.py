"""Kafka clients, made from the user's `[kafka]` properties. Nothing that they say holds a secret."""

import logging
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from core.errors import InputError

Properties = Mapping[str, str | int | float | bool]
Client = TypeVar("Client")

_SECRET = re.compile(r"password|secret|passphrase|token|jaas|[._]key[._]pem|oauthbearer\.config")
_CONSUMERS_ONLY = re.compile(
    r"group\.|fetch\.|queued\.|auto\.commit\.|auto\.offset\.|enable\.auto\.|offset\.store\.|max\.partition\.fetch\."
    r"|(session\.timeout|heartbeat\.interval|max\.poll\.interval|coordinator\.query\.interval)\.ms"
    r"|partition\.assignment\.strategy|isolation\.level|enable\.partition\.eof|check\.crcs"
)
_COMMON = {
    "client.id": "cbpe-monitor",
    "reconnect.backoff.max.ms": 2000,  # to be back soon after the broker is
    "socket.keepalive.enable": True,  # load balancers drop quiet connections without a word
    "allow.auto.create.topics": False,  # a misspelt topic is an error
    "enable.metrics.push": False,
}
_CONSUMER: Properties = {
    "group.id": "cbpe-monitor",  # only to show lag tools our offsets; the monitor joins no group
    "fetch.queue.backoff.ms": 10,  # the default, a second, starves a fast reader
    "socket.timeout.ms": 20_000,  # a connection that has gone silent is given up after this
    "fetch.wait.max.ms": 100,  # a partition that is resumed waits for the fetch in flight
}
FIXED_FOR_CONSUMERS: Properties = {
    "enable.auto.commit": False,  # offsets are stored with the windows
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # either other choice skips records without a word
    "enable.partition.eof": True,  # the only way to see past transaction markers
    "isolation.level": "read_committed",
}
_PRODUCER = {"enable.idempotence": True}  # a retry neither repeats nor reorders
_REFUSALS = {  # librdkafka gives most of these the code of any broken connection
    "SASL authentication error": "the login was refused: check sasl.username, sasl.password and sasl.mechanism",
    "mechanism handshake failed": "the broker has no such login: check sasl.mechanism and security.protocol",
    "certificate verify failed": "the broker's certificate is not trusted: check ssl.ca.location and the host's name",
}
_HANG_UPS = {  # a proxy with no broker behind it does the same
    r"Disconnected.* in state APIVERSION_QUERY": "if the broker expects TLS, set security.protocol to SSL or SASL_SSL",
    r"Disconnected.*after \d{1,2}ms in state UP": "if the broker expects a login, set security.protocol to SASL_SSL",
}


class Clients:
    def __init__(self, properties: Properties) -> None:
        if not properties.get("bootstrap.servers"):
            raise InputError('no broker is given: set "bootstrap.servers" under [kafka]')
        self.servers = properties["bootstrap.servers"]
        self._properties = properties
        self._shared = {key: value for key, value in properties.items() if not _CONSUMERS_ONLY.match(key)}
        secrets = (str(value) for key, value in properties.items() if _SECRET.search(key) and value != "")
        self._secrets = sorted(secrets, key=len, reverse=True)  # one may hold another
        self.last_error: KafkaError | None = None  # of any client's connections; `poll` brings it up to date

    def consumer(self, own: Properties | None = None) -> Consumer:
        return self._make(Consumer, {**_CONSUMER, **self._properties, **FIXED_FOR_CONSUMERS, **(own or {})})

    def producer(self, own: Properties | None = None) -> Producer:
        """It connects in the background. `own` properties win over the user's."""
        return self._make(Producer, {**_PRODUCER, **self._shared, **(own or {})})

    def admin(self) -> AdminClient:
        return self._make(AdminClient, self._shared)

    def describe(self, error: Exception | KafkaError) -> str:
        """One line, with no secret in it."""
        cause = error.args[0] if isinstance(error, KafkaException) else error
        text = cause.str() if isinstance(cause, KafkaError) else str(cause)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())

    def refusal(self) -> str | None:
        """The latest error, if it is one that a setting causes and that waiting will not mend."""
        return self._advised(_REFUSALS)

    def hang_up(self) -> str | None:
        """The latest error, if it is that the broker closed a new connection without a word."""
        return self._advised(_HANG_UPS)

    def _advised(self, advice_by_sign: Mapping[str, str]) -> str | None:
        said = self.describe(self.last_error) if self.last_error else ""
        return next((f"{advice} ({said})" for sign, advice in advice_by_sign.items() if re.search(sign, said)), None)

    def _make(self, kind: Callable[[dict[str, Any]], Client], properties: Properties) -> Client:
        # librdkafka's own log repeats its errors many times a second, and its debug lines can quote settings.
        logger = logging.Logger("librdkafka")
        logger.addFilter(self._note_hang_up)
        hooks = {"error_cb": self._note_error, "logger": logger}
        try:
            return kind({**_COMMON, **properties, **hooks})
        except (KafkaException, ValueError, TypeError) as error:
            raise InputError(f"bad [kafka] setting: {self.describe(error)}") from None

    def _note_hang_up(self, record: logging.LogRecord) -> bool:
        """Only the log tells of these. No line goes further."""
        said = record.getMessage().rpartition("]: ")[2]
        if any(re.search(sign, said) for sign in _HANG_UPS):
            self.last_error = KafkaError(KafkaError._TRANSPORT, said)
        return False

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # the error before it gave the cause
            self.last_error = error


def close_without_waiting(consumer: Consumer) -> None:
    """Closing waits for a broker that may be gone, and nothing depends on it."""
    closing = threading.Thread(target=consumer.close, daemon=True)
    closing.start()
    closing.join(2)
