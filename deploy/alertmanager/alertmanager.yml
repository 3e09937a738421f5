# As shipped, nothing is sent anywhere: alerts show only on Alertmanager's own page.
# Give `page` and `ticket` a pagerduty_configs, slack_configs, webhook_configs or the like.
receivers:
  - name: page
  - name: ticket
  - name: nobody

route:
  receiver: ticket
  # A fall trips several checks, perhaps of several versions. They share one notification.
  group_by: [job, model]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity="info"]
      receiver: nobody
    # A monitor that is behind is one incident, however many models it has.
    - matchers: [severity="critical", alertname!="CbpeCheckFiring"]
      receiver: page
      group_by: [job]
    - matchers: [severity="critical"]
      receiver: page

inhibit_rules:
  # With no monitor, an alert that ends has not recovered, and one that starts is a symptom.
  - source_matchers: [alertname=~"CbpeMonitorDown|CbpeMonitorStuck"]
    target_matchers: [alertname=~"Cbpe.+", alertname!~"CbpeMonitorDown|CbpeMonitorStuck"]
    equal: [job]
  - source_matchers: [alertname="CbpeMonitorDown"]
    target_matchers: [alertname="CbpeMonitorAbsent"]
  - source_matchers: [alertname="CbpeKafkaUnreachable"]
    target_matchers: [alertname=~"CbpeMonitorLagging|CbpeEventTimeBehind|CbpeCheckHasNoData|CbpeTriggersStuck"]
    equal: [job]
  - source_matchers: [alertname="CbpeMonitorLagging"]
    target_matchers: [alertname=~"CbpeEventTimeBehind|CbpeCheckHasNoData"]
    equal: [job, model]
  - source_matchers: [alertname="CbpeStateUnwritable"]
    target_matchers: [alertname="CbpeHistoryUnwritable"]
    equal: [job]
  - source_matchers: [alertname="CbpeNoPrimary"]
    target_matchers: [alertname="CbpeReplicaDown"]
    equal: [job]
  # Whoever is paged for a version needs no ticket about it as well.
  - source_matchers: [alertname="CbpeCheckFiring", severity="critical"]
    target_matchers: [alertname=~"CbpeCheckFiring|CbpeCheckCannotEstimate", severity="warning"]
    equal: [job, model, version]
