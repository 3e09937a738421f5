"""The decoders of a configuration's topics. They keep no offsets and no time, so any process can make its own."""

import weakref
from typing import Any

from consumers.decoding.topic import Decoded, Reader, TopicDecoder
from consumers.files.reading import without
from consumers.kafka.fetched import Fetched
from consumers.registry.client import Registry
from consumers.schema import Schema
from consumers.wall_clock import now_ms
from core.errors import InputError
from monitor.calibration.references import label_schema, schema_of
from monitor.config import Config

_MOST_AHEAD_MS = 300_000


class Decoders:
    def __init__(self, config: Config, registry: Registry | None = None) -> None:
        self.registry = registry or Registry(config.registry)
        self.readers: dict[str, list[Reader]] = {}  # by topic
        self._decoders: dict[str, TopicDecoder] = {}
        self._latest: tuple[weakref.ref[Fetched], dict[Reader, Decoded[Any]]] | None = None

    @classmethod
    def of_all_models(cls, config: Config, registry: Registry | None = None) -> "Decoders":
        decoders = cls(config, registry)
        for name, model in config.models.items():
            for topic, reader in readers_of(name, config, schema_of(model)):
                decoders.add(topic, reader)
        return decoders

    def add(self, topic: str, reader: Reader) -> None:
        TopicDecoder([reader], self.registry)  # so that unfit settings are refused now
        self.readers.setdefault(topic, []).append(reader)
        self._decoders.pop(topic, None)

    def decode(self, fetched: Fetched) -> dict[Reader, Decoded[Any]]:
        """Asking again for the same batch costs nothing. Raises RegistryUnavailable if a schema cannot be had yet."""
        if self._latest is None or self._latest[0]() is not fetched:
            self._latest = None
            if fetched.topic not in self._decoders:
                self._decoders[fetched.topic] = TopicDecoder(self.readers[fetched.topic], self.registry)
            latest_ms = now_ms() + _MOST_AHEAD_MS
            self._latest = weakref.ref(fetched), self._decoders[fetched.topic].decode(fetched, latest_ms)
        return self._latest[1]


def readers_of(name: str, config: Config, schema: Schema) -> list[tuple[str, Reader]]:
    """With their topics: of a model's predictions, and then of its labels if they have a topic."""
    model = config.models[name]
    if model.predictions.topic is None:
        raise InputError(f"model {name!r} has no topic: set `topic` under [models.{name}.predictions]")
    if model.labels.topic is None:
        return [(model.predictions.topic, Reader(name, without(schema, "id", "index")))]
    of_labels = Reader(name, label_schema(model, schema), of_labels=True)
    return [(model.predictions.topic, Reader(name, schema)), (model.labels.topic, of_labels)]
