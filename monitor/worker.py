"""The worker process. It keeps nothing: the consumer group holds its offsets, and the batch topic its results."""

import gc
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from msgspec.structs import replace

from consumers.kafka.cluster import Cluster
from consumers.kafka.dead_letters import DeadLetters
from consumers.registry.client import RegistryUnavailable
from consumers.workers.member import Member, Reach, Stretch
from consumers.workers.packer import Packer, Parcel
from consumers.workers.transactions import Transactions
from core.durations import duration_ms
from monitor.config import Config, Model
from monitor.decoders import Decoders
from monitor.running.health import Sample, of_dead_letters
from monitor.running.snapshot import Snapshot
from monitor.web.server import serving
from monitor.worker_settings import WorkerSettings

log = logging.getLogger(__name__)

_HEARTBEAT_S = 1.0
_REST_S = 0.1  # after a failure
_FAILOVER = {  # [kafka] may set these
    "session.timeout.ms": 6_000,  # a dead worker's partitions wait this long; brokers allow no less by default
    "heartbeat.interval.ms": 500,  # the others hear of a rebalance this soon
    "transaction.timeout.ms": 6_000,  # its open transaction hides every later batch until this has passed
    "max.poll.interval.ms": 60_000,  # for one that is stuck
}


def run_worker(config: Config, settings: WorkerSettings, listen: str, stop: threading.Event) -> None:
    with suppress(InterruptedError), ExitStack() as stack:
        worker = Worker(config, settings)
        address = stack.enter_context(serving(listen, lambda: worker.snapshot, None))
        worker.join(stack, stop)
        gc.freeze()
        gc.set_threshold(1_000_000)  # a transaction holds a great many records, and no cycles
        log.info("writing batches to %s; metrics are at http://%s/metrics", settings.topic, address)
        while not stop.is_set():
            worker.step()


class Worker:
    def __init__(self, config: Config, settings: WorkerSettings) -> None:
        config = replace(config, models={name: _as_found(name, model) for name, model in config.models.items()})
        self._config, self._settings, self._decoders = config, settings, Decoders.of_all_models(config)
        self._packer = Packer(self._decoders.readers, self._decoders.decode, bool(config.dead_letters))
        self.snapshot = Snapshot()
        self._records = Counter(dict.fromkeys(self._decoders.readers, 0))
        self._outcomes, self._bytes = Counter(committed=0, failed=0), 0
        self._fault, self._committed_s = "", 0.0

    def join(self, stack: ExitStack, stop: threading.Event) -> None:
        config, topic, read = self._config, self._settings.topic, self._decoders.readers
        group = self._settings.group or topic
        cluster = Cluster(_FAILOVER | config.kafka, [*read, topic], stop, outwaits_outage=True)
        self._cluster = stack.enter_context(closing(cluster))
        self._letters = DeadLetters(config.kafka, config.dead_letters, read) if config.dead_letters else None
        self._transactions = Transactions(self._cluster.clients, topic, group, self._letters)
        self._member = stack.enter_context(closing(Member(self._cluster, group, _reaches(config))))

    def step(self) -> None:
        try:
            self._transactions.connect()
            stretches = self._member.read()
            if any(each.messages for each in stretches) or time.monotonic() - self._committed_s > _HEARTBEAT_S:
                self._pass_on(stretches)
        except KafkaException as error:
            self._fail(self._cluster.clients.describe(error))
        is_ready = self.snapshot.is_ready or (self._member.owned is not None and not self._fault)
        self.snapshot = Snapshot(samples=tuple(self._health()), is_ready=is_ready)

    def _pass_on(self, stretches: list[Stretch]) -> None:
        if parcels := [parcel for stretch in stretches for parcel in self._parcels(stretch)]:
            self._transactions.commit(parcels, self._member)
            self._member.committed()
            self._outcomes["committed"] += 1
        for stretch in stretches:
            self._records[stretch.partition[0]] += len(stretch.messages)
        self._bytes += sum(len(parcel.data) for parcel in parcels)
        self._fault, self._committed_s = "", time.monotonic()

    def _parcels(self, stretch: Stretch) -> list[Parcel]:
        lag = self._member.lag(stretch.partition, stretch.end_offset)
        try:
            return list(self._packer.pack(stretch, lag, self._transactions.most_bytes))
        except RegistryUnavailable as error:
            self._member.put_back(stretch, str(error))
            return self._parcels(stretch)

    def _fail(self, fault: str) -> None:
        if fault != self._fault:
            log.warning("going back to the group's offsets: %s", fault)
        self._fault = fault
        self._outcomes["failed"] += 1
        self._member.forget()
        time.sleep(_REST_S)

    def _health(self) -> Iterator[Sample]:
        member, lags = self._member, Counter[str]()
        for partition, stretch in member.stretches.items():
            lags[partition[0]] += member.lag(partition, stretch.start.offset)
        yield Sample("cbpe_worker_up", {}, self._cluster.reachable and member.owned is not None and not self._fault)
        yield Sample("cbpe_worker_partitions", {}, len(member.owned or ()))
        yield Sample("cbpe_worker_batch_bytes_total", {}, self._bytes)
        yield from (Sample("cbpe_worker_records_total", {"topic": topic}, n) for topic, n in self._records.items())
        yield from (Sample("cbpe_worker_lag_records", {"topic": topic}, lag) for topic, lag in lags.items())
        yield from (Sample("cbpe_worker_attempts_total", {"outcome": kind}, n) for kind, n in self._outcomes.items())
        if self._decoders.registry.is_configured:
            yield Sample("cbpe_registry_up", {}, not self._decoders.registry.fault)
        if self._letters:
            yield from of_dead_letters(self._letters, self._config.models)


def _as_found(name: str, model: Model) -> Model:
    """A reference tells a worker only the model's classes."""
    if model.reference is None or Path(model.reference).exists():
        return model
    if not model.classes:
        log.info("model %r has no `classes` and its reference is not here, so it is taken to be binary", name)
    return replace(model, reference=None)


def _reaches(config: Config) -> dict[str, set[Reach]]:
    reaches = defaultdict[str, set[Reach]](set)
    for model in config.models.values():
        for topic in filter(None, (model.predictions.topic, model.labels.topic)):
            reaches[topic].add((max(map(duration_ms, model.windows)), model.predictions.topic or topic))
    return reaches
