"""How far binning moves an estimate: `replay` on uncalibrated scores, against scikit-learn row by row.

Exits 1 if any window is outside a limit.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.streams import Stream, scores_of, streams_asked_for
from tests.harness.monitor import COMMAND
from tests.oracles import by_chance

LIMITS = {"predicted": 1e-6, "accuracy": 0.001, "roc_auc": 0.001, "average_precision": 0.003}


def replayed(stream: Stream) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "scores.parquet"), Path(folder, "evaluations.jsonl")
        scores_of(stream.analysis).assign(timestamp=stream.analysis.timestamp).to_parquet(source)
        command = [COMMAND, "replay", source, "--assume-calibrated", "--window", "1h", "--output", output]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return [json.loads(line) for line in output.read_text().splitlines()]


def per_row(scores: np.ndarray) -> dict:
    labels, ranks, weights = by_chance(scores)
    is_binary = scores.ndim == 1
    classes = 2 if is_binary else scores.shape[1]
    predicted = (scores >= 0.5).astype(int) if is_binary else scores.argmax(axis=1)
    truth = labels if is_binary else np.eye(classes)[labels]
    return {
        "predicted": np.bincount(predicted, minlength=classes),
        "accuracy": metrics.accuracy_score(labels, np.repeat(predicted, classes), sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(truth, ranks, sample_weight=weights),
        "average_precision": metrics.average_precision_score(truth, ranks, sample_weight=weights),
    }


def errors(evaluation: dict, scores: np.ndarray) -> list[float]:
    ours = {name: estimate["value"] for name, estimate in evaluation["estimated"].items()}
    ours["predicted"] = np.sum([list(row.values()) for row in evaluation["confusion"].values()], axis=0)
    exact = per_row(scores)
    return [np.max(abs(ours[name] - exact[name])) for name in LIMITS]


def worst_errors(stream: Stream) -> dict[str, float]:
    scores = (scores_of(window).squeeze(axis=1).to_numpy() for window in stream.by_window())
    worst = np.max([errors(*pair) for pair in zip(replayed(stream), scores, strict=True)], axis=0)
    return {"windows": stream.windows, **dict(zip(LIMITS, worst, strict=True))}


def main() -> None:
    streams = streams_asked_for("exactness", __doc__)
    table = pd.DataFrame([worst_errors(stream) for stream in streams], [stream.name for stream in streams])
    print("The largest error in any window; `predicted` is the number of rows predicted as each class.")
    print(table.to_string(float_format="{:.6f}".format))
    if missed := [name for name, limit in LIMITS.items() if not (table[name] <= limit).all()]:
        sys.exit(f"Outside the limit: {', '.join(missed)}")


if __name__ == "__main__":
    main()
