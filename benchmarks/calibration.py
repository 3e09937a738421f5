"""SplineCalibrator beside splinecalib, both with their defaults: log loss on its test sets, and the time to fit"""

import statistics
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.running import run_part, run_peer, show, timed
from core.bins import Floats, Ints, sigmoid
from monitor.spline_calibrator import SplineCalibrator

ROWS = 100_000


def read(path: str) -> tuple[Floats, Ints]:
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1].astype(int)


def compare_log_loss() -> None:
    excesses = []
    for theirs in run_peer("splinecalib_fit", "sets")["sets"]:
        scores, labels = read(theirs["testing"])
        ours = log_loss(labels, SplineCalibrator().fit(*read(theirs["fitting"])).predict_proba(scores))
        excesses.append(ours - theirs["log_loss"])
        print(f"  {Path(theirs['testing']).stem:<30} ours {ours:.5f}  theirs {theirs['log_loss']:.5f}")
    show(f"log loss above theirs, mean of {len(excesses)} sets", statistics.mean(excesses), "")
    show("log loss above theirs, worst set", max(excesses), "", at_most=0.002)


def compare_speed(folder: Path) -> None:
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 3, ROWS)
    scores, labels = sigmoid(logits), (rng.random(ROWS) < sigmoid(1.2 * np.arcsinh(logits))).astype(int)
    np.savez(folder / "rows.npz", scores=scores, labels=labels)
    ours_s = statistics.median(timed(SplineCalibrator().fit, scores, labels)[0] for _ in range(5))
    theirs_s = run_peer("splinecalib_fit", "time", folder / "rows.npz")["fit_s"]
    show(f"our fit on {ROWS:,} rows, median of 5", ours_s, "s")
    show("splinecalib's", theirs_s, "s")
    show("  theirs over ours", theirs_s / ours_s, "x", at_least=100)


def measure(folder: Path, quick: bool) -> None:
    if not quick:
        compare_log_loss()
    compare_speed(folder)


if __name__ == "__main__":
    run_part(measure, __doc__)
