"""A row of the history as flat columns, for tables, CSV and Parquet."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from monitor.history.selection import Table

Columns = dict[str, type]

_NAMES = dict.fromkeys(("model", "version"), str)
_COLUMNS: dict[Table, Columns] = {
    "evaluations": {
        **_NAMES,
        **{"segment": str, "segment_value": str, "window": str, "end": datetime, "predictions": int, "status": str},
        **{"reason": str, "gap": str, "calibrator": int, "concept_drift": bool},
        **dict.fromkeys(("score_drift", "labelled_share", "realized_labelled_share"), float),
    },
    "firings": {
        **_NAMES,
        **{"check": str, "at": datetime, "fired": bool, "since": datetime},
        **dict.fromkeys(("severity", "metric", "window", "reason"), str),
        **dict.fromkeys(("value", "lower", "upper", "floor", "ceiling", "reference"), float),
    },
}


def flattened(document: dict[str, Any]) -> dict[str, Any]:
    segment, value = next(iter(document.get("segment", {}).items()), ("", ""))
    flat = document | {"segment": segment, "segment_value": value}
    for name, estimate in document.get("estimated", {}).items():
        flat |= {f"estimated_{name}" + f"_{part}" * (part != "value"): number for part, number in estimate.items()}
    flat |= {f"realized_{name}": number for name, number in document.get("realized", {}).items()}
    return flat | {f"tag_{name}": text for name, text in document["tags"].items()}


def columns_of(table: Table, documents: Iterable[dict[str, Any]], wanted_metrics: Iterable[str]) -> Columns:
    metrics, tags = dict.fromkeys(wanted_metrics), set[str]()
    for document in documents:
        metrics |= document.get("estimated", {}) | document.get("realized", {})
        tags.update(document["tags"])
    forms = "estimated_{}", "estimated_{}_lower", "estimated_{}_upper", "realized_{}"
    of_metrics: Columns = {form.format(name): float for name in metrics for form in forms}
    return _COLUMNS[table] | of_metrics | {f"tag_{name}": str for name in sorted(tags)}
