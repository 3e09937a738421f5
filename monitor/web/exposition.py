"""A snapshot as Prometheus text. A number that is not known has no line.

There can be 150,000 samples, which would take prometheus-client seconds on every scrape. So lines are written here,
and each evaluation's only once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from core.evaluation import Evaluation
from monitor.running.health import Sample
from monitor.web.families import BOUNDS, heading

_MOST_CLASSES_IN_CONFUSION = 20
_MOST_LABEL_SETS = 100_000
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


class Exposition:
    def __init__(self) -> None:
        self._lines: WeakKeyDictionary[Evaluation, list[tuple[str, str]]] = WeakKeyDictionary()
        self._registry = CollectorRegistry(auto_describe=False)
        ProcessCollector(registry=self._registry)

    def render(self, evaluations: Sequence[Evaluation], samples: Sequence[Sample]) -> bytes:
        families: defaultdict[str, list[str]] = defaultdict(list)
        for evaluation in evaluations:
            if evaluation not in self._lines:
                self._lines[evaluation] = list(_lines(evaluation))
            for family, line in self._lines[evaluation]:
                families[family].append(line)
        for name, labels, value in samples:
            families[name].append(f"{name}{_braced(*labels.items())} {float(value)!r}\n")
        text = "".join(heading(family) + "".join(lines) for family, lines in families.items())
        return text.encode() + generate_latest(self._registry)


@lru_cache(_MOST_LABEL_SETS)
def _braced(*labels: tuple[str, str]) -> str:
    return "{" + ",".join(f"{name}={_quoted(value)}" for name, value in sorted(labels)) + "}" if labels else ""


def _lines(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    version, segment, value = evaluation.series
    prefix = "cbpe_segment_" if segment else "cbpe_"
    labels = f"model={_quoted(evaluation.model)},version={_quoted(version)},window={_quoted(evaluation.window)}"
    labels += f",segment={_quoted(segment)},value={_quoted(value)}" if segment else ""
    for name, more_labels, number in _numbers(evaluation):
        yield prefix + name, f"{prefix}{name}{{{labels}{more_labels}}} {number!r}\n"


def _numbers(evaluation: Evaluation) -> Iterator[tuple[str, str, float]]:
    found = evaluation.findings
    yield "window_predictions", "", evaluation.predictions
    yield "status", f',status="{evaluation.status}"', 1
    for name, estimate in found.estimated.items():
        for suffix, number in zip(BOUNDS, estimate, strict=True):
            yield f"estimated_{name}{suffix}", "", number
    for name, best in found.best_thresholds.items():
        yield "best_threshold", f',metric="{name}"', best.threshold
        yield "best_threshold_value", f',metric="{name}"', best.value
    if not evaluation.series.segment and len(found.confusion) <= _MOST_CLASSES_IN_CONFUSION:
        for actual, row in found.confusion.items():
            for predicted, number in row.items():
                yield "estimated_confusion", f",actual={_quoted(actual)},predicted={_quoted(predicted)}", number
    yield from _of_labels(evaluation)
    for feature, health in evaluation.features.items():
        known = {"drift": health.drift, "missing_ratio": health.missing, "unseen_ratio": health.unseen}
        yield from ((f"feature_{n}", f",feature={_quoted(feature)}", v) for n, v in known.items() if v is not None)


def _of_labels(evaluation: Evaluation) -> Iterator[tuple[str, str, float]]:
    known = {"score_drift": evaluation.score_drift, "concept_drift": evaluation.concept_drift}
    known["labelled_ratio"] = evaluation.labelled_share
    if realized := evaluation.latest_realized:
        known |= {f"realized_{name}": value for name, value in realized.metrics.items()}
        known |= {
            "realized_end_timestamp_seconds": realized.end_ms / 1000,
            "calibration_error": realized.calibration_error,
        }
        known["realized_labelled_ratio"] = realized.labelled_share
        yield from (("estimate_gap", f',metric="{name}"', gap) for name, gap in realized.gaps.items())
    yield from ((name, "", float(number)) for name, number in known.items() if number is not None)


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
