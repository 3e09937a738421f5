"""One CloudEvent when a model version needs retraining, and one when it no longer does. See docs/triggers.md."""
