"""Messages to send, and what the monitor should make of them."""

import subprocess
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from sklearn import metrics

MINUTE = 60


def model(topic, windows=("1h",), fields=None, **settings):
    """A model's configuration. Scores are taken as they come unless it has a reference."""
    trust = {} if "reference" in settings else {"assume_calibrated": True}
    return {"windows": list(windows), "predictions": {"topic": topic} | (fields or {})} | trust | settings


def draw_scores(rows, seed=0, shape=(1, 2)):
    return np.random.default_rng(seed).beta(*shape, rows)


def iso(age_s):
    return datetime.fromtimestamp(time.time() - age_s, UTC).isoformat()


def messages(scores, **fields):
    return [{"score": score} | fields for score in scores]


def aged(rows, age_s):
    return messages(draw_scores(rows), timestamp=iso(age_s))


def in_window(scrape, window="1h", **labels):
    return scrape.total("cbpe_window_predictions", window=window, **labels)


def rejected(scrape, **labels):
    return scrape.total("cbpe_rejected_total", **labels)


def lag(scrape):
    return scrape.value("cbpe_kafka_lag_records")


def scrape_holding(monitor, rows):
    """The first scrape whose counters and hour windows have reached this many rows. They must hold no more."""
    monitor.scrape_when(lambda scrape: in_window(scrape) >= rows)
    scrape = monitor.scrape_after(rows)
    assert in_window(scrape) == rows
    return scrape


def expected_metrics(scores, chances=None, threshold=0.5):
    """By scikit-learn, with each row as a positive that weighs its chance and a negative that weighs the rest."""
    chances = scores if chances is None else chances
    labels, ranks, weights = np.repeat([1, 0], len(scores)), np.tile(scores, 2), np.r_[chances, 1 - chances]
    decided = {"accuracy": metrics.accuracy_score, "precision": metrics.precision_score, "f1": metrics.f1_score}
    expected = {name: metric(labels, ranks >= threshold, sample_weight=weights) for name, metric in decided.items()}
    return expected | {"roc_auc": metrics.roc_auc_score(labels, ranks, sample_weight=weights)}


def assert_estimates(scrape, expected, tolerance=0.001, family="cbpe_estimated", **labels):
    exported = {name: scrape.value(f"{family}_{name}", **labels) for name in expected}
    assert exported == pytest.approx(expected, abs=tolerance)


def assert_promtool_accepts(text):
    check = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr
    series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))  # promtool lets duplicates through
