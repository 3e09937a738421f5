"""Predictions, labels and references from files and folders."""
