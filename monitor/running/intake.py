"""From the topics to the models: who gets each batch, what time it is, and which partitions must wait."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from consumers.kafka.cluster import Partition
from consumers.kafka.dead_letters import DeadLetters
from consumers.kafka.fetched import Fetched
from consumers.kafka.source import KafkaSource
from consumers.registry.client import RegistryUnavailable
from consumers.workers.relayed import RelayedSource
from monitor.config import Config
from monitor.running.live import LiveModel


class Intake:
    def __init__(self, config: Config, models: Sequence[LiveModel], stop: threading.Event) -> None:
        """Call it once the models are restored."""
        self._models, self.readers = models, defaultdict[str, list[LiveModel]](list)
        for model in models:
            for topic in dict.fromkeys(model.topics):
                self.readers[topic].append(model)
        topic_of_rejects = None if config.standby else config.dead_letters
        self.letters = DeadLetters(config.kafka, topic_of_rejects, self.readers) if topic_of_rejects else None
        is_resuming = any(feed.bookmark.held is not None for model in models for feed in model.feeds)
        # Lag tools would otherwise see the two monitors' offsets by turns.
        group = {"group.id": f"{config.kafka.get('group.id', 'cbpe-monitor')}-standby"} if config.standby else {}
        self.source = (
            RelayedSource(config.kafka | group, self._fingerprints(), config.workers.topic, stop, is_resuming)
            if config.workers
            else KafkaSource(config.kafka | group, self.readers, stop, is_resuming)
        )

    def attach(self) -> None:
        for model in self._models:
            model.attach(self.source)
        self.keep_time(0)

    def read(self) -> bool:
        """Hand out one poll's records. Returns whether some model's join is now due."""
        topics = set[str]()
        for fetched in self.source.poll():
            topics.add(fetched.topic)
            try:
                self._hand_out(fetched)
            except RegistryUnavailable as error:  # raised for the first reader, before anything has changed
                self.source.put_back(fetched, str(error))
        for batch in self.source.poll_batches() if isinstance(self.source, RelayedSource) else ():
            topics.add(batch.topic)
            for model in self.readers[batch.topic]:
                model.take(batch)
        if self._has_too_many_letters:
            self.steer()
        return any(model.is_join_due for topic in topics for model in self.readers[topic])

    def keep_time(self, reachable_for_ms: int) -> None:
        progress = self.source.progress()
        for model in self._models:
            model.keep_time(progress, reachable_for_ms)

    def steer(self) -> None:
        waiting = may_wait((model.topics, model.partitions_to_wait()) for model in self._models)
        if self.letters:
            self.letters.poll()
        self.source.steer(set(self.source.positions) if self._has_too_many_letters else waiting)

    def close(self) -> None:
        self.source.close()

    @property
    def _has_too_many_letters(self) -> bool:
        return bool(self.letters and self.letters.is_full and self.letters.is_stalled)

    def _fingerprints(self) -> dict[str, set[str]]:
        return {
            topic: {feed.fingerprint for model in models for feed in model.feeds if feed.topic == topic}
            for topic, models in self.readers.items()
        }

    def _hand_out(self, fetched: Fetched) -> None:
        for model in self.readers[fetched.topic]:
            model.take(fetched)
            for feed in model.feeds:
                if self.letters and feed.topic == fetched.topic:
                    self.letters.send(model.name, fetched, feed.rejects(fetched))


def may_wait(requests: Iterable[tuple[Collection[str], set[Partition]]]) -> set[Partition]:
    """From each model's topics and what it asks to pause. One that asks needs its other partitions, to make room."""
    asking = [(topics, asked) for topics, asked in requests if asked]
    wished = {partition for _, asked in asking for partition in asked}
    return {each for each in wished if all(each in asked for topics, asked in asking if each[0] in topics)}
