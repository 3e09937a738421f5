"""The slow part of learning from labels. It reads only immutable things, so it can run in another thread."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from core.belief import Belief
from core.bins import Floats
from core.calibrator import Calibrator
from core.causes.corrections import Corrections
from core.cells import Layout
from core.labels.history import Block, table_of
from core.learning import DriftModel, Reference, Refit, refit


class Fit(Protocol):
    """A calibrator, with what a later refit needs to know of what it was fitted on."""

    @property
    def calibrator(self) -> Calibrator: ...
    @property
    def reference(self) -> Reference | None: ...
    @property
    def seen_until_ms(self) -> int | None: ...


@dataclass(frozen=True, eq=False)
class Lesson:
    fit: Fit | None
    drift: DriftModel | None  # None where there is nothing to estimate with
    seen: Floats | None  # [scored class, bin]: the scores that have had labels
    refit: Refit | None
    blocks: tuple[Block, ...]  # the labels that it was learned from
    corrections: Corrections = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Study:
    layout: Layout
    classes: tuple[str, ...]
    fit: Fit | None
    face_value: Belief | None  # what serves while there is no calibrator, if the user allows it
    blocks: tuple[Block, ...]
    may_refit: bool
    correct: Callable[[Belief], Corrections] | None = None  # for the segments

    def __call__(self) -> Lesson:
        fit, table = self.fit, table_of(self.blocks, self.layout)
        base, reference = fit.calibrator.belief if fit else self.face_value, fit.reference if fit else None
        attempt = None
        if self.may_refit and len(table):
            inherited = (fit.seen_until_ms, fit.calibrator.settings) if fit else ()
            attempt = refit(base, reference, table, self.classes, *inherited)
        drift = None if base is None else DriftModel.fit(base, reference, table)
        seen = np.add(*table.histograms()) + fit.calibrator.seen.astype(float) if fit else None
        return Lesson(fit, drift, seen, attempt, self.blocks, self.correct(base) if base and self.correct else {})
