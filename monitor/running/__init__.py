"""The running monitor: from topics to a snapshot of gauges."""
