"""Seeded streams whose truth is known, and `replay` on them. The tests and the benchmarks share these."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from monitor.config import Model
from monitor.replay.driver import Replay

HOUR_MS = 3_600_000
START_MS = 1_767_225_600_000  # a midnight


def draw_stream(hours, per_hour, positive_rate=0.3, shift=0.0, seed=0, first_hour=0):
    """A model whose scores are too sure. `shift`, a number or one for each hour, moves the true log-odds."""
    rng, rows = np.random.default_rng(seed), hours * per_hour
    logits = logit(positive_rate) + 2 * rng.normal(2.0 * (rng.random(rows) < positive_rate) - 1)
    chances = expit(logits + np.repeat(np.broadcast_to(shift, hours), per_hour))
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "timestamp": START_MS + first_hour * HOUR_MS + np.arange(rows) * HOUR_MS // per_hour,
            "score": expit(1.3 * logits + 0.5),
            "label": rng.binomial(1, chances),
        }
    )


def labels_of(stream, delay_hours):
    """One for each row, after a delay that is a number or one for each row."""
    arrivals_ms = stream.timestamp + np.int64(np.multiply(delay_hours, HOUR_MS))
    return stream[["id", "label"]].assign(timestamp=arrivals_ms)


def hour_of(time_ms):
    return (time_ms - START_MS) // HOUR_MS


def by_hour(stream):
    return [rows for _, rows in stream.groupby(hour_of(stream.timestamp))]


class Replayed(NamedTuple):
    replay: Replay
    evaluations: list


def replay_of(folder, stream, labels=None, reference=None, store=None, every=None, **settings):
    """In hourly windows. `labels` hide the stream's own. With no reference, scores are taken as they come."""

    def saved(name, table):
        table.to_parquet(folder / f"{name}.parquet")
        return folder / f"{name}.parquet"

    basis = {"assume_calibrated": True} if reference is None else {"reference": str(saved("reference", reference))}
    declared = {"labels": settings.pop("policy", {})}
    model = Model(windows=("1h",)).with_settings(basis | declared | settings)
    predictions = saved("predictions", stream if labels is None else stream.drop(columns="label"))
    return Replay("fraud", model, predictions, None if labels is None else saved("labels", labels), every, store)


def replayed(*arguments, **settings):
    replay = replay_of(*arguments, **settings)
    replay.read()
    return Replayed(replay, list(replay.evaluations()))
