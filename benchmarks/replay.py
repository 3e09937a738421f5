"""replay beside NannyML: a day of predictions from a file, estimated by the hour"""

import json
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.running import run_part, run_peer, show, timed
from benchmarks.traffic import WRITERS, draw_table, write_reference, write_table
from tests.harness.monitor import COMMAND


def replay(reference: Path, predictions: Path) -> list[float]:
    output = predictions.with_name("evaluations.jsonl")
    options = ["--reference", str(reference), "--window", "1h", "--every", "1h", "--output", str(output)]
    subprocess.run([COMMAND, "replay", predictions, *options], check=True, stdout=subprocess.DEVNULL)
    return [json.loads(line)["estimated"]["accuracy"]["value"] for line in output.read_text().splitlines()]


def compare(reference: Path, predictions: Path) -> None:
    ours_s, accuracies = timed(replay, reference, predictions)
    theirs_s, theirs = timed(run_peer, "nannyml_cbpe", reference, predictions, "hourly")
    show("cbpe-monitor replay, the whole command", ours_s, "s")
    show("NannyML, the whole script", theirs_s, "s")
    show("  theirs over ours", theirs_s / ours_s, "x")
    show("  the same, with only their start-up left out", (theirs["read_s"] + theirs["estimate_s"]) / ours_s, "x")
    show("  widest gap between the estimated accuracies", np.abs(np.subtract(accuracies, theirs["accuracy"])).max(), "")


def measure(folder: Path, quick: bool) -> None:
    reference = write_reference(folder)
    for rows in [20_000] if quick else [100_000, 2_000_000]:
        table = draw_table(rows, hours=24, seed=2).drop(columns="label")
        for suffix in WRITERS:
            print(f" {rows:,} rows of {suffix}")
            compare(reference, write_table(table, folder / f"predictions.{suffix}"))


if __name__ == "__main__":
    run_part(measure, __doc__)
