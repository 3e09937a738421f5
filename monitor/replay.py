"""A file of predictions through the engine, with the file's own times as the clock."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import gcd
from pathlib import Path

import numpy as np

from consumers.files import read_rows, without
from consumers.validation import Reason
from core.durations import duration_ms
from core.errors import InputError
from core.evaluation import Evaluation, Withheld, iso_time
from core.window import Span
from monitor.calibrator_store import CalibratorStore
from monitor.config import Model
from monitor.model import MonitoredModel
from monitor.references import schema_of
from monitor.supply import ReplaySupply

log = logging.getLogger(__name__)

MOST_STEPS = 200_000


class Replay:
    def __init__(
        self,
        name: str,
        model: Model,
        path: Path,
        every: str | None = None,
        store: CalibratorStore | None = None,
        store_flags: list[str] | None = None,
        with_curves: bool = False,
    ) -> None:
        lengths_ms = {window: duration_ms(window) for window in model.windows}
        self._path, self._every_ms = path, duration_ms(every) if every else min(lengths_ms.values())
        spans = [Span(window, length, gcd(length, self._every_ms)) for window, length in lengths_ms.items()]
        schema = schema_of(model, path)
        supply = ReplaySupply(name, model, schema, store_flags or [], store)
        self.model = MonitoredModel(name, model, schema, spans, supply)
        self.model.questions = replace(self.model.questions, with_curves=with_curves)
        self._withheld: Withheld | None = None

    def read(self, on_progress: Callable[[int], None] = lambda records: None) -> None:
        found = read_rows(self._path, without(self.model.schema, "label"), ("timestamp",), on_progress)
        self.model.faults = found.examples
        rejected = Counter(map(Reason, found.rejected_reasons.tolist()))
        if rejected.total() > len(found.rows):
            self._withheld = self.model.mostly_rejected(
                rejected.total(), len(found.rows), rejected.most_common(1)[0][0]
            )
            if not len(found.rows):
                raise InputError(f"{self._path}: {self._withheld.reason}")
        for reason, count in rejected.items():
            log.warning(
                "%s: rejected %d as %s, such as %s", self._path, count, reason.name.lower(), found.examples[reason]
            )
        self.model.engine.add_rejects(found.rejected_times_ms, found.rejected_reasons)
        self._rows = found.rows.in_time_order()
        assert self._rows.times_ms is not None
        self._times_ms = self._rows.times_ms
        self.ends_ms = self._ends()

    def steps(self) -> Iterator[list[Evaluation]]:
        """The evaluations at each end, in time order."""
        model, taken = self.model, 0
        for end_ms, stop in zip(self.ends_ms, np.searchsorted(self._times_ms, self.ends_ms).tolist(), strict=True):
            for first in range(taken, stop, 1_000_000):
                model.add(self._rows[first : min(first + 1_000_000, stop)])
            taken = stop
            model.engine.advance(end_ms - 1)
            withheld = {window: self._withheld or model.rejection(window) for window in model.engine.windows}
            yield [model.evaluate(series, window, why) for series in model.series() for window, why in withheld.items()]

    def _ends(self) -> range:
        first_ms, last_ms, every_ms = int(self._times_ms[0]), int(self._times_ms[-1]), self._every_ms
        ends = range((first_ms // every_ms + 1) * every_ms, last_ms + every_ms + 1, every_ms)
        if len(ends) > MOST_STEPS:
            raise InputError(
                f"{self._path} runs from {iso_time(first_ms)} to {iso_time(last_ms)}, which is {len(ends):,} steps; "
                f"the limit is {MOST_STEPS:,}, so give a longer --every, or mend any stray time"
            )
        return ends
