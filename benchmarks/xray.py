"""ModelXRay beside ml_insights' on the same models, rows and grids"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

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


def measure(folder: Path, quick: bool) -> None:
    for name, model in fitted_models().items():
        compare(name, model, numeric_rows(120 if quick else 1_000, 1)[0], folder)


if __name__ == "__main__":
    run_part(measure, __doc__)
