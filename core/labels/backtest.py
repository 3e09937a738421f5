"""How close the estimates were, how often their intervals held, and whether they beat two naive guesses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from core.evaluation import Evaluation
from core.metrics import HEADLINE


class Result(NamedTuple):
    window: str
    metric: str
    windows: int
    error: float  # mean absolute, as are the guesses'
    coverage: float
    reference_error: float | None
    last_realized_error: float | None  # until there is a realized value, that guess is the reference's
    is_best: bool | None  # each guess is compared on the windows where it could be made


class Backtest:
    def __init__(self) -> None:
        self._cases: defaultdict[tuple[str, str], list[tuple[float, ...]]] = defaultdict(list)
        self.sampled = False  # some realized value rests on only a part of its rows, and so has noise of its own

    def add(self, evaluation: Evaluation, of_reference: Mapping[str, float]) -> None:
        """A window that had all its labels when it was estimated tests nothing."""
        realized, last = evaluation.realized, evaluation.latest_realized
        if realized is None or evaluation.labelled_share == 1:
            return
        self.sampled |= realized.labelled_share < 0.9
        for name in (name for name in HEADLINE if name in realized.metrics and name in evaluation.findings.estimated):
            reference = of_reference.get(name, np.nan)
            guesses = reference, last.metrics.get(name, reference) if last else reference
            self._cases[evaluation.window, name].append(
                (realized.metrics[name], *evaluation.findings.estimated[name], *guesses)
            )

    def results(self) -> Iterator[Result]:
        for (window, name), cases in self._cases.items():
            truth, value, lower, upper, *guesses = np.array(cases).T
            errors, held = abs(value - truth), (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
            theirs = [(abs(guess - truth)[made], errors[made]) for guess in guesses for made in [np.isfinite(guess)]]
            means = [float(each.mean()) if len(each) else None for each, _ in theirs]
            wins = [bool(ours.mean() < each.mean()) for each, ours in theirs if len(each)]
            yield Result(
                window, name, len(cases), errors.mean(), held.mean(), means[0], means[1], all(wins) if wins else None
            )
