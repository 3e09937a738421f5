"""Metrics that users write. In `run` and `replay`, each function has a process of its own."""
