# Scrape each monitor, with its standby if it has one, as one job whose name starts with cbpe-monitor.
# Workers need a job with another name.
# Every alert aggregates by job, so a pair counts once. `keep_firing_for` carries an alert through a restart.
groups:
  - name: cbpe-models
    rules:
      # The monitor has already weighed the evidence and waited out the hold time, so nothing is decided here.
      # One of a pair that is stuck or behind is heard only when the other is no better.
      - record: job_check:cbpe_check_firing:max
        expr: |
          max by (job, model, version, check, severity) (
            cbpe_check_firing
              unless on (job, instance, model) cbpe_stale == 1
              unless on (job, instance) time() - cbpe_last_refresh_timestamp_seconds > 120
          )
          or max by (job, model, version, check, severity) (cbpe_check_firing)

      # A 0 clears it at once. Silence, as in a restart, does not.
      - alert: CbpeCheckFiring
        expr: last_over_time(job_check:cbpe_check_firing:max[15m]) == 1
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A model has failed a check.
          description: >-
            Check {{ $labels.check | printf "%q" }} is firing for model {{ $labels.model | printf "%q" }},
            version {{ $labels.version | printf "%q" }}.
          runbook_url: docs/runbook.md#cbpecheckfiring

      - alert: CbpeCheckCannotEstimate
        expr: |
          group by (job, model, version, check) (cbpe_check_state{state="cannot_estimate"})
            unless on (job, model, version, check) cbpe_check_state{state=~"ok|pending|firing"}
        for: 30m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A check has no estimate to judge.
          description: >-
            Check {{ $labels.check | printf "%q" }} cannot judge model {{ $labels.model | printf "%q" }},
            version {{ $labels.version | printf "%q" }}.
          runbook_url: docs/runbook.md#cbpecheckcannotestimate

      # Old versions fall silent, so any version's data will do. Labels that are not in use have their own alerts.
      - alert: CbpeCheckHasNoData
        expr: |
          group by (job, model, check) (cbpe_check_state{state="no_data"})
            unless on (job, model, check) cbpe_check_state{state!="no_data"}
            unless on (job, model, check) (
              cbpe_check_state{check=~"realized_.*|concept_drift"} and on (job, model) cbpe_label_status{status!="ok"}
            )
        for: 30m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A check has too few rows to judge.
          description: >-
            Check {{ $labels.check | printf "%q" }} has no data for any version of model {{ $labels.model | printf "%q" }}.
          runbook_url: docs/runbook.md#cbpecheckhasnodata

      # A model that has never had a prediction has no version, and so no check.
      - alert: CbpeModelHasNoTraffic
        expr: max by (job, model) (cbpe_series) == 0
        for: 30m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A model has had no predictions.
          description: Model {{ $labels.model | printf "%q" }} is configured, but no prediction has come.
          runbook_url: docs/runbook.md#cbpemodelhasnotraffic

  - name: cbpe-inputs
    rules:
      - alert: CbpeRecordsRejected
        expr: |
          max by (job, model) (
            sum without (reason) (rate(cbpe_rejected_total[10m]))
              / (sum without (reason) (rate(cbpe_rejected_total[10m])) + rate(cbpe_predictions_total[10m]))
          ) > 0.01
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Records are being rejected.
          description: '{{ $value | humanizePercentage }} of the records of model {{ $labels.model | printf "%q" }} are rejected.'
          runbook_url: docs/runbook.md#cbperecordsrejected

      # A loss found at start-up is in the counter's first sample, where `increase` cannot see it.
      - alert: CbpeRecordsLost
        expr: |
          group by (job, topic) (
            increase(cbpe_kafka_lost_records_total[1h]) > 0
              or (cbpe_kafka_lost_records_total > 0 unless present_over_time(cbpe_kafka_lost_records_total[10m] offset 1h))
          )
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Kafka deleted records before they were read.
          description: Records of topic {{ $labels.topic }} were lost in the last hour.
          runbook_url: docs/runbook.md#cbperecordslost

      # A window can outlast the alert on the loss by days, so this one notifies nobody.
      - alert: CbpeWindowHasGap
        expr: min by (job, model, window) (cbpe_window_gap_seconds) > 0
        keep_firing_for: 5m
        labels:
          severity: info
        annotations:
          summary: A window lacks records that were lost.
          description: The {{ $labels.window }} window of model {{ $labels.model | printf "%q" }} has a gap of {{ $value | humanizeDuration }}.
          runbook_url: docs/runbook.md#cbpewindowhasgap

      - alert: CbpeDeadLettersFailing
        expr: max by (job) (increase(cbpe_dead_letters_total{outcome="failed"}[15m])) > 0
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Rejected records do not reach the dead-letter topic.
          description: Job {{ $labels.job }} has given up on dead letters in the last 15 minutes.
          runbook_url: docs/runbook.md#cbpedeadlettersfailing

      - alert: CbpeSeriesOverflow
        expr: max by (job, model, kind) (rate(cbpe_series_overflow_total[10m])) > 0
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A model has more versions or segments than its cap.
          description: Model {{ $labels.model | printf "%q" }} has no room for more {{ $labels.kind }}.
          runbook_url: docs/runbook.md#cbpeseriesoverflow

      - alert: CbpeLabelsUnused
        expr: |
          group by (job, model, status) (cbpe_label_status{status=~"unmatched|rejected|echo"})
            unless on (job, model) cbpe_label_status{status="ok"}
        for: 30m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Labels arrive but cannot be used.
          description: The labels of model {{ $labels.model | printf "%q" }} have the status {{ $labels.status }}.
          runbook_url: docs/runbook.md#cbpelabelsunused

      # Labels may rightly take months, so this one notifies nobody.
      - alert: CbpeLabelsAwaited
        expr: |
          group by (job, model) (cbpe_label_status{status=~"waiting|incomplete"})
            unless on (job, model) cbpe_label_status{status="ok"}
        for: 1d
        keep_firing_for: 5m
        labels:
          severity: info
        annotations:
          summary: Labels are not yet usable.
          description: The labels of model {{ $labels.model | printf "%q" }} are missing or incomplete.
          runbook_url: docs/runbook.md#cbpelabelsawaited

      - alert: CbpePredictionsEvicted
        expr: max by (job, model) (increase(cbpe_predictions_evicted_total[6h])) > 0
        labels:
          severity: warning
        annotations:
          summary: Predictions are dropped before their labels come.
          description: Model {{ $labels.model | printf "%q" }} holds as many predictions as max_held allows.
          runbook_url: docs/runbook.md#cbpepredictionsevicted

  - name: cbpe-monitor
    rules:
      - alert: CbpeMonitorAbsent
        expr: absent(up{job=~"cbpe-monitor.*"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has no monitor to scrape.
          description: No job whose name starts with cbpe-monitor has a target.
          runbook_url: docs/runbook.md#cbpemonitorabsent

      # Not `up == 0`: a monitor that fails while starting answers scrapes in between, and a target can vanish.
      - alert: CbpeMonitorDown
        expr: |
          group by (job) (present_over_time(up{job=~"cbpe-monitor.*"}[1h]))
            unless on (job) cbpe_last_refresh_timestamp_seconds
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The monitor is down.
          description: No monitor of job {{ $labels.job }} serves gauges, so its models are not watched.
          runbook_url: docs/runbook.md#cbpemonitordown

      - alert: CbpeMonitorStuck
        expr: time() - max by (job) (cbpe_last_refresh_timestamp_seconds) > 120
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The monitor serves old gauges.
          description: No monitor of job {{ $labels.job }} has refreshed its gauges for {{ $value | humanizeDuration }}.
          runbook_url: docs/runbook.md#cbpemonitorstuck

      - alert: CbpeKafkaUnreachable
        expr: max by (job) (cbpe_kafka_up) == 0
        for: 3m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The monitor cannot read from Kafka.
          description: No monitor of job {{ $labels.job }} can read all of its topics.
          runbook_url: docs/runbook.md#cbpekafkaunreachable

      - alert: CbpeWorkersDown
        expr: max by (job, topic) (cbpe_workers_up) == 0 unless on (job) max by (job) (cbpe_kafka_up) == 0
        for: 3m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Workers do not pass on a topic's records.
          description: A partition of topic {{ $labels.topic }} has no working worker, so its models stand still.
          runbook_url: docs/runbook.md#cbpeworkersdown

      - alert: CbpeWorkersMismatched
        expr: max by (job, topic) (cbpe_workers_mismatch) == 1
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Workers have other settings than the monitor.
          description: A monitor of job {{ $labels.job }} has to decode topic {{ $labels.topic }} itself.
          runbook_url: docs/runbook.md#cbpeworkersmismatched

      - alert: CbpeMonitorLagging
        expr: min by (job, model) (cbpe_stale) == 1
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The monitor is behind a model's topic.
          description: The gauges and checks of model {{ $labels.model | printf "%q" }} describe the past.
          runbook_url: docs/runbook.md#cbpemonitorlagging

      - alert: CbpeEventTimeBehind
        expr: min by (job, model) (cbpe_event_time_delay_seconds) > 3600
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A model's newest predictions are old.
          description: The time of model {{ $labels.model | printf "%q" }} is {{ $value | humanizeDuration }} behind.
          runbook_url: docs/runbook.md#cbpeeventtimebehind

      - record: instance:cbpe_working:bool
        expr: cbpe_kafka_up * (time() - cbpe_last_refresh_timestamp_seconds <= bool 120)

      - alert: CbpeReplicaDown
        expr: |
          group by (job, instance) (up{job=~"cbpe-monitor.*"})
            unless on (job, instance) instance:cbpe_working:bool == 1
            and on (job) instance:cbpe_working:bool == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One monitor of a pair is not working.
          description: '{{ $labels.instance }} is down, stuck or cut off from Kafka. Alerts go on from the other.'
          runbook_url: docs/runbook.md#cbpereplicadown

      - alert: CbpeNoPrimary
        expr: min by (job) (cbpe_standby) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Only a standby is running.
          description: Job {{ $labels.job }} makes no retrain triggers and no refits.
          runbook_url: docs/runbook.md#cbpenoprimary

      - alert: CbpeTwoPrimaries
        expr: count by (job, model) (cbpe_series and on (job, instance) cbpe_standby == 0) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Several monitors trigger for one model.
          description: '{{ $value }} monitors of model {{ $labels.model | printf "%q" }} are not marked as standby.'
          runbook_url: docs/runbook.md#cbpetwoprimaries

      # Each monitor has its own disk and its own way to the store and registry, so one that fails is enough.
      - alert: CbpeStateUnwritable
        expr: min by (job) (cbpe_state_up) == 0
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The monitor cannot write its state.
          description: Commits fail in job {{ $labels.job }}, as they do on a full disk.
          runbook_url: docs/runbook.md#cbpestateunwritable

      - alert: CbpeHistoryUnwritable
        expr: min by (job) (cbpe_history_up) == 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The monitor cannot write its history.
          description: Job {{ $labels.job }} is not storing its evaluations.
          runbook_url: docs/runbook.md#cbpehistoryunwritable

      - alert: CbpeCalibratorStoreDown
        expr: min by (job) (cbpe_calibrator_store_up) == 0
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The calibrator store is unreachable or damaged.
          description: Job {{ $labels.job }} goes on with the calibrators that it has.
          runbook_url: docs/runbook.md#cbpecalibratorstoredown

      - alert: CbpeSchemaRegistryDown
        expr: min by (job) (cbpe_registry_up) == 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The schema registry is unreachable.
          description: Job {{ $labels.job }} cannot read records whose schema it has not seen.
          runbook_url: docs/runbook.md#cbpeschemaregistrydown

      - alert: CbpeTriggersStuck
        expr: |
          max by (job, destination) (cbpe_trigger_outbox_age_seconds and cbpe_trigger_outbox_events > 0) > 600
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: Retrain triggers are not being delivered.
          description: >-
            The oldest trigger for {{ $labels.destination | printf "%q" }} has waited {{ $value | humanizeDuration }}.
          runbook_url: docs/runbook.md#cbpetriggersstuck
