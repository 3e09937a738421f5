"""Checks: whether a model version is healthy, decided once from its evaluations."""
