from contextlib import ExitStack, closing

import numpy as np
import pytest

from core.labels.ledger import LabelTime
from core.placed import Relabelled
from core.rows import UNKNOWN, Categories, Rows
from core.window import Span
from monitor.calibration.learner import at_once
from monitor.calibration.references import schema_of
from monitor.calibration.supply import ReplaySupply
from monitor.config import Model
from monitor.history.allowance import Allowance
from monitor.history.database import reading
from monitor.history.keeper import History
from monitor.history.reader import Reader
from monitor.history.selection import select
from monitor.history.settings import HistorySettings
from monitor.model import MonitoredModel


class Recording:
    """One model and its history, driven as the service drives them. By default no time passes, so none runs out."""

    def __init__(self, folder, parts=None, clock=lambda: 0.0, history=None, meaning=None, is_joined=True, **settings):
        model = Model(**{"assume_calibrated": True, "refit": False, "windows": ("1m", "5m")} | settings)
        schema, spans = schema_of(model), [Span.sliding(window) for window in model.windows]
        self.model = MonitoredModel("m", model, schema, spans, ReplaySupply("m", model, schema, [], None), is_joined)
        self.folder, self.engine = folder, self.model.engine
        self.history = History(folder, history or HistorySettings(), Allowance(clock))
        self.recorder = self.history.recorder(self.model, {"team": "risk"}, meaning or {}, LabelTime)
        if parts:
            self.engine.restore(parts)
            self.recorder.restore(parts)

    def add(self, times_ms, scores, version="v1", countries=None, labels=None):
        versions = Categories(np.zeros(len(scores), np.int32), [version])
        names, codes = np.unique(countries, return_inverse=True) if countries is not None else (None, None)
        segments = () if names is None else (Categories(codes, names.tolist()),)
        return self.model.add(Rows(scores[:, None], times_ms, versions, segments, labels=labels))

    def label(self, placed, labels, old=None):
        old = np.full(len(labels), UNKNOWN) if old is None else old
        self.engine.relabel(Relabelled.of(placed, old.astype(np.int8), labels.astype(np.int8)))

    def advance(self, time_ms, is_catching_up=False):
        self.recorder.advance(
            time_ms, is_catching_up, lambda: self.model.learner.step(self.model.versions(), 0, at_once)
        )

    def tick(self, time_ms):
        self.advance(time_ms)
        self.history.step(is_busy=False)

    def stored(self):
        self.engine.review(LabelTime(self.engine.now_ms or 0))
        return self.engine.stored() | self.recorder.stored()

    def rows(self, table="evaluations", **query):
        self.history.writer.flush(30)
        with reading(self.folder) as database:
            selection = select(table, {name: [value] for name, value in query.items()})
            return [row.document for row in Reader(database, selection).oldest_first()]

    def close(self):
        self.history.close()


@pytest.fixture
def recording(tmp_path):
    with ExitStack() as stack:
        yield lambda *parts, **settings: stack.enter_context(closing(Recording(tmp_path, *parts, **settings)))
