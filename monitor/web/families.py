"""What each family of gauges and counters means. docs/metrics.md lists them."""

from core.metrics import metrics_for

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
BOUNDS = {"": "Estimated {}.", "_lower": "Lower 95% bound of the {}.", "_upper": "Upper 95% bound of the {}."}
_METRICS = metrics_for(2, [[0, 0], [0, 0]])
_OF_EVALUATIONS = {
    "window_predictions": "Predictions in the window.",
    "status": "Always 1. The status label says whether there is an estimate, or why not.",
    "estimated_confusion": "Expected number of predictions of each actual and predicted class.",
    "best_threshold": "The threshold that is expected to maximise this metric.",
    "best_threshold_value": "The metric's expected value at that threshold.",
    "score_drift": "Kolmogorov-Smirnov distance between the window's scores and the reference's.",
    "concept_drift": "Whether recent labels show that the chance of a label, given its score, has changed.",
    "labelled_ratio": "Share of the window's predictions that have a label.",
    "realized_end_timestamp_seconds": "The end of the window that the realized gauges describe.",
    "realized_labelled_ratio": "Share of that window's predictions that have a label.",
    "calibration_error": "Mean gap between calibrated score and outcome in that window, by decile.",
    "estimate_gap": "The metric that the calibrator then in force expected of that window, less the realized one.",
    "feature_drift": "Jensen-Shannon distance between the feature's values in the window and in the reference.",
    "feature_missing_ratio": "Share of the window's predictions that lack the feature.",
    "feature_unseen_ratio": "Share whose value is a text that the reference lacks, or a number outside its range.",
    **{f"realized_{name}": f"Realized {metric.description}." for name, metric in _METRICS.items()},
    **{
        f"estimated_{name}{suffix}": text.format(metric.description)
        for name, metric in _METRICS.items()
        for suffix, text in BOUNDS.items()
    },
}


def heading(family: str) -> str:
    kind = "counter" if family in HELP and family.endswith("_total") else "gauge"
    name = family.removeprefix("cbpe_").removeprefix("segment_")
    text = HELP.get(family) or _OF_EVALUATIONS.get(name, "A custom metric, or a 95% bound of one.")
    return f"# HELP {family} {text}\n# TYPE {family} {kind}\n"
