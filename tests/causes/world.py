"""Seeded rows with one segment and two features, and a model to count them."""

from dataclasses import replace

import numpy as np

from core.assessment import Assessor
from core.belief import Belief
from core.causes.baseline import Baseline
from core.cells import Layout
from core.engine import Engine
from core.labels.study import Study
from core.learning import Reference
from core.placed import Relabelled
from core.plan import Plan
from core.questions import questions_for
from core.rows import UNKNOWN, Rows, Values
from core.series import Series
from core.window import Span
from tests.core.streams import column

HOUR = 3_600_000
COUNTRIES, FEATURES = ["br", "de", "fr", "jp", "us"], ("amount", "device")


def draw(seed, count=6000, hour=0, classes=2, weighted=False, weak=None, misfit=None, mix=None):
    """Calibrated and labelled. `weak(countries, amounts)` picks rows to score vaguely; `misfit` has more positives."""
    rng = np.random.default_rng(seed)
    countries, amounts = rng.choice(COUNTRIES, count, p=mix), rng.lognormal(3, 1, count)
    logits = rng.normal(0, 2, (count, classes)) * np.where(weak(countries, amounts) if weak else 0, 0.3, 1)[..., None]
    scores, truth = (
        np.exp(each) for each in (logits, logits + np.outer(countries == misfit, np.eye(classes)[1] * 1.5))
    )
    scores, truth = (each / each.sum(axis=1, keepdims=True) for each in (scores, truth))
    return Rows(
        scores[:, 1:] if classes == 2 else scores,
        hour * HOUR + np.sort(rng.integers(HOUR, size=count)),
        segments=(column(countries),),
        weights=rng.exponential(50, count) if weighted else None,
        labels=(rng.random((count, 1)) > truth.cumsum(axis=1)).sum(axis=1),
        features=(Values(amounts), Values(np.full(count, np.nan), column(rng.choice(["ios", "web"], count)))),
    )


def reference_of(rows, segments=("country",), features=FEATURES):
    rows = replace(rows, segments=rows.segments[: len(segments)], features=rows.features[: len(features)])
    return Reference.from_json(Reference.from_rows(rows, Baseline.from_rows(rows, segments, features)).to_json())


class Model:
    def __init__(self, reference=None, classes=2, weighted=False, threshold=0.5, features=FEATURES, **plan):
        self.classes, layout = tuple(map(str, range(classes))), Layout(classes, threshold, weighted)
        self.engine = Engine(Plan(layout, (Span.sliding("1h"),), ("country",), features=features, **plan))
        self.engine.reference_of = lambda version: reference
        questions = questions_for(self.classes, None, ())
        self.assessor = Assessor("fraud", self.engine, questions, questions, str)

    def take(self, rows):
        """Without their labels, up to the end of their hour."""
        placed = self.engine.add(replace(rows, labels=None))
        self.engine.advance((int(rows.times_ms.max()) // HOUR + 1) * HOUR - 1)
        return placed

    def label(self, placed, labels):
        self.engine.relabel(Relabelled.of(placed, np.full(len(placed), UNKNOWN), labels))
        self.engine.advance(self.engine.now_ms)

    def evaluate(self, country=None):
        layout = self.engine.layout
        face_value = Belief.at_face_value(layout.scored_classes)
        self.engine.version("").lesson = Study(
            layout, self.classes, None, face_value, (), False, self.engine.correcting("")
        )()
        whole = self.assessor.evaluate(Series(""), "1h")
        return self.assessor.evaluate(Series("", "country", country), "1h") if country else whole

    def explain(self, metric="estimated_accuracy", since_ms=None):
        return self.evaluate().scene.explain(metric, since_ms).to_json()


def named(explanation):
    return [(each["field"], each["value"]) for each in explanation["causes"]]


def in_country(name):
    return lambda countries, amounts: countries == name
