"""A running monitor's triggers: a courier for each destination, and an outbox for each model."""

import time
from collections.abc import Mapping
from functools import partial

from consumers.kafka.clients import Properties
from core.durations import duration_ms
from monitor.triggers.courier import Courier
from monitor.triggers.incidents import Incidents
from monitor.triggers.outbox import Outbox
from monitor.triggers.settings import KAFKA, TriggerSettings
from monitor.triggers.topic import TopicWriter
from monitor.triggers.webhook import post

_CLOSING_PATIENCE_S = 1.0


class Sender:
    def __init__(self, settings: TriggerSettings, kafka: Properties) -> None:
        self._cooldown_ms = duration_ms(settings.cooldown)
        self.couriers = {KAFKA: Courier(KAFKA, TopicWriter(settings.topic, kafka).send)} if settings.topic else {}
        self.couriers |= {name: Courier(name, partial(post, each)) for name, each in settings.webhooks.items()}

    def outbox(self, model: str, tags: Mapping[str, str]) -> Outbox:
        return Outbox(model, Incidents(model, tags, self._cooldown_ms), self.couriers)

    def close(self) -> None:
        """Call it before the last commit, which then records all that was delivered."""
        deadline_s = time.monotonic() + _CLOSING_PATIENCE_S
        for courier in self.couriers.values():
            courier.close(max(0, deadline_s - time.monotonic()))
