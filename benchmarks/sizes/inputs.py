"""Predictions unlike the other benchmarks': text ids, a daily rush, uneven segments, and labels with a long tail."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from core.bins import Floats, Ints

START = pd.Timestamp("2025-03-03", tz="UTC")


def draw_outcomes(rows: int, classes: int = 2, seed: int = 0) -> tuple[Floats, Ints]:
    """An underconfident model's scores for each class, and the labels. The first class is the commonest."""
    random = np.random.default_rng(seed)
    logits = 0.8 * random.standard_t(5, (rows, classes)) - np.log1p(np.arange(classes))
    return softmax(logits, axis=1), (1.4 * logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def draw_predictions(
    rows: int, hours: int = 24, classes: int = 2, shops: int = 8, versions: int = 1, features: int = 0, seed: int = 0
) -> pd.DataFrame:
    (scores, labels), random = draw_outcomes(rows, classes, seed), np.random.default_rng([seed, 1])
    days = np.linspace(0, hours / 24, rows, endpoint=False)
    times = START + pd.to_timedelta(days + 0.1 * np.sin(2 * np.pi * days), unit="D")
    columns = {
        "id": _named("order-", random.permutation(rows)),
        "timestamp": times.as_unit("ms"),
        "version": _named("r", random.integers(versions, size=rows)),
        "shop": _named("shop ", (shops * random.random(rows) ** 2).astype(int)),
        **({"score": scores[:, 1]} if classes == 2 else {f"score_{n}": each for n, each in enumerate(scores.T)}),
        **{name: random.lognormal(size=rows).round(2) for name in feature_names(features)},
    }
    return pd.DataFrame(columns | {"label": labels})


def late_labels(predictions: pd.DataFrame) -> pd.DataFrame:
    delays = pd.to_timedelta(np.random.default_rng(2).lognormal(8, 1, len(predictions)).astype(int), unit="s")
    return predictions[["id", "label"]].assign(timestamp=predictions["timestamp"] + delays).sort_values("timestamp")


def feature_names(count: int) -> list[str]:
    return [f"amount_{number}" for number in range(count)]


def saved(table: pd.DataFrame, path: Path) -> Path:
    table.to_parquet(path, index=False)
    return path


def _named(prefix: str, numbers: Ints) -> "pd.Series[str]":
    return prefix + pd.Series(numbers, dtype="int64[pyarrow]").astype("string[pyarrow]")
