"""Naming the cause of simulated incidents, among 50 segments and 20 features"""

from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.incidents import FEATURES, INCIDENTS, SEGMENTS, Truth, World, harmless_drift
from benchmarks.running import run_part, show, timed
from core.assessment import Assessor
from core.causes.baseline import Baseline
from core.cells import Layout
from core.engine import Engine
from core.labels.study import Study
from core.learning import Reference
from core.plan import Plan
from core.questions import questions_for
from core.rows import Rows
from core.series import Series
from core.spline_fit import fit_rows
from core.window import Span
from monitor.calibration.format import StoredCalibrator

FIRST_SEED = 1000
CLASSES, WINDOW = ("0", "1"), Span.sliding("1h")
METRICS = "accuracy", "roc_auc", "f1"
LEAST_ROWS, MOST_ROWS = 10_000, 40_000  # of the reference, and apart from it of the window


def explained(reference_rows: Rows, rows: Rows, metric: str) -> tuple[float, dict[str, Any]]:
    """With the seconds that the explanation took."""
    assert reference_rows.labels is not None
    reference = Reference.from_rows(reference_rows, Baseline.from_rows(reference_rows, tuple(SEGMENTS), FEATURES))
    calibrator = fit_rows(reference_rows.scores, reference_rows.labels, CLASSES, None)
    engine = Engine(Plan(Layout(2), (WINDOW,), tuple(SEGMENTS), features=FEATURES))
    engine.reference_of = lambda version: reference
    engine.add(rows)
    engine.advance(0)
    stored = StoredCalibrator("model", "", 1, 0, "", None, calibrator, reference)
    engine.version("").lesson = Study(engine.layout, CLASSES, stored, None, (), False)()
    questions = questions_for(CLASSES, None, ())
    scene = Assessor("model", engine, questions, questions, str).evaluate(Series(""), WINDOW.name).scene
    assert scene is not None
    seconds, explanation = timed(scene.explain, f"estimated_{metric}")
    return seconds, explanation.to_json()


def trial(seed: int, kind: str | None, is_all_worse: bool = False) -> tuple[Truth | None, float, dict[str, Any]]:
    """Half of all trials also have inputs that drift and do no harm."""
    world = World(seed)
    before, after = (world.draw(rows) for rows in world.random.integers(LEAST_ROWS, MOST_ROWS, 2))
    if world.random.random() < 0.5:
        harmless_drift(world, after)
    if is_all_worse:
        after.signal *= world.random.uniform(0.6, 0.9)
    truth = INCIDENTS[kind](world, before, after) if kind else None
    metric = str(world.random.choice(METRICS))
    return truth, *explained(world.rows(before, -WINDOW.length_ms, with_labels=True), world.rows(after, 0), metric)


def is_first(truth: Truth, found: dict[str, Any]) -> bool:
    return any(each["field"] == truth.field and truth.value in (None, each["value"]) for each in found["causes"][:1])


def gap_in_sums(found: dict[str, Any]) -> float:
    def gap(field: dict[str, Any]) -> float:
        parts = [*field["values"], *filter(None, [field.get("rest")])]
        return abs(sum(each["mix"] + each["rate"] for each in parts) - (field["after"] - field["before"]))

    return max(map(gap, found["fields"]))


def measure(folder: Path, quick: bool) -> None:
    trials, hits, results = 16 if quick else 200, defaultdict[str, list[bool]](list), []
    for seed, kind in enumerate(islice(cycle(INCIDENTS), trials), FIRST_SEED):
        truth, seconds, found = trial(seed, kind)
        assert truth is not None
        hits[kind].append(is_first(truth, found))
        results.append((seconds, found))
    quiet = [trial(FIRST_SEED + trials + number, None)[1:] for number in range(trials)]
    for kind, own in hits.items():
        show(f"  {kind} ({len(own)})", 100 * mean(own), "%")
    every = [hit for own in hits.values() for hit in own]
    show(f"the true cause ranks first, in {trials} incidents", 100 * mean(every), "%", at_least=90)
    named = mean(bool(found["causes"]) for _, found in quiet)
    show(f"a cause is named, in {trials} with no incident", 100 * named, "%", at_most=5)
    even = [trial(FIRST_SEED + 2 * trials + number, None, is_all_worse=True)[2] for number in range(trials // 2)]
    show(f"a cause is named, in {len(even)} where all rows got worse", 100 * mean(bool(e["causes"]) for e in even), "%")
    gap = max(gap_in_sums(found) for _, found in results + quiet)
    show("largest gap between a field's shares and the change", gap, "", at_most=1e-9)
    show("time to explain a window, median", 1000 * median(seconds for seconds, _ in results), "ms")


if __name__ == "__main__":
    run_part(measure, __doc__)
