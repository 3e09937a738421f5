"""The monitor's own gauges and counters. docs/metrics.md lists them."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from consumers.kafka.dead_letters import DeadLetters
from consumers.kafka.source import KafkaSource
from consumers.validation import Reason
from consumers.workers.relayed import RelayedSource
from core.checks.reading import Reading
from core.labels.diagnosis import Diagnosis
from monitor.calibration.watch import CalibratorWatch
from monitor.running.live import LiveModel
from monitor.triggers.courier import Courier

HELP = {
    "cbpe_predictions_total": "Predictions accepted.",
    "cbpe_rejected_total": "Records rejected, by reason.",
    "cbpe_filtered_total": "Messages that the filter left out.",
    "cbpe_labels_filtered_total": "Messages that the labels' filter left out.",
    "cbpe_late_predictions_total": "Predictions that came after this window had passed their time.",
    "cbpe_series_overflow_total": "Predictions whose version or segment found no room under the cap.",
    "cbpe_series": "Model versions and segments that are tracked.",
    "cbpe_event_time_delay_seconds": "How far the model's time is behind the wall clock.",
    "cbpe_calibrator_version": "The number, in the store, of the calibrator in use.",
    "cbpe_calibrator_created_timestamp_seconds": "When the calibrator in use was made.",
    "cbpe_calibrator_age_seconds": "The age of the calibrator in use.",
    "cbpe_calibrator_store_up": "Whether the last look at the calibrator store found it reachable and whole.",
    "cbpe_calibrator_store_errors_total": "Failed operations on the calibrator store, and unusable files.",
    "cbpe_custom_metric_failures_total": "Times that a custom metric's function failed to give a value.",
    "cbpe_refits_total": "Refits, by whether the candidate was published or declined.",
    "cbpe_label_status": "Always 1. The status label says whether labels are in use, or why not.",
    "cbpe_labels_total": "Labels read from the label topic.",
    "cbpe_labels_matched_total": "Labels that have found a prediction.",
    "cbpe_labels_ambiguous_total": "Matched labels whose id several earlier predictions of one version had.",
    "cbpe_labels_withdrawn_total": "Tombstones and null labels.",
    "cbpe_labels_unmatched_total": "Labels that were dropped without ever finding a prediction.",
    "cbpe_labels_rejected_total": "Label records rejected, by reason.",
    "cbpe_predictions_repeated_total": "Redelivered predictions, which windows count once.",
    "cbpe_predictions_without_id_total": "Predictions that no label can find.",
    "cbpe_predictions_expired_total": "Predictions that reached the horizon with no label.",
    "cbpe_predictions_evicted_total": "Predictions dropped with no label, before the horizon, for lack of room.",
    "cbpe_held_predictions": "Predictions held on disk for their labels.",
    "cbpe_held_labels": "Labels held on disk.",
    "cbpe_check_firing": "Whether the check has an open incident.",
    "cbpe_check_state": "Always 1. The state label says what the check makes of the latest evidence.",
    "cbpe_check_value": "The value that the check judges.",
    "cbpe_check_lower": "Lower bound of that value, with the sampling error of the window and of the reference.",
    "cbpe_check_upper": "Upper bound of that value, with the sampling error of the window and of the reference.",
    "cbpe_check_floor": "The value below which the check fires.",
    "cbpe_check_ceiling": "The value above which the check fires.",
    "cbpe_stale": "Whether the model's gauges stand still or lag, as a topic cannot be read or is being caught up on.",
    "cbpe_triggers_total": "Retrain triggers that have been committed, by type.",
    "cbpe_trigger_outbox_events": "Triggers that wait for this destination.",
    "cbpe_trigger_outbox_age_seconds": "The age of the oldest trigger that waits for this destination, or 0.",
    "cbpe_trigger_failures_total": "Failed attempts to deliver a trigger.",
    "cbpe_history_up": "Whether the last write to the history worked.",
    "cbpe_history_dropped_total": "Changes lost while the history could not be written.",
    "cbpe_history_skipped_total": "Window ends left out of the history, to keep reading fast.",
    "cbpe_state_up": "Whether the state can be written.",
    "cbpe_standby": "Whether this monitor is a standby.",
    "cbpe_window_gap_seconds": "The part of the window from which Kafka deleted records before they were read.",
    "cbpe_dead_letters_total": "Rejected records, by whether they reached the dead-letter topic.",
    "cbpe_registry_up": "Whether the schema registry answered when it was last needed.",
    "cbpe_kafka_up": "Whether every topic can be read.",
    "cbpe_kafka_lag_records": "Offsets not yet read. Absent while the topic cannot be read.",
    "cbpe_kafka_lost_records_total": "Offsets that were deleted before they were read.",
    "cbpe_workers_up": "Whether workers report on every partition of the topic, and pass on its records.",
    "cbpe_workers_mismatch": "Whether workers decoded the topic's latest records under other settings.",
    "cbpe_workers_bypassed_total": "Records that the monitor decoded itself, for lack of a batch that it could use.",
    "cbpe_worker_up": "Whether this worker is in its group and its last transaction worked.",
    "cbpe_worker_partitions": "Source partitions that this worker has.",
    "cbpe_worker_records_total": "Source records that this worker has passed on.",
    "cbpe_worker_batch_bytes_total": "Bytes of the batches that this worker has written.",
    "cbpe_worker_lag_records": "Offsets of this worker's partitions that it has yet to pass on.",
    "cbpe_worker_attempts_total": "This worker's attempts at a transaction, by outcome.",
    "cbpe_last_refresh_timestamp_seconds": "When the gauges were last brought up to date.",
}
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
