"""biased labels under default settings, beside no labels: mean absolute error, and how often the interval held"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.running import run_part
from core.evaluation import Evaluation
from tests.simulation import by_hour, draw_stream, labels_of, replayed

NO_LABELS = "no labels"
REFERENCE_HOURS, LEAST_REFERENCE_ROWS = 24, 20_000
SOON_HOURS = 0.25  # the mean delay of the quicker class; short, so that many periods complete and are learned from
DRIFT_DEVIATION, DRIFT_MEMORY = 0.5, 0.95  # in log-odds, and from one hour to the next
ERROR_ALLOWANCE, COVERAGE_ALLOWANCE = 1.05, 0.03  # for the noise of a few hundred windows


class Outcome(NamedTuple):
    error: float  # relative to that with no labels, averaged over the metrics
    coverage: float

    def is_no_worse_than(self, blind: "Outcome") -> bool:
        return self.error <= ERROR_ALLOWANCE and self.coverage >= min(blind.coverage, 0.95) - COVERAGE_ALLOWANCE


def biased_labels(stream: pd.DataFrame, random: np.random.Generator) -> dict[str, pd.DataFrame]:
    delays = random.exponential(SOON_HOURS, len(stream))
    return {
        "positives sooner": labels_of(stream, delays * np.where(stream.label, 1, 10)),
        "positives later": labels_of(stream, delays * np.where(stream.label, 10, 1)),
        "flagged only": labels_of(stream, delays)[stream.score >= 0.5],
    }


def wandering(hours: int, random: np.random.Generator) -> np.ndarray:
    shifts = [random.normal(0, DRIFT_DEVIATION)]
    for step in random.normal(0, DRIFT_DEVIATION * np.sqrt(1 - DRIFT_MEMORY**2), hours - 1):
        shifts.append(DRIFT_MEMORY * shifts[-1] + step)
    return np.array(shifts)


def true_metrics(rows: pd.DataFrame) -> dict[str, float]:
    flagged = rows.score >= 0.5
    always = {"accuracy": float((flagged == rows.label).mean())}
    if rows.label.nunique() < 2:
        return always
    return always | {
        "roc_auc": metrics.roc_auc_score(rows.label, rows.score),
        "f1": metrics.f1_score(rows.label, flagged),
    }


def judged(evaluations: Sequence[Evaluation], truths: Sequence[dict[str, float]]) -> Iterator[tuple[str, float, bool]]:
    for evaluation, of_window in zip(evaluations, truths, strict=True):
        for name, truth in of_window.items():
            value, lower, upper = evaluation.findings.estimated[name]
            yield name, abs(value - truth), lower - 1e-9 <= truth <= upper + 1e-9


def trial(folder: Path, drifts: bool, rate: float, per_hour: int, hours: int, seed: int) -> Iterator[tuple]:
    random = np.random.default_rng(seed)
    before, after = np.split(wandering(REFERENCE_HOURS + hours, random) * drifts, [REFERENCE_HOURS])
    reference_per_hour = max(per_hour, LEAST_REFERENCE_ROWS // REFERENCE_HOURS)
    reference = draw_stream(REFERENCE_HOURS, reference_per_hour, rate, before, random, -REFERENCE_HOURS)
    stream = draw_stream(hours, per_hour, rate, after, random)
    truths = list(map(true_metrics, by_hour(stream)))
    for case, labels in ({NO_LABELS: None} | biased_labels(stream, random)).items():
        predictions = stream.drop(columns="label") if labels is None else stream
        evaluations = replayed(folder, predictions, labels, reference).evaluations
        yield from ((case, *each) for each in judged(evaluations, truths))


def compare(folder: Path, drifts: bool, rate: float, per_hour: int, hours: int, seeds: int) -> dict[str, Outcome]:
    results = (each for seed in range(seeds) for each in trial(folder, drifts, rate, per_hour, hours, seed))
    means = pd.DataFrame(results, columns=["case", "metric", "error", "held"]).groupby(["case", "metric"]).mean()
    errors, held = means.error.unstack(), means.held.unstack()
    return {
        case: Outcome((errors.loc[case] / errors.loc[NO_LABELS]).mean(), held.loc[case].mean()) for case in held.index
    }


def measure(folder: Path, quick: bool) -> None:
    print("  Over accuracy, ROC AUC and F1. Errors are multiples of that with no labels.")
    for drifts, rate, per_hour in product([False, True], [0.01, 0.3], [200] if quick else [200, 5000]):
        outcomes = compare(folder, drifts, rate, per_hour, *((12, 1) if quick else (72, 2)))
        blind = outcomes.pop(NO_LABELS)
        stream = f"{'drift' if drifts else 'no drift'}, {rate:.0%} positives, {per_hour:,} rows a window"
        print(f" {stream}; with no labels the interval held {blind.coverage:.1%}")
        for case, outcome in outcomes.items():
            verdict = "met" if outcome.is_no_worse_than(blind) else "MISSED"
            print(
                f"  {case:<20}error {outcome.error:.2f}, held {outcome.coverage:6.1%}  no worse: {verdict}", flush=True
            )


if __name__ == "__main__":
    run_part(measure, __doc__)
