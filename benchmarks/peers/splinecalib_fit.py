"""splinecalib with its defaults: `sets` scores it on the data that it ships, and `time FILE.npz` times one fit."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import splinecalib
from sklearn.metrics import log_loss

DATA = Path(splinecalib.__file__).parent / "tests" / "data_for_tests"


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1].squeeze(), table[:, -1].astype(int)


def score_sets() -> list[dict[str, object]]:
    results = []
    for fitting in sorted(DATA.glob("*calib*.csv")):
        testing = fitting.with_name(fitting.name.replace("calib", "test"))
        calibrator, (scores, labels) = splinecalib.SplineCalib(), read(testing)
        calibrator.fit(*read(fitting))
        loss = log_loss(labels, calibrator.calibrate(scores))
        results.append({"fitting": str(fitting), "testing": str(testing), "log_loss": loss})
    return results


def time_fit(path: str) -> float:
    scores, labels = (np.load(path)[name] for name in ("scores", "labels"))
    started = time.perf_counter()
    splinecalib.SplineCalib().fit(scores, labels)
    return time.perf_counter() - started


if __name__ == "__main__":
    print(json.dumps({"sets": score_sets()} if sys.argv[1] == "sets" else {"fit_s": time_fit(sys.argv[2])}))
