"""estimate() beside NannyML, fit included and imports left out; and the time to answer --help"""

import statistics
import subprocess
from pathlib import Path

import pandas as pd

from benchmarks.running import run_part, run_peer, show, timed
from benchmarks.traffic import draw_table, write_reference, write_table
from monitor import estimate
from tests.harness.monitor import COMMAND


def compare(folder: Path, rows: int) -> None:
    reference_path = write_reference(folder, rows // 10)
    reference, predictions = pd.read_parquet(reference_path), draw_table(rows, hours=24, seed=2)
    ours_s, ours = timed(
        estimate,
        predictions["score"].to_numpy(),
        reference_scores=reference["score"].to_numpy(),
        reference_labels=reference["label"].to_numpy(),
    )
    theirs = run_peer("nannyml_cbpe", reference_path, write_table(predictions, folder / "scores.parquet"), "whole")
    print(f" {rows:,} scores and a reference of {len(reference):,}; the first call of each")
    show("estimate(), every metric", ours_s, "s")
    show("NannyML, three metrics", theirs["estimate_s"], "s")
    show("  theirs over ours", theirs["estimate_s"] / ours_s, "x", at_least=10)
    show("  gap between the estimated accuracies", abs(ours.estimated["accuracy"].value - theirs["accuracy"][0]), "")


def time_help(runs: int) -> None:
    seconds = [timed(subprocess.run, [COMMAND, "--help"], check=True, capture_output=True)[0] for _ in range(runs)]
    show(f"cbpe-monitor --help, median of {runs}", statistics.median(seconds), "s", at_most=0.3)


def measure(folder: Path, quick: bool) -> None:
    compare(folder, 100_000 if quick else 1_000_000)
    time_help(3 if quick else 15)


if __name__ == "__main__":
    run_part(measure, __doc__)
