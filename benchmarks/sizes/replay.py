"""`replay`, along each way in which a job grows, and on each kind of file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd

from benchmarks.sizes.costs import Case, Cost, cost_of_command
from benchmarks.sizes.inputs import draw_predictions, feature_names, late_labels, saved

# pyarrow looks for pandas
_MODULES = "monitor.replay.terminal monitor.page.report consumers.files.csv_table chardet pandas"
_ROWS_AN_HOUR = 500
_SPREADSHEET = "delimiter ';', timestampformat '%d.%m.%Y %H:%M:%S'"

Writer = Callable[[pd.DataFrame, Path], Path]


def as_parquet(table: pd.DataFrame, folder: Path) -> Path:
    return saved(table, folder / "predictions.parquet")


def as_text(name: str, options: str, table: pd.DataFrame, folder: Path) -> Path:
    plain = table.assign(timestamp=table["timestamp"].dt.tz_localize(None))
    rows = duckdb.read_parquet(str(saved(plain, folder / "source.parquet")))
    rows.query("given", f"copy given to '{folder / name}' ({options})")
    return folder / name


def as_windows_text(table: pd.DataFrame, folder: Path) -> Path:
    """The only accent is in the last row, so all of the file must be read to tell its encoding."""
    path = as_text("predictions.csv", "format csv", table, folder)
    path.write_bytes("café".encode("cp1252").join(path.read_bytes().rsplit(b"shop", 1)))
    return path


def as_files(files: int, table: pd.DataFrame, folder: Path) -> Path:
    for number, part in table.groupby(table.index * files // len(table)):
        (day := folder / "predictions" / f"day={number // 24}").mkdir(parents=True, exist_ok=True)
        part.to_csv(day / f"{number}.csv", index=False) if number % 2 else saved(part, day / f"{number}.parquet")
    return folder / "predictions"


def replay(folder: Path, *flags: object, write: Writer = as_parquet, labels: bool = False, **shape: int) -> Cost:
    table = draw_predictions(**shape)
    reference = draw_predictions(**shape | {"rows": 10_000 * shape.get("versions", 1), "hours": 24, "seed": 1})
    flags += "--reference", saved(reference, folder / "reference.parquet"), "--output", folder / "output.jsonl"
    if labels:
        flags += "--labels", saved(late_labels(table), folder / "labels.parquet")
    modules = _MODULES + " river.drift" * labels
    return cost_of_command(modules, "replay", write(table.drop(columns="label"), folder), *flags)


def of_rows(folder: Path, rows: int, write: Writer = as_parquet, labels: bool = False) -> Cost:
    return replay(folder, write=write, labels=labels, rows=rows, hours=4)  # few evaluations, so that rows count


def of_hours(folder: Path, hours: int, *flags: object, labels: bool = False) -> Cost:
    return replay(folder, *flags, labels=labels, rows=_ROWS_AN_HOUR * hours, hours=hours)


def with_report(folder: Path, hours: int) -> Cost:
    return of_hours(folder, hours, "--report", folder / "report.html")


def of_steps(folder: Path, steps: int) -> Cost:
    return replay(folder, "--window", "24h", "--every", f"{2 * 86_400 // steps}s", rows=100_000, hours=48)


def of_segments(folder: Path, shops: int) -> Cost:
    return replay(folder, "--segment", "shop", rows=200_000, hours=12, shops=shops)


def of_features(folder: Path, features: int) -> Cost:
    return replay(folder, *(f"--feature={name}" for name in feature_names(features)), rows=50_000, features=features)


def of_unused_columns(folder: Path, columns: int) -> Cost:
    return replay(folder, write=partial(as_text, "predictions.csv", "format csv"), rows=20_000, features=columns)


def of_classes(folder: Path, classes: int) -> Cost:
    return replay(folder, rows=50_000, hours=12, classes=classes)


def of_versions(folder: Path, versions: int) -> Cost:
    return replay(folder, rows=100_000, hours=12, versions=versions)


def of_files(folder: Path, files: int) -> Cost:
    return of_rows(folder, 1_000 * files, partial(as_files, files))


def of_text(name: str, options: str) -> Callable[[Path, int], Cost]:
    return partial(of_rows, write=partial(as_text, name, options))


CASES = [
    Case("replay-parquet", 400_000, "rows", of_rows),
    Case("replay-csv", 200_000, "rows", of_text("predictions.csv", "format csv")),
    Case("replay-csv-gzip", 100_000, "rows", of_text("predictions.csv.gz", "format csv")),
    Case("replay-csv-spreadsheet", 100_000, "rows", of_text("predictions.csv", _SPREADSHEET)),
    Case("replay-csv-windows", 100_000, "rows", partial(of_rows, write=as_windows_text)),
    Case("replay-jsonl", 200_000, "rows", of_text("predictions.jsonl", "format json")),
    Case("replay-jsonl-zstd", 100_000, "rows", of_text("predictions.jsonl.zst", "format json")),
    Case("replay-folder", 24, "files", of_files),
    Case("replay-labels", 200_000, "rows", partial(of_rows, labels=True)),
    Case("replay-hours", 120, "hours", of_hours),
    Case("replay-hours-labels", 36, "hours", partial(of_hours, labels=True)),
    Case("replay-report", 48, "hours", with_report),
    Case("replay-steps", 48, "steps of a 24h window", of_steps),
    Case("replay-segments", 30, "segments", of_segments),
    Case("replay-features", 10, "features", of_features),
    Case("replay-columns", 100, "unused columns of CSV", of_unused_columns),
    Case("replay-classes", 3, "classes", of_classes, least=3),
    Case("replay-versions", 3, "versions", of_versions),
]
