"""replay: each format beside its library's bare read, memory at two sizes, and a day by the hour beside NannyML"""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import msgspec
import numpy as np
import pandas as pd
from pyarrow import parquet

from benchmarks.running import peak_memory_mb, run_part, run_peer, show, timed
from benchmarks.traffic import WRITERS, draw_table, write_reference, write_table
from consumers.files.reading import read_rows
from consumers.schema import Fields, Schema
from tests.harness.monitor import COMMAND

COLUMNS = ["timestamp", "version", "score"]


def bare_csv(path: Path) -> int:
    """Typed, as ours are."""
    rows = duckdb.connect(config={"threads": 1}).read_csv(str(path)).project(", ".join(COLUMNS))
    return sum(map(len, rows.to_arrow_reader()))


def bare_jsonl(path: Path) -> int:
    decode = msgspec.json.Decoder().decode
    with path.open("rb") as lines:
        return sum(1 for _ in map(decode, lines))


def bare_parquet(path: Path) -> int:
    return sum(map(len, parquet.ParquetFile(path).iter_batches(columns=COLUMNS, use_threads=False)))


BARE_READERS = {"csv": bare_csv, "jsonl": bare_jsonl, "parquet": bare_parquet}


def checked_rows(path: Path) -> int:
    return sum(map(len, read_rows(path, Schema(Fields(id=None)), ("timestamp",)).batches()))


def compare_reading(path: Path) -> None:
    readers = checked_rows, BARE_READERS[path.suffix[1:]]
    (ours_s, rows), (bare_s, bare_rows) = (min(timed(read, path) for _ in range(3)) for read in readers)
    assert rows == bare_rows
    show("read and checked", rows / ours_s, "rows/s")
    show("  as a share of the library's bare read", bare_s / ours_s, "x", at_least=0.5)


def show_memory(reference: Path, table: pd.DataFrame) -> None:
    labels = table[["id", "label"]].assign(timestamp=table.timestamp + pd.Timedelta(hours=2))
    paths = [
        write_table(each.sample(frac=1, random_state=seed), reference.with_name(f"shuffled-{seed}.parquet"))
        for seed, each in enumerate([table.drop(columns="label"), labels])
    ]
    command = [COMMAND, "replay", paths[0], "--labels", paths[1], "--reference", reference]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        peak_mb = 0.0
        while process.poll() is None:
            with suppress(ValueError):  # it has just ended
                peak_mb = peak_memory_mb(process.pid)
            time.sleep(0.05)
    assert process.returncode == 0
    show(f"peak memory, {len(table):,} shuffled rows and their labels", peak_mb, "MB")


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
            compare_reading(predictions := write_table(table, folder / f"predictions.{suffix}"))
            compare(reference, predictions)
    for rows in [20_000] if quick else [2_000_000, 10_000_000]:
        show_memory(reference, draw_table(rows, hours=24, seed=2))


if __name__ == "__main__":
    run_part(measure, __doc__)
