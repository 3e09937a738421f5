# The demo's windows are seconds long. For real windows, 15s or 30s will do.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: cbpe-monitor
    static_configs:
      - targets: ["monitor:8490"] # a standby goes in this same list
