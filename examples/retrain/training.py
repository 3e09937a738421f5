"""Stand-ins for your data warehouse, your training job and your model registry."""

import csv
import json
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

CONFIG_PATH = Path(__file__).with_name("monitor.toml")
CONFIG = tomllib.loads(CONFIG_PATH.read_text())


def open_warehouse() -> sqlite3.Connection:
    warehouse = sqlite3.connect(CONFIG_PATH.with_name("warehouse.sqlite"), timeout=30)
    warehouse.executescript(
        """create table if not exists payments (time real, card_risk real, wallet_risk real, is_fraud integer);
        create table if not exists models (version text primary key, weights text)"""
    )
    return warehouse


def train_and_publish(warehouse: sqlite3.Connection, version: str, payments: np.ndarray) -> None:
    """The calibrator goes first, so that the version has an estimate from its first prediction."""
    training, held_out = train_test_split(payments, test_size=0.4, random_state=0)
    model = LogisticRegression(fit_intercept=False).fit(training[:, :-1], training[:, -1])
    _calibrate(version, model.predict_proba(held_out[:, :-1])[:, 1], held_out[:, -1].astype(int))
    with warehouse:
        warehouse.execute("insert into models values (?, ?)", (version, json.dumps(model.coef_[0].tolist())))
    print(f"published {version}, from {len(payments):,} payments", flush=True)


def _calibrate(version: str, scores: np.ndarray, labels: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "holdout.csv")).open("w", newline="") as file:
            csv.writer(file).writerows([("score", "label"), *zip(scores.tolist(), labels.tolist(), strict=True)])
        command = Path(sys.executable).with_name("cbpe-monitor")
        subprocess.run([command, "calibrate", path, "--config", CONFIG_PATH, "--model-version", version], check=True)
