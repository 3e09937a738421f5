"""How far binning moves an estimate: `replay` on uncalibrated scores, against scikit-learn row by row.

Each folder in STREAMS has `analysis.parquet`, with `score` or one `score_<class>` each, and `nannyml.csv`, whose
`window` and `rows` columns give the windows. Exits 1 if any window is outside a limit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

from tests.harness.monitor import COMMAND
from tests.oracles import by_chance

LIMITS = {"predicted": 1e-6, "accuracy": 0.001, "roc_auc": 0.001, "average_precision": 0.003}
HOUR_MS = 3_600_000
START_MS = 480_000 * HOUR_MS


def replayed(scores: pd.DataFrame, rows: int) -> list[dict]:
    """One evaluation for each run of this many rows."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "scores.parquet"), Path(folder, "evaluations.jsonl")
        scores.assign(timestamp=START_MS + np.arange(len(scores)) * HOUR_MS // rows).to_parquet(source)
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


def worst_errors(stream: Path) -> dict[str, float]:
    windows = pd.read_csv(stream / "nannyml.csv")
    rows, count = int(windows.rows[0]), windows.window.nunique()
    scores = pd.read_parquet(stream / "analysis.parquet").filter(regex="^score(_|$)")[: rows * count].astype(float)
    pairs = zip(replayed(scores, rows), np.split(scores.squeeze(axis=1).to_numpy(), count), strict=True)
    return {"windows": count, **dict(zip(LIMITS, np.max([errors(*pair) for pair in pairs], axis=0), strict=True))}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.exactness", description=__doc__)
    parser.add_argument("streams", type=Path, metavar="STREAMS")
    folder = parser.parse_args().streams
    streams = sorted(path.parent for path in folder.glob("*/analysis.parquet"))
    if not streams:
        parser.error(f"no folder in {folder} has an analysis.parquet")
    table = pd.DataFrame([worst_errors(stream) for stream in streams], [stream.name for stream in streams])
    print("The largest error in any window; `predicted` is the number of rows predicted as each class.")
    print(table.to_string(float_format="{:.6f}".format))
    if missed := [name for name, limit in LIMITS.items() if not (table[name] <= limit).all()]:
        sys.exit(f"Outside the limit: {', '.join(missed)}")


if __name__ == "__main__":
    main()
