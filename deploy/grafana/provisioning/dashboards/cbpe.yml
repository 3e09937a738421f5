apiVersion: 1
providers:
  - name: cbpe-monitor
    folder: CBPE
    type: file
    options:
      path: /etc/grafana/dashboards
