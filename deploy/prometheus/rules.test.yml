# promtool test rules deploy/prometheus/rules.test.yml
# Most cases list every alert that is firing, so they also show that no other is. Instances a and b are a pair.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a check is relayed once for a pair, at once, with its severity and its names as text
    interval: 1m
    input_series:
      - { series: 'cbpe_check_firing{job="j",instance="a",model="<b>\"m\"",version="=1\\\n2",check="c",severity="warning"}', values: 0 1 1 0 }
      - { series: 'cbpe_check_firing{job="j",instance="b",model="<b>\"m\"",version="=1\\\n2",check="c",severity="warning"}', values: 0 1 1 0 }
    alert_rule_test:
      - { alertname: CbpeCheckFiring, eval_time: 0m }
      - alertname: CbpeCheckFiring
        eval_time: 1m
        exp_alerts:
          - exp_labels: { job: j, model: '<b>"m"', version: "=1\\\n2", check: c, severity: warning }
            exp_annotations:
              summary: A model has failed a check.
              description: 'Check "c" is firing for model "<b>\"m\"", version "=1\\\n2".'
              runbook_url: docs/runbook.md#cbpecheckfiring
      - { alertname: CbpeCheckFiring, eval_time: 3m }

  - name: the standby carries on when the primary dies, and its recovery is not undone by its own restart
    interval: 1m
    input_series:
      - { series: 'cbpe_check_firing{job="j",instance="a",check="c",severity="critical"}', values: 1 1 stale }
      - { series: 'cbpe_check_firing{job="j",instance="b",check="c",severity="critical"}', values: 1 1 1 1 0 stale }
    promql_expr_test:
      - expr: &firing sum without (alertstate) (ALERTS{alertstate="firing", alertname!="CbpeMonitorAbsent"})
        eval_time: 3m
        exp_samples: &check [{ labels: '{alertname="CbpeCheckFiring",job="j",check="c",severity="critical"}', value: 1 }]
      - { expr: *firing, eval_time: 4m }
      - { expr: *firing, eval_time: 6m }

  - name: a lone monitor's restart does not resolve a check, but a version that is gone for good does
    interval: 1m
    input_series:
      - { series: 'cbpe_check_firing{job="j",instance="a",check="c",severity="critical"}', values: 1 stale _x8 1 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: *check }
      - { expr: *firing, eval_time: 9m, exp_samples: *check }
      - { expr: *firing, eval_time: 26m }

  - name: a monitor that is behind is heard only when both are
    interval: 1m
    input_series:
      - { series: 'cbpe_check_firing{job="j",instance="a",check="c",severity="critical"}', values: 0 0 }
      - { series: 'cbpe_check_firing{job="j",instance="b",check="c",severity="critical"}', values: 1 1 }
      - { series: 'cbpe_stale{job="j",instance="a"}', values: 0 1 }
      - { series: 'cbpe_stale{job="j",instance="b"}', values: 1 1 }
    promql_expr_test:
      - { expr: *firing, eval_time: 0m }
      - { expr: *firing, eval_time: 1m, exp_samples: *check }

  - name: a stuck monitor does not hold open what the other has cleared
    interval: 1m
    input_series:
      - { series: 'cbpe_check_firing{job="j",instance="a",check="c",severity="critical"}', values: 1x5 }
      - { series: 'cbpe_check_firing{job="j",instance="b",check="c",severity="critical"}', values: 1 0x4 }
      - { series: 'cbpe_last_refresh_timestamp_seconds{job="j",instance="a"}', values: 0x5 }
      - { series: 'cbpe_last_refresh_timestamp_seconds{job="j",instance="b"}', values: 0+60x5 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m }

  - name: checks that cannot judge, but not an old version or labels that are still to come
    interval: 1m
    input_series:
      - { series: 'cbpe_check_state{job="j",instance="a",model="blind",version="1",check="c",state="cannot_estimate"}', values: 1x40 }
      - { series: 'cbpe_check_state{job="j",instance="b",model="blind",version="1",check="c",state="cannot_estimate"}', values: 1x40 }
      - { series: 'cbpe_check_state{job="j",instance="a",model="idle",version="1",check="c",state="no_data"}', values: 1x31 stale }
      - { series: 'cbpe_check_state{job="j",instance="a",model="moved",version="1",check="c",state="no_data"}', values: 1x40 }
      - { series: 'cbpe_check_state{job="j",instance="a",model="moved",version="2",check="c",state="ok"}', values: 1x40 }
      - { series: 'cbpe_check_state{job="j",instance="a",model="young",version="1",check="realized_accuracy",state="no_data"}', values: 1x40 }
      - { series: 'cbpe_label_status{job="j",instance="a",model="young",status="waiting"}', values: 1x40 }
      - { series: 'cbpe_series{job="j",instance="a",model="unused"}', values: 0x40 }
      - { series: 'cbpe_series{job="j",instance="a",model="moved"}', values: 2x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 29m }
      - expr: *firing
        eval_time: 35m # while the monitor of the idle model restarts
        exp_samples:
          - { labels: '{alertname="CbpeCheckCannotEstimate",job="j",model="blind",version="1",check="c",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeCheckHasNoData",job="j",model="idle",check="c",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeModelHasNoTraffic",job="j",model="unused",severity="warning"}', value: 1 }

  - name: rejects past 1%, whatever their reasons, and even when nothing is accepted
    interval: 1m
    input_series:
      - { series: 'cbpe_predictions_total{job="j",instance="a",model="fine"}', values: 0+1000x20 }
      - { series: 'cbpe_rejected_total{job="j",instance="a",model="fine",reason="malformed"}', values: 0+7x20 }
      - { series: 'cbpe_predictions_total{job="j",instance="b",model="fine"}', values: 0+1000x20 }
      - { series: 'cbpe_rejected_total{job="j",instance="b",model="fine",reason="malformed"}', values: 0+7x20 }
      - { series: 'cbpe_predictions_total{job="j",instance="a",model="some"}', values: 0+1000x20 }
      - { series: 'cbpe_rejected_total{job="j",instance="a",model="some",reason="malformed"}', values: 0+7x20 }
      - { series: 'cbpe_rejected_total{job="j",instance="a",model="some",reason="bad_score"}', values: 0+7x20 }
      - { series: 'cbpe_predictions_total{job="j",instance="a",model="all"}', values: 0x20 }
      - { series: 'cbpe_rejected_total{job="j",instance="a",model="all",reason="malformed"}', values: 0+7x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CbpeRecordsRejected",job="j",model="some",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeRecordsRejected",job="j",model="all",severity="warning"}', value: 1 }

  - name: records lost while running or before the first scrape, for an hour
    interval: 1m
    input_series:
      - { series: 'cbpe_kafka_lost_records_total{job="j",instance="a",topic="running"}', values: 0x69 5x90 }
      - { series: 'cbpe_kafka_lost_records_total{job="j",instance="a",topic="starting"}', values: _x70 5x90 }
      - { series: 'cbpe_kafka_lost_records_total{job="j",instance="a",topic="whole"}', values: 0x160 }
    promql_expr_test:
      - { expr: *firing, eval_time: 69m }
      - expr: *firing
        eval_time: 71m
        exp_samples:
          - { labels: '{alertname="CbpeRecordsLost",job="j",topic="running",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeRecordsLost",job="j",topic="starting",severity="warning"}', value: 1 }
      - { expr: *firing, eval_time: 140m }

  - name: caps that are reached
    interval: 1m
    input_series:
      - { series: 'cbpe_series_overflow_total{job="j",instance="a",model="m",kind="segments"}', values: 0+10x20 }
      - { series: 'cbpe_series_overflow_total{job="j",instance="a",model="m",kind="versions"}', values: 3x20 }
      - { series: 'cbpe_predictions_evicted_total{job="j",instance="a",model="m"}', values: 0x14 900x5 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CbpeSeriesOverflow",job="j",model="m",kind="segments",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpePredictionsEvicted",job="j",model="m",severity="warning"}', value: 1 }

  - name: labels that are of no use, and labels that are slow
    interval: 4m
    input_series:
      - { series: 'cbpe_label_status{job="j",instance="a",model="lost",status="unmatched"}', values: 1x20 }
      - { series: 'cbpe_label_status{job="j",instance="a",model="slow",status="incomplete"}', values: 1x370 }
      - { series: 'cbpe_label_status{job="j",instance="a",model="fine",status="ok"}', values: 1x370 }
      - { series: 'cbpe_label_status{job="j",instance="b",model="fine",status="unmatched"}', values: 1x370 }
    promql_expr_test:
      - expr: *firing
        eval_time: 31m
        exp_samples: [{ labels: '{alertname="CbpeLabelsUnused",job="j",model="lost",status="unmatched",severity="warning"}', value: 1 }]
      - expr: *firing
        eval_time: 24h5m
        exp_samples: [{ labels: '{alertname="CbpeLabelsAwaited",job="j",model="slow",severity="info"}', value: 1 }]

  - name: no monitor is scraped
    interval: 1m
    input_series:
      - { series: 'up{job="other",instance="a"}', values: 1x20 }
      - { series: 'up{job="cbpe-monitor",instance="a"}', values: _x10 0x10 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples: [{ labels: 'ALERTS{alertname="CbpeMonitorAbsent",alertstate="firing",severity="critical"}', value: 1 }]
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 10m }

  - name: a monitor that is down, never ready or no longer a target, but not one that restarts
    interval: 1m
    input_series:
      - { series: 'up{job="cbpe-monitor-down",instance="a"}', values: 0x10 }
      - { series: 'up{job="cbpe-monitor-down",instance="b"}', values: 0x10 }
      - { series: 'up{job="cbpe-monitor-looping",instance="a"}', values: 1 0 1 0 1 0 1 }
      - { series: 'up{job="cbpe-monitor-gone",instance="a"}', values: 1 stale }
      - { series: 'up{job="cbpe-monitor",instance="a"}', values: 1 1 0 0 1x6 }
      - { series: 'cbpe_last_refresh_timestamp_seconds{job="cbpe-monitor",instance="a"}', values: 0 60 stale _ 240+60x6 }
      - { series: 'up{job="other",instance="a"}', values: 0x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m }
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="CbpeMonitorDown",job="cbpe-monitor-down",severity="critical"}', value: 1 }
          - { labels: '{alertname="CbpeMonitorDown",job="cbpe-monitor-looping",severity="critical"}', value: 1 }
          - { labels: '{alertname="CbpeMonitorDown",job="cbpe-monitor-gone",severity="critical"}', value: 1 }

  - name: a primary that is down, stuck or cut off pages nobody while its standby works
    interval: 1m
    input_series:
      - { series: 'up{job="cbpe-monitor",instance="down"}', values: 0x20 }
      - { series: 'up{job="cbpe-monitor",instance="stuck"}', values: 1x20 }
      - { series: 'cbpe_last_refresh_timestamp_seconds{job="cbpe-monitor",instance="stuck"}', values: 0x20 }
      - { series: 'cbpe_kafka_up{job="cbpe-monitor",instance="stuck"}', values: 1x20 }
      - { series: 'up{job="cbpe-monitor",instance="cut"}', values: 1x20 }
      - { series: 'cbpe_last_refresh_timestamp_seconds{job="cbpe-monitor",instance="cut"}', values: 0+60x20 }
      - { series: 'cbpe_kafka_up{job="cbpe-monitor",instance="cut"}', values: 0x20 }
      - { series: 'cbpe_stale{job="cbpe-monitor",instance="cut",model="m"}', values: 1x20 }
      - { series: 'up{job="cbpe-monitor",instance="b"}', values: 1x20 }
      - { series: 'cbpe_last_refresh_timestamp_seconds{job="cbpe-monitor",instance="b"}', values: 0+60x20 }
      - { series: 'cbpe_kafka_up{job="cbpe-monitor",instance="b"}', values: 1x20 }
      - { series: 'cbpe_stale{job="cbpe-monitor",instance="b",model="m"}', values: 0x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CbpeReplicaDown",job="cbpe-monitor",instance="down",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeReplicaDown",job="cbpe-monitor",instance="stuck",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeReplicaDown",job="cbpe-monitor",instance="cut",severity="warning"}', value: 1 }

  - name: a lone monitor is stuck
    interval: 1m
    input_series:
      - { series: 'up{job="cbpe-monitor",instance="a"}', values: 1x20 }
      - { series: 'cbpe_kafka_up{job="cbpe-monitor",instance="a"}', values: 1x20 }
      - { series: 'cbpe_last_refresh_timestamp_seconds{job="cbpe-monitor",instance="a"}', values: 0 60 120x18 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="CbpeMonitorStuck",job="cbpe-monitor",severity="critical"}', value: 1 }]

  - name: the roles of a pair
    interval: 1m
    input_series:
      - { series: 'cbpe_standby{job="pair",instance="a"}', values: 0x12 }
      - { series: 'cbpe_standby{job="pair",instance="b"}', values: 1x12 }
      - { series: 'cbpe_series{job="pair",instance="a",model="m"}', values: 1x12 }
      - { series: 'cbpe_series{job="pair",instance="b",model="m"}', values: 1x12 }
      - { series: 'cbpe_standby{job="none",instance="b"}', values: 1x12 }
      - { series: 'cbpe_standby{job="both",instance="a"}', values: 0x12 }
      - { series: 'cbpe_standby{job="both",instance="b"}', values: 0x12 }
      - { series: 'cbpe_series{job="both",instance="a",model="m"}', values: 1x12 }
      - { series: 'cbpe_series{job="both",instance="b",model="m"}', values: 1x12 }
      - { series: 'cbpe_series{job="both",instance="b",model="own"}', values: 1x12 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="CbpeNoPrimary",job="none",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeTwoPrimaries",job="both",model="m",severity="warning"}', value: 1 }

  - name: what the monitor depends on fails, and comes back
    interval: 1m
    input_series:
      - { series: 'cbpe_kafka_up{job="j",instance="a"}', values: 0x20 1x10 }
      - { series: 'cbpe_kafka_up{job="j",instance="b"}', values: 0x20 1x10 }
      - { series: 'cbpe_stale{job="j",instance="a",model="m"}', values: 1x20 0x10 }
      - { series: 'cbpe_event_time_delay_seconds{job="j",instance="a",model="m"}', values: 4000x20 1x10 }
      - { series: 'cbpe_event_time_delay_seconds{job="j",instance="a",model="steady"}', values: 600x30 }
      - { series: 'cbpe_state_up{job="j",instance="a"}', values: 0x20 1x10 }
      - { series: 'cbpe_state_up{job="j",instance="b"}', values: 1x30 }
      - { series: 'cbpe_calibrator_store_up{job="j",instance="a"}', values: 0x20 1x10 }
      - { series: 'cbpe_history_up{job="j",instance="a"}', values: 0x20 1x10 }
      - { series: 'cbpe_registry_up{job="j",instance="a"}', values: 0x20 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CbpeKafkaUnreachable",job="j",severity="critical"}', value: 1 }
          - { labels: '{alertname="CbpeMonitorLagging",job="j",model="m",severity="critical"}', value: 1 }
          - { labels: '{alertname="CbpeEventTimeBehind",job="j",model="m",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeStateUnwritable",job="j",severity="critical"}', value: 1 }
          - { labels: '{alertname="CbpeHistoryUnwritable",job="j",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeCalibratorStoreDown",job="j",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeSchemaRegistryDown",job="j",severity="warning"}', value: 1 }
      - { expr: *firing, eval_time: 30m }

  - name: a trigger waits for one destination
    interval: 1m
    input_series:
      - { series: 'cbpe_trigger_outbox_age_seconds{job="j",instance="a",destination="hook"}', values: 0+60x12 }
      - { series: 'cbpe_trigger_outbox_events{job="j",instance="a",destination="hook"}', values: 1x12 }
      - { series: 'cbpe_trigger_outbox_age_seconds{job="j",instance="a",destination="kafka"}', values: 0x12 }
      - { series: 'cbpe_trigger_outbox_events{job="j",instance="a",destination="kafka"}', values: 0x12 }
    alert_rule_test:
      - { alertname: CbpeTriggersStuck, eval_time: 10m }
      - alertname: CbpeTriggersStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: j, destination: hook, severity: warning }
            exp_annotations:
              summary: Retrain triggers are not being delivered.
              description: The oldest trigger for "hook" has waited 12m 0s.
              runbook_url: docs/runbook.md#cbpetriggersstuck

  - name: workers stop or differ, letters fail and a window has a gap, and each comes right
    interval: 1m
    input_series:
      - { series: 'cbpe_workers_up{job="j",instance="a",topic="t"}', values: 1 0x19 1x20 }
      - { series: 'cbpe_workers_up{job="j",instance="a",topic="heard"}', values: 0x40 }
      - { series: 'cbpe_workers_up{job="j",instance="b",topic="heard"}', values: 1x40 }
      - { series: 'cbpe_workers_mismatch{job="j",instance="a",topic="u"}', values: 1x20 0x20 }
      - { series: 'cbpe_dead_letters_total{job="cbpe-workers",instance="w",outcome="failed"}', values: 0x10 5x30 }
      - { series: 'cbpe_dead_letters_total{job="j",instance="a",outcome="sent"}', values: 0+5x40 }
      - { series: 'cbpe_window_gap_seconds{job="j",instance="a",model="m",window="1h"}', values: _x10 30x10 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 3m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CbpeWorkersDown",job="j",topic="t",severity="critical"}', value: 1 }
          - { labels: '{alertname="CbpeWorkersMismatched",job="j",topic="u",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeDeadLettersFailing",job="cbpe-workers",severity="warning"}', value: 1 }
          - { labels: '{alertname="CbpeWindowHasGap",job="j",model="m",window="1h",severity="info"}', value: 1 }
      - { expr: *firing, eval_time: 35m }
