"""Real streams for the benchmarks that take a folder of them, timed so that a window of rows spans an hour.

Each stream is a folder. `reference.parquet` and `analysis.parquet` have `id`, `label`, and `score` or one
`score_<class>` each. `nannyml.csv` gives the windows, by its `window` and `rows` columns.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from core.durations import HOUR_MS

START_MS = 480_000 * HOUR_MS


class Stream:
    def __init__(self, folder: Path) -> None:
        windows = pd.read_csv(folder / "nannyml.csv")
        self.name, self.rows, self.windows = folder.name, int(windows.rows[0]), windows.window.nunique()
        reference = pd.read_parquet(folder / "reference.parquet")
        self.reference = self._timed(reference, -len(reference))
        self.analysis = self._timed(pd.read_parquet(folder / "analysis.parquet")[: self.rows * self.windows], 0)

    def by_window(self) -> list[pd.DataFrame]:
        return [self.analysis[start : start + self.rows] for start in range(0, len(self.analysis), self.rows)]

    def _timed(self, table: pd.DataFrame, first_row: int) -> pd.DataFrame:
        times_ms = START_MS + (first_row + np.arange(len(table))) * HOUR_MS // self.rows
        return table.filter(regex="^(id$|label$|score(_|$))").assign(timestamp=times_ms)


def scores_of(table: pd.DataFrame) -> pd.DataFrame:
    return table.filter(regex="^score(_|$)").astype(float)


def streams_asked_for(part: str, description: str | None) -> list[Stream]:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{part}", description=description, epilog=__doc__)
    parser.add_argument("streams", type=Path, metavar="STREAMS")
    folder = parser.parse_args().streams
    if not (found := sorted(folder.glob("*/analysis.parquet"))):
        parser.error(f"no folder in {folder} has an analysis.parquet")
    return [Stream(path.parent) for path in found]
