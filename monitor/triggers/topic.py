"""One Kafka record, in the structured mode of the CloudEvents binding."""

from confluent_kafka import KafkaError, KafkaException, Producer

from consumers.kafka.clients import Clients, Properties
from monitor.triggers.courier import DeliveryError
from monitor.triggers.events import CONTENT_TYPE, Event

_TIMEOUT_S = 10
_PROPERTIES: Properties = {
    "message.timeout.ms": _TIMEOUT_S * 1000,
    "linger.ms": 0,
    "topic.metadata.propagation.max.ms": 3000,  # within the timeout, so that a missing topic is reported as one
}


class TopicWriter:
    def __init__(self, topic: str, properties: Properties) -> None:
        self._topic, self._clients = topic, Clients(properties)
        self._producer: Producer | None = self._clients.producer(_PROPERTIES)  # a bad property is refused at once

    def send(self, event: Event) -> None:
        """After a failure the producer is made anew: it may be fenced, or remember a topic as missing."""
        producer, self._producer = self._producer, None
        producer = self._clients.producer(_PROPERTIES) if producer is None else producer
        outcomes: list[KafkaError | None] = []
        try:
            producer.produce(
                self._topic,
                event.body.encode(),
                event.key.encode(),
                headers={"content-type": CONTENT_TYPE},
                on_delivery=lambda error, _: outcomes.append(error),
            )
            producer.flush(2 * _TIMEOUT_S)
        except (KafkaException, BufferError) as error:
            raise DeliveryError(self._clients.describe(error)) from None
        if outcomes != [None]:
            producer.purge()
            raise DeliveryError(self._cause(next(iter(outcomes), None)))
        self._producer, self._clients.last_error = producer, None

    def _cause(self, error: KafkaError | None) -> str:
        if error is None or error.code() == KafkaError._MSG_TIMED_OUT:
            error = self._clients.last_error or error
        return self._clients.describe(error) if error else "Kafka did not answer"
