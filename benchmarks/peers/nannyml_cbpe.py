"""NannyML's CBPE on REFERENCE and PREDICTIONS, whole or by the hour. It is asked for only three metrics."""

import json
import sys
import time
from pathlib import Path

import nannyml
import pandas as pd

CHUNKING = {"whole": {"chunk_number": 1}, "hourly": {"chunk_period": "h", "timestamp_column_name": "timestamp"}}
READERS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".jsonl": lambda path: pd.read_json(path, lines=True)}


def read(path: str) -> pd.DataFrame:
    frame = READERS[Path(path).suffix](path)
    return frame.assign(predicted=(frame["score"] >= 0.5).astype(int))


def main(reference_path: str, predictions_path: str, chunking: str) -> None:
    started = time.perf_counter()
    reference, predictions = read(reference_path), read(predictions_path)
    loaded = time.perf_counter()
    estimator = nannyml.CBPE(
        metrics=["accuracy", "roc_auc", "f1"],
        y_pred_proba="score",
        y_pred="predicted",
        y_true="label",
        problem_type="classification_binary",
        **CHUNKING[chunking],
    )
    result = estimator.fit(reference).estimate(predictions)
    seconds = {"read_s": loaded - started, "estimate_s": time.perf_counter() - loaded}
    accuracy = result.filter(period="analysis").to_df()["accuracy", "value"]
    print(json.dumps(seconds | {"accuracy": accuracy.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
