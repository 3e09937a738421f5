"""The order of a dry run: settings, then what they name, then each model's samples."""

import os
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from consumers.kafka.cluster import PATIENCE_S
from consumers.kafka.dead_letters import DeadLetters
from consumers.registry.client import Registry, RegistryUnavailable
from core.rows import UNKNOWN
from core.window import Span
from monitor.calibration.references import schema_of
from monitor.calibration.store import CalibratorStore
from monitor.config import Config
from monitor.decoders import Decoders, readers_of
from monitor.dry_run.calibration import DrySupply, check_calibrators
from monitor.dry_run.draft import LABELS, PREDICTIONS, Draft, Settings
from monitor.dry_run.join import check_join
from monitor.dry_run.model_check import check_labels, check_predictions, taken_by
from monitor.dry_run.probe import Probe
from monitor.dry_run.report import Report, counted
from monitor.dry_run.sampling import KafkaFault, Limits, Sampler
from monitor.dry_run.summary import tell_sample
from monitor.model import MonitoredModel
from monitor.triggers.topic import TopicWriter


def dry_run(config: Config, limits: Limits, document: Settings) -> bool:
    """Whether `run` would work. Raises InputError for what `run` would refuse before it reached Kafka."""
    run, report = _DryRun(config, limits), Report()
    print(f"The settings of {counted(len(config.models), 'model')} are valid.")
    _check_state_folder(Path(config.state), report)
    try:
        with closing(run.connect(report)):
            for name in config.models:
                _suggest(run.check_model(name, report), document, report)
    except KafkaFault as fault:
        report.problem(str(fault))
    report.conclude()
    return not report.problems


class _DryRun:
    def __init__(self, config: Config, limits: Limits) -> None:
        self._config, self._limits, self._store = config, limits, CalibratorStore(config.calibrator_location)
        self._registry = Registry(config.registry, PATIENCE_S)
        self._decoders = Decoders(config, self._registry)
        self._models = {name: self._validated(name) for name in config.models}
        self._written = {"batches": config.workers.topic if config.workers else None}
        if not config.standby:
            self._written |= {"triggers": config.triggers.topic, "dead letters": config.dead_letters}
        if topic := self._written.get("dead letters"):  # these refuse bad settings, and send nothing until asked
            DeadLetters(config.kafka, topic, self._decoders.readers)
        if topic := self._written.get("triggers"):
            TopicWriter(topic, config.kafka)

    def connect(self, report: Report) -> Sampler:
        topics = {*self._decoders.readers, *filter(None, self._written.values())}
        self._sampler = sampler = Sampler(self._config.kafka, topics)
        self._sample = cache(partial(sampler.newest, limits=self._limits))
        for use, topic in self._written.items():
            if topic and topic in sampler.faults:
                report.problem(f"{use} cannot be sent to {sampler.faults[topic]}")
        try:
            if self._registry.is_configured:
                self._registry.readers({1: 1})  # "no such schema" is an answer too
        except RegistryUnavailable as error:
            if not str(error).startswith("cannot use"):
                report.warn(f"the schema registry does not work: {error}")
        return sampler

    def check_model(self, name: str, report: Report) -> Draft:
        draft = configured = self._models[name][0]
        try:
            draft = self._check_topic(draft, PREDICTIONS, report)
            if configured.model.labels.topic:
                draft = self._check_join(self._check_topic(draft, LABELS, report), report)
        except RegistryUnavailable as error:
            report.problem(f"reading would wait for the schema registry: {error}")
        return draft

    def _validated(self, name: str) -> tuple[Draft, DrySupply]:
        model = self._config.models[name]
        schema, spans = schema_of(model), [Span.sliding(window) for window in model.windows]
        supply = DrySupply(name, model, schema, [], self._store)
        MonitoredModel(name, model, schema, spans, supply, model.labels.topic is not None)
        for topic, reader in readers_of(name, self._config, schema):
            self._decoders.add(topic, reader)
        return Draft(name, model, schema), supply

    def _check_topic(self, draft: Draft, kind: str, report: Report) -> Draft:
        topic, (configured, supply) = draft.source(kind).topic, self._models[draft.name]
        report.heading(f"Model {draft.name!r}: {kind} in topic {topic}")
        if topic in self._sampler.faults:
            report.problem(f"cannot read {self._sampler.faults[topic]}")
            return draft
        if not (sample := self._sample(topic)).fetched.messages:
            if sample.limit:
                report.problem("no record arrived in time; raise --seconds")
            else:
                report.warn("the topic is empty, so nothing about its messages was checked")
            return draft
        tell_sample(sample, report)
        probe, shares = Probe(sample.fetched, self._registry), self._decoders.decode(sample.fetched)
        decoded = next(v for k, v in shares.items() if (k.model, k.of_labels) == (draft.name, kind == LABELS))
        if kind == LABELS:
            return check_labels(draft, probe, decoded, report, configured)
        calibrate = partial(check_calibrators, supply, self._store, draft.model, draft.schema, report=report)
        return check_predictions(draft, probe, decoded, report, calibrate)

    def _check_join(self, draft: Draft, report: Report) -> Draft:
        topics = {kind: draft.source(kind).topic for kind in (PREDICTIONS, LABELS)}
        if any(topic in self._sampler.faults or not self._sample(topic).fetched.messages for topic in topics.values()):
            return draft
        probes = {k: taken_by(draft, k, Probe(self._sample(t).fetched, self._registry)) for k, t in topics.items()}
        if not all(len(probe) and len(probe.decode(draft, kind).checked.rows) for kind, probe in probes.items()):
            return draft
        if (probes[LABELS].decode(draft, LABELS).checked.rows.values == UNKNOWN).all():
            return draft
        report.heading(f"Model {draft.name!r}: the join" + ", with the settings below" * draft.is_changed)
        return check_join(draft, self._sampler, self._sample(topics[PREDICTIONS]), probes, self._limits, report)


def _check_state_folder(state: Path, report: Report) -> None:
    nearest = next(each for each in (state, *state.parents) if os.path.exists(each))  # noqa: PTH110 - it never raises
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        report.problem(f"the state cannot be kept in {state}: {nearest} is not a folder that this user can write to")


def _suggest(draft: Draft, document: Settings, report: Report) -> None:
    if draft.is_changed:
        use = "Save them in a file, and check that" if document else "Each table of a topic replaces yours"
        report.heading(f"Suggested settings, as tried on the sample. {use}:")
        print("", *draft.toml(document), sep="\n")
