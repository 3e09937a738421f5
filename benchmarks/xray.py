"""ModelXRay beside ml_insights' on the same models, rows and grids; and its cost at ten times the rows"""

import pickle
import statistics
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.running import run_part, run_peer, show, timed
from monitor import ModelXRay

COLUMNS = 8
TRAINING_ROWS = 3_000


def numeric_rows(count: int, seed: int) -> tuple[Any, Any]:
    return make_friedman1(count, COLUMNS, noise=1, random_state=seed)


def fitted_models() -> dict[str, Any]:
    data, target = numeric_rows(TRAINING_ROWS, 0)
    is_high = target > np.median(target)
    return {
        "logistic regression": LogisticRegression().fit(data, is_high),
        "gradient boosting": HistGradientBoostingClassifier(random_state=0).fit(data, is_high),
        "random forest regressor": RandomForestRegressor(30, random_state=0).fit(data, target),
    }


def compare(name: str, model: Any, data: Any, folder: Path) -> None:
    """On an array, since ml_insights cannot vary a column of a pandas 3 DataFrame."""
    work, results = folder / "work.pickle", folder / "results.pickle"
    work.write_bytes(pickle.dumps((model, data)))
    theirs_s = run_peer("insights_xray", work, results)["curves_s"]
    theirs = pickle.loads(results.read_bytes())
    grids = {column: grid for column, (grid, _) in theirs.items()}
    ours_s, ours = timed(lambda: ModelXRay(model, data, grids=grids).results)
    gap = max(abs(ours[column].individual - curves).max() for column, (_, curves) in theirs.items())
    show(f"{name}, {len(data):,} rows of {COLUMNS} columns", ours_s, "s")
    show("  ml_insights'", theirs_s, "s")
    show("  theirs over ours", theirs_s / ours_s, "x", at_least=1)
    show("  largest gap between the curves", gap, "", at_most=1e-9)


def mixed_rows(count: int, seed: int) -> tuple[pd.DataFrame, Any]:
    (data, target), rng = numeric_rows(count, seed), np.random.default_rng(seed)
    frame = pd.DataFrame(data[:, :4], columns=["a", "b", "c", "d"])
    frame["d"] = frame["d"].mask(rng.random(count) < 0.1)
    frame["band"] = pd.cut(data[:, 4], np.linspace(0, 1, 4), labels=["low", "middle", "high"])
    frame["town"] = rng.choice([f"town {number}" for number in range(30)], count)
    return frame.assign(calls=rng.integers(10, size=count), member=rng.random(count) < 0.5), target > 14


def examine(model: Any, frame: pd.DataFrame) -> None:
    xray = ModelXRay(model, frame)
    path = xray.explain_prediction_difference(0, 1)
    for figure in (xray.feature_dependence_plots(), xray.feature_effect_summary(), path.plot()):
        figure.to_json()


def cost(model: Any, rows: int, runs: int) -> tuple[float, float]:
    frame, _ = mixed_rows(rows, 1)
    seconds = statistics.median(timed(examine, model, frame)[0] for _ in range(runs))
    tracemalloc.start()
    examine(model, frame)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    show(f"a pipeline on {rows:,} mixed rows, with all three figures", seconds, "s")
    show("  most memory allocated", peak_mb, "MB")
    return seconds, peak_mb


def measure_growth(rows: int, runs: int) -> None:
    encoder = make_column_transformer((OrdinalEncoder(), ["band", "town"]), remainder="passthrough")
    model = make_pipeline(encoder, HistGradientBoostingClassifier(random_state=0)).fit(*mixed_rows(TRAINING_ROWS, 0))
    examine(model, mixed_rows(10, 1)[0])  # plotly loads much of itself on first use
    (usual_s, usual_mb), (tenfold_s, tenfold_mb) = cost(model, rows, runs), cost(model, 10 * rows, runs)
    show("time at ten times the rows", tenfold_s / usual_s, "x", at_most=12)
    show("memory at ten times the rows", tenfold_mb / usual_mb, "x", at_most=12)


def measure(folder: Path, quick: bool) -> None:
    for name, model in fitted_models().items():
        compare(name, model, numeric_rows(120 if quick else 1_000, 1)[0], folder)
    measure_growth(*((100, 1) if quick else (1_000, 3)))


if __name__ == "__main__":
    run_part(measure, __doc__)
