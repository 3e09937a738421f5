"""A model as `run` would watch it, with sliding windows and late labels, on a clock that the caller turns."""

from collections import deque
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from core.checks.evidence import AMPLE_ROWS
from core.labels.ledger import LabelTime
from core.placed import Relabelled
from core.rows import UNKNOWN, Categories, Rows
from core.series import Series
from core.window import Span
from monitor.calibration.learner import at_once
from monitor.calibration.references import schema_of
from monitor.calibration.supply import ReplaySupply
from monitor.config import Model
from monitor.model import MonitoredModel
from tests.simulation import START_MS

MINUTE_MS = 60_000


def draw(rng, rows, separation=2.0, positive_rate=0.3, shift=0.0):
    """Scores that are too sure, with labels and their chances. Less separation is harder inputs, and no new concept."""
    logits = logit(positive_rate) + separation * rng.normal(separation * ((rng.random(rows) < positive_rate) - 0.5))
    chances = expit(logits + shift)
    return expit(1.3 * logits + 0.5), rng.binomial(1, chances), chances


class World:
    def __init__(self, folder, seed=0, reference_rows=5000, label_delay_ms=None, traffic=None, **settings):
        self.rng, self.now_ms, self.firings = np.random.default_rng(seed), START_MS, []
        self._traffic, self.label_delay_ms, self._unlabelled, self._made = traffic or {}, label_delay_ms, deque(), {}
        if reference_rows:
            scores, labels, _ = draw(self.rng, reference_rows, **self._traffic)
            pd.DataFrame({"score": scores, "label": labels}).to_parquet(folder / "reference.parquet")
            settings["reference"] = str(folder / "reference.parquet")
        config = Model().with_settings(settings)
        schema, spans = schema_of(config), [Span.sliding(window) for window in config.windows]
        supply = ReplaySupply("fraud", config, schema, [], None)
        self.model = MonitoredModel("fraud", config, schema, spans, supply, label_delay_ms is not None)

    def reading(self, check="estimated_accuracy", version=""):
        found = (each for each in self.model.watch.readings if (each.check, each.version) == (check, version))
        return next(found, None)

    def run(self, minutes, rate=10.0, step_s=60, version="", may_fire=True, **traffic):
        """The firings meanwhile."""
        before = len(self.firings)
        for _ in range(round(minutes * 60 / step_s)):
            self._send(self.rng.poisson(rate * step_s), step_s * 1000, version, self._traffic | traffic)
            self.now_ms += step_s * 1000
            self._look(may_fire)
        return self.firings[before:]

    def _send(self, count, span_ms, version, traffic):
        if count:
            scores, labels, _ = draw(self.rng, count, **traffic)
            times_ms = self.now_ms + np.sort(self.rng.integers(span_ms, size=count))
            placed = self.model.add(Rows(scores[:, None], times_ms, Categories(np.zeros(count, int), [version])))
            if self.label_delay_ms is not None:
                self._unlabelled.append((self.now_ms + span_ms + self.label_delay_ms, placed, labels))

    def _look(self, may_fire):
        model, engine = self.model, self.model.engine
        while self._unlabelled and self._unlabelled[0][0] <= self.now_ms:
            _, placed, labels = self._unlabelled.popleft()
            engine.relabel(Relabelled.of(placed, np.full(len(labels), UNKNOWN), labels))
        engine.advance(self.now_ms - 1, LabelTime(self.now_ms - 1))
        while model.learner.step(model.versions(), self.now_ms, at_once):
            pass
        made = [each for version in model.versions() or [""] for each in self._evaluations(version)]
        self.firings += model.judge(made, self.now_ms, may_fire)

    def _evaluations(self, version):
        """To save time, a window is not estimated anew while a shorter one is ample for every default check."""
        is_needed, series = True, Series(version)
        for window in self.model.engine.windows:
            if is_needed or (version, window) not in self._made:
                made = self._made[version, window] = self.model.evaluate(series, window, None)
                labelled = made.latest_realized.sample.rows if made.latest_realized else 0
                is_needed = made.predictions < AMPLE_ROWS or (
                    self.model.engine.expects_labels and labelled < AMPLE_ROWS
                )
                yield made
            else:
                yield replace(self._made[version, window], predictions=self.model.engine.cells(series, window).rows)
