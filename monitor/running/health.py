"""The monitor's own gauges and counters. docs/metrics.md lists them."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from consumers.kafka.dead_letters import DeadLetters
from consumers.kafka.source import KafkaSource
from consumers.records import Reason
from consumers.workers.relayed import RelayedSource
from core.checks.reading import Reading
from core.labels.diagnosis import Diagnosis
from monitor.calibration.watch import CalibratorWatch
from monitor.running.live import LiveModel
from monitor.triggers.courier import Courier

_JOIN_COUNTERS = {
    "received": "cbpe_labels_total",
    **{name: f"cbpe_labels_{name}_total" for name in ("matched", "ambiguous", "withdrawn", "unmatched")},
    **{name: f"cbpe_predictions_{name}_total" for name in ("repeated", "without_id", "expired", "evicted")},
}
_OF_LABELS_ONLY = Reason.BAD_LABEL, Reason.MISSING_ID
_OF_BOTH = (
    Reason.MALFORMED,
    Reason.WRONG_TYPE,
    Reason.BAD_TIMESTAMP,
    Reason.FUTURE_TIMESTAMP,
    Reason.UNKNOWN_SCHEMA,
    Reason.TOO_LARGE,
)


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def committed_counters(live: LiveModel) -> Iterator[Sample]:
    """Taken at each commit. A counter that stepped back after a crash would look to Prometheus like a flood."""
    model, engine = {"model": live.name}, live.engine
    yield Sample("cbpe_predictions_total", model, engine.predictions)
    yield Sample("cbpe_filtered_total", model, live.feed.filtered)
    for reason in (reason.name.lower() for reason in Reason if reason and reason not in _OF_LABELS_ONLY):
        yield Sample("cbpe_rejected_total", model | {"reason": reason}, live.feed.rejected[reason])
    for window in engine.windows:
        yield Sample("cbpe_late_predictions_total", model | {"window": window}, engine.late[window])
    for kind in "versions", "segments":
        yield Sample("cbpe_series_overflow_total", model | {"kind": kind}, engine.series.overflow[kind])
    if live.label_feed:
        yield Sample("cbpe_labels_filtered_total", model, live.label_feed.filtered)
        for reason in (reason.name.lower() for reason in _OF_BOTH + _OF_LABELS_ONLY):
            yield Sample("cbpe_labels_rejected_total", model | {"reason": reason}, live.label_feed.rejected[reason])


def health(models: Sequence[LiveModel], source: KafkaSource, watch: CalibratorWatch) -> Iterator[Sample]:
    """What is taken at every tick, even of models that rest."""
    yield Sample("cbpe_last_refresh_timestamp_seconds", {}, now_s := time.time())
    yield Sample("cbpe_calibrator_store_up", {}, watch.healthy)
    yield Sample("cbpe_calibrator_store_errors_total", {}, watch.errors)
    topics = {topic for live in models for topic in live.topics}
    yield from _of_kafka(source, topics)
    stale = set(filter(source.staleness, topics))
    for live in models:
        model = {"model": live.name}
        yield Sample("cbpe_stale", model, live.pace.is_catching_up or not stale.isdisjoint(live.topics))
        if (time_ms := live.feed.clock.now_ms) is not None:
            yield Sample("cbpe_event_time_delay_seconds", model, max(0, now_s - time_ms / 1000))


def of_model(live: LiveModel, diagnosis: Diagnosis | None) -> Iterator[Sample]:
    """Taken at each of its turns."""
    yield from _of_work(live)
    for reading in live.model.watch.readings:
        yield from _of_check(reading)
    if diagnosis:
        yield Sample("cbpe_label_status", {"model": live.name, "status": diagnosis.status.value}, 1)


def of_couriers(couriers: Mapping[str, Courier]) -> Iterator[Sample]:
    for name, courier in couriers.items():
        labels, (events, age_s) = {"destination": name}, courier.backlog()
        yield Sample("cbpe_trigger_outbox_events", labels, events)
        yield Sample("cbpe_trigger_outbox_age_seconds", labels, age_s)
        yield Sample("cbpe_trigger_failures_total", labels, courier.failures)


def of_dead_letters(letters: DeadLetters, models: Iterable[str]) -> Iterator[Sample]:
    for model in models:
        for outcome, counts in {"sent": letters.sent, "failed": letters.failed}.items():
            yield Sample("cbpe_dead_letters_total", {"model": model, "outcome": outcome}, counts[model])


def _of_kafka(source: KafkaSource, topics: set[str]) -> Iterator[Sample]:
    yield Sample("cbpe_kafka_up", {}, source.cluster.reachable and not source.cluster.survey.faults)
    lags = dict.fromkeys(sorted(topics), 0)
    for (topic, _), lag in source.lag().items():
        lags[topic] = lags.get(topic, 0) + lag
    for topic, lag in lags.items():
        yield Sample("cbpe_kafka_lost_records_total", {"topic": topic}, source.lost[topic])
        if source.cluster.can_read(topic):
            yield Sample("cbpe_kafka_lag_records", {"topic": topic}, lag)
        if isinstance(source, RelayedSource):
            yield Sample("cbpe_workers_up", {"topic": topic}, source.fault_of_workers(topic) is None)
            yield Sample("cbpe_workers_mismatch", {"topic": topic}, source.is_mismatched(topic))
            yield Sample("cbpe_workers_bypassed_total", {"topic": topic}, source.own_records[topic])


def _of_check(reading: Reading) -> Iterator[Sample]:
    labels = {"model": reading.model, "version": reading.version, "check": reading.check}
    yield Sample("cbpe_check_firing", labels | {"severity": reading.severity}, reading.is_firing)
    yield Sample("cbpe_check_state", labels | {"state": reading.state.value}, 1)
    for name in "value", "lower", "upper", "floor", "ceiling":
        if (number := getattr(reading, name)) is not None:
            yield Sample(f"cbpe_check_{name}", labels, number)


def _of_work(live: LiveModel) -> Iterator[Sample]:
    model, now_s = {"model": live.name}, time.time()
    for custom in live.model.custom.each:
        yield Sample("cbpe_custom_metric_failures_total", model | {"metric": custom.name}, custom.failures)
    yield Sample("cbpe_series", model, len(live.engine.series.ids))
    yield Sample("cbpe_history_skipped_total", model, live.recorder.skipped)
    yield from (Sample("cbpe_triggers_total", model | {"type": kind}, n) for kind, n in live.outbox.counts.items())
    for name, window in live.engine.windows.items():
        if gap := live.model.lost().within(window.start_ms, window.end_ms):
            yield Sample("cbpe_window_gap_seconds", model | {"window": name}, (gap.end_ms - gap.start_ms) / 1000)
    for outcome, count in live.model.learner.refits.items() if live.engine.expects_labels else ():
        yield Sample("cbpe_refits_total", model | {"outcome": outcome}, count)
    if live.joiner:
        yield from (Sample(name, model, live.joiner.joined.counts[key]) for key, name in _JOIN_COUNTERS.items())
        yield Sample("cbpe_held_predictions", model, live.joiner.store.held[0])
        yield Sample("cbpe_held_labels", model, live.joiner.store.held[1])
    for version in live.model.versions():
        if stored := live.model.learner.in_use(version):
            labels = model | {"version": version}
            yield Sample("cbpe_calibrator_created_timestamp_seconds", labels, stored.created_ms / 1000)
            yield Sample("cbpe_calibrator_age_seconds", labels, now_s - stored.created_ms / 1000)
            if stored.number:
                yield Sample("cbpe_calibrator_version", labels, stored.number)
