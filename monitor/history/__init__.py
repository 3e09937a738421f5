"""Evaluations and check firings, kept in SQLite beside the state. docs/history.md describes them."""
