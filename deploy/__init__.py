"""What it takes to run the monitor beside Prometheus, Alertmanager and Grafana."""
