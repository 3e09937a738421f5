"""The default checks on real streams, beside the real falls in accuracy or ROC AUC from the reference."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.streams import START_MS, Stream, scores_of, streams_asked_for
from core.bins import Floats, Mask
from core.durations import HOUR_MS
from monitor.config import Model
from monitor.replay.driver import Replay

LARGE_FALL, LEAST_FALL = 0.05, 0.02
LABEL_DELAY_HOURS = 2


def performance(table: pd.DataFrame) -> Floats:
    """Accuracy and ROC AUC, which is NaN where the rows have one class."""
    scores = scores_of(table)
    if "score" in scores:
        is_class = table.label.to_numpy(bool)[:, None]
        is_right = (scores.score >= 0.5) == is_class[:, 0]
    else:
        is_class = table.label.to_numpy(str)[:, None] == scores.columns.str.removeprefix("score_").to_numpy()
        is_right = is_class[np.arange(len(table)), scores.to_numpy().argmax(axis=1)]
    pairs = zip(is_class.T, scores.to_numpy().T, strict=True)
    areas = [roc_auc_score(labels, column) for labels, column in pairs if labels.any() and not labels.all()]
    return np.array([is_right.mean(), np.mean(areas) if areas else np.nan])


def runs(is_so: Mask) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(np.r_[0, is_so, 0])).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def paging_by_hour(stream: Stream, has_labels: bool) -> Mask:
    """Whether a critical check is firing at the start of each hour, and at the end of the last."""
    labels = stream.analysis[["id", "label"]].assign(timestamp=stream.analysis.timestamp + LABEL_DELAY_HOURS * HOUR_MS)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.parquet") for name in ("reference", "predictions", "labels")]
        for table, path in zip((stream.reference, stream.analysis.drop(columns="label"), labels), paths, strict=True):
            table.to_parquet(path)
        model = Model().with_settings({"reference": str(paths[0]), "windows": ["1h"]})
        replay = Replay("model", model, paths[1], paths[2] if has_labels else None, "1h")
        replay.read()
        list(replay.evaluations())
    changes = np.zeros(stream.windows + 1, int)
    for firing in (each for each in replay.firings if each.reading.severity == "critical"):
        changes[-((START_MS - firing.at_ms) // HOUR_MS)] += 1 if firing.has_fired else -1
    return changes.cumsum() > 0


def tally(stream: Stream, has_labels: bool) -> dict[str, int]:
    falls = np.nanmax(performance(stream.reference) - [performance(each) for each in stream.by_window()], axis=1)
    is_paging, delay = paging_by_hour(stream, has_labels), 1 + LABEL_DELAY_HOURS * has_labels
    incidents, large = runs(is_paging), runs(falls > LARGE_FALL)
    return {
        "pages": len(incidents),
        "false": sum(not (falls[max(0, start - 1 - delay) : start] > LEAST_FALL).any() for start, _ in incidents),
        "falls": len(large),
        "caught": sum(is_paging[start + 1 : end + 1 + delay].any() for start, end in large),
    }


def main() -> None:
    streams = streams_asked_for("falls", __doc__)
    print(f"A fall is a run of hours over {LARGE_FALL} below the reference. A false page follows none of {LEAST_FALL}.")
    for has_labels, title in (False, "No labels"), (True, f"Every label, {LABEL_DELAY_HOURS} hours late"):
        table = pd.DataFrame([tally(stream, has_labels) for stream in streams], [stream.name for stream in streams])
        table.loc["all"] = table.sum()
        print(f"\n{title}\n{table}")


if __name__ == "__main__":
    main()
