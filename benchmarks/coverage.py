"""How often 95% intervals hold when nothing drifts: `python -m benchmarks.coverage`. Exits 1 where one is starred.

A star marks a share below 93%, or above 98% where 20 positives are expected.

Every trial draws its own reference and calibrator, so the figures cover the calibrator's error as well as the labels'.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from core.bins import BINS, Floats, sigmoid
from core.cells import Layout
from core.estimation import estimate_metrics, realized_metrics
from core.expectation import expect
from core.learning import DriftModel, LabelledCounts, Reference
from core.metrics import metrics_for
from core.rows import Rows
from core.spline_fit import fit_calibrator

HOUR_MS = 3_600_000
LEAST, MOST = 0.93, 0.98
ENOUGH_POSITIVES = 20  # with fewer, whole-number outcomes force an interval to hold more often than it claims
METRICS = metrics_for(2, [[0, -1], [-5, 3]])
LAYOUT = Layout(2)


def draw_rows(random: np.random.Generator, size: int, positive_rate: float, start_ms: int, end_ms: int) -> Rows:
    """A model with a ROC AUC of 0.86, whose scores are too high and bend away from the true log-odds."""
    labels = (random.random(size) < positive_rate).astype(np.int64)
    true_logits = 1.5 * random.normal(1.5 * labels - 0.75) + np.log(positive_rate / (1 - positive_rate))
    scores = sigmoid(1.2 * true_logits + 0.5 * np.tanh(true_logits) + 1.5)
    return Rows(scores[:, None], np.linspace(start_ms, end_ms, size, endpoint=False).astype(np.int64), labels=labels)


def trial(
    random: np.random.Generator, positive_rate: float, windows: Sequence[int], reference_rows: int, label_hours: int
) -> Iterator[tuple[int, str, bool]]:
    """For each window size and each metric that is defined, whether the interval held."""
    reference = Reference.from_rows(draw_rows(random, reference_rows, positive_rate, -24 * HOUR_MS, 0))
    base = fit_calibrator(reference.positives, reference.negatives, ["0", "1"]).belief
    past = draw_rows(random, reference_rows * label_hours // 24, positive_rate, 0, label_hours * HOUR_MS)
    assert past.labels is not None and past.times_ms is not None
    counts = LabelledCounts.from_labels(past.scores, past.labels, past.times_ms, HOUR_MS)
    model, start_ms = DriftModel.fit(base, reference, counts), (label_hours + 2) * HOUR_MS
    for size in windows:
        rows = draw_rows(random, size, positive_rate, start_ms, start_ms + HOUR_MS)
        cells = LAYOUT.cells(LAYOUT.count(Rows(rows.scores)))
        histogram: Floats = np.bincount(cells.bins, cells.counts, BINS)[None].astype(float)
        belief = model.belief(counts, start_ms, start_ms + HOUR_MS, histogram)
        estimated = estimate_metrics(expect(cells, belief), belief, METRICS)
        for name, truth in realized_metrics(LAYOUT.cells(LAYOUT.count(rows)), METRICS).items():
            if name in estimated:
                yield size, name, estimated[name].lower - 1e-9 <= truth <= estimated[name].upper + 1e-9


def coverage(
    positive_rate: float, windows: Sequence[int], trials: int, reference_rows: int = 20_000, label_hours: int = 0
) -> dict[tuple[int, str], float]:
    """The share of intervals that held, by window size and metric."""
    random, held = np.random.default_rng(0), defaultdict(list)
    for _ in range(trials):
        for size, name, holds in trial(random, positive_rate, windows, reference_rows, label_hours):
            held[size, name].append(holds)
    return {key: float(np.mean(outcomes)) for key, outcomes in held.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1500)
    parser.add_argument("--positive-rates", type=float, nargs="+", default=[0.01, 0.1, 0.5])
    parser.add_argument("--windows", type=int, nargs="+", default=[200, 2_000, 10_000, 100_000])
    parser.add_argument("--reference-rows", type=int, default=20_000)
    parser.add_argument("--label-hours", type=int, default=0, help="of labels before the window, at the same rate")
    args = parser.parse_args()
    missed = False
    for rate in args.positive_rates:
        shares = coverage(rate, args.windows, args.trials, args.reference_rows, args.label_hours)
        print(f"{f'{rate:.0%} positives':20}", *(f"{size:>9,} " for size in args.windows))
        for name in METRICS:
            row = [(shares.get((size, name), np.nan), size * rate >= ENOUGH_POSITIVES) for size in args.windows]
            misses = [share < LEAST or (capped and share > MOST) for share, capped in row]
            print(f"{name:20}", *(f"{share:9.3f}{' *'[miss]}" for (share, _), miss in zip(row, misses, strict=True)))
            missed |= any(misses)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
