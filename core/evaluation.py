"""What is said about one series in one window. It has this one form wherever it goes."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from core.belief import Belief
from core.causes.explanation import Explanation
from core.causes.scene import Scene
from core.cells import Cells, Layout
from core.checks.sampling import Spread
from core.counts import Counts
from core.curves import BestThreshold, Curves, best_threshold, curves
from core.estimation import Estimate, estimate_metrics
from core.expectation import Expectation, expect
from core.features.health import FeatureHealth
from core.labels.realized import Realized
from core.learning import Reference
from core.questions import Questions
from core.series import Series
from core.times import iso_time


class Status(StrEnum):
    OK = "ok"
    NO_DATA = "no_data"
    NO_CALIBRATOR = "no_calibrator"
    MOSTLY_REJECTED = "mostly_rejected"
    BROKEN_SCORES = "broken_scores"


class Withheld(NamedTuple):
    status: Status
    reason: str


@dataclass(frozen=True, eq=False)
class Findings:
    estimated: dict[str, Estimate] = field(default_factory=dict)
    confusion: dict[str, dict[str, float]] = field(default_factory=dict)  # expected; by actual, then predicted class
    best_thresholds: dict[str, BestThreshold] = field(default_factory=dict)
    curves: dict[str, Curves] = field(default_factory=dict)  # by scored class
    absent: dict[str, str] = field(default_factory=dict)  # why each custom metric with no estimate has none


def find(cells: Cells, belief: Belief, questions: Questions) -> Findings:
    expected, classes = expect(cells, belief), questions.classes
    if not expected.tally.total > 0:  # every weight is 0
        return Findings()
    matrix = expected.tally.confusion.tolist()
    best = {name: best_threshold(expected, questions.metrics[name]) for name in questions.best_threshold_for}
    scored = classes[-cells.scored_classes :] if questions.with_curves else ()
    return Findings(
        estimate_metrics(expected, belief, questions.metrics, questions.effort),
        {actual: dict(zip(classes, row, strict=True)) for actual, row in zip(classes, matrix, strict=True)},
        {name: found for name, found in best.items() if found},
        {name: found for index, name in enumerate(scored) if (found := curves(expected, index))},
    )


@dataclass(frozen=True, eq=False)
class Basis:
    """What an estimate was made from, so that more can be asked of it later, in any thread."""

    layout: Layout
    counts: Counts  # as series 0, with only the labels that are unbiased
    belief: Belief

    def expectation(self) -> Expectation:
        return expect(self.layout.cells(self.counts), self.belief)


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: str
    series: Series
    window: str
    end_ms: int
    predictions: int
    findings: Findings = Findings()
    withheld: Withheld | None = None
    gap: str | None = None  # which of the window's rows are missing, and why
    calibrator: int | None = None  # its number in the store
    score_drift: float | None = None
    concept_drift: bool | None = None
    labelled_share: float | None = None  # of these rows, when the estimate was made; None where no labels are expected
    realized: Realized | None = None  # of these very rows; `replay` fills it in from later labels
    latest_realized: Realized | None = None  # of the latest window whose labels were usable by `end`
    basis: Basis | None = None  # where there is an estimate
    reference: Reference | None = None
    features: dict[str, FeatureHealth] = field(default_factory=dict)
    is_corrected: bool = False  # a segment whose labels gave it its own calibration
    scene: Scene | None = None  # of a whole version that has segments or features
    explanation: Explanation | None = None  # where one was asked for
    spreads: dict[str, Spread] = field(default_factory=dict)  # worked out ahead for the checks, by a check's metric

    def lightened(self) -> "Evaluation":
        """Without the histograms, for keeping many."""
        realized, latest = (each and each.lightened() for each in (self.realized, self.latest_realized))
        return replace(self, basis=None, scene=None, realized=realized, latest_realized=latest)

    @property
    def status(self) -> Status:
        return self.withheld.status if self.withheld else Status.OK

    def to_json(self) -> dict[str, Any]:
        found = self.findings
        always: dict[str, Any] = {
            "model": self.model,
            "version": self.series.version,
            "segment": {self.series.segment: self.series.value} if self.series.segment else {},
            "window": self.window,
            "end": iso_time(self.end_ms),
            "predictions": self.predictions,
            "status": self.status.value,
            "estimated": {name: estimate._asdict() for name, estimate in found.estimated.items()},
        }
        where_present: dict[str, Any] = {
            "reason": self.withheld and self.withheld.reason,
            "gap": self.gap,
            "calibrator": self.calibrator,
            "corrected": self.is_corrected,
            "features": {name: health.to_json() for name, health in self.features.items()},
            "absent": found.absent,
            "confusion": found.confusion,
            "best_thresholds": {name: best._asdict() for name, best in found.best_thresholds.items()},
            "curves": {name: {k: v.tolist() for k, v in vars(each).items()} for name, each in found.curves.items()},
        }
        if latest := self.latest_realized:
            where_present["latest_realized"] = {"end": iso_time(latest.end_ms), **latest.to_json()}
        if self.realized:
            where_present |= {
                "realized": self.realized.metrics,
                "realized_labelled_share": self.realized.labelled_share,
            }
        where_known = {name: getattr(self, name) for name in ("score_drift", "concept_drift", "labelled_share")}
        where_known["causes"] = self.explanation and self.explanation.causes_json()
        always |= {name: value for name, value in where_known.items() if value is not None}
        return always | {name: value for name, value in where_present.items() if value}
