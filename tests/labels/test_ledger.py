"""The ledger's periods, and the history of usable labels that follows them."""

from dataclasses import replace

import numpy as np
import pytest

from core.cells import Layout
from core.counts import Counts
from core.engine import Engine
from core.labels import ledger
from core.labels.diagnosis import diagnose
from core.labels.ledger import LabelTime
from core.labels.policy import verdicts
from core.labels.settings import LabelPolicy
from core.placed import Relabelled
from core.plan import Plan
from core.rows import UNKNOWN, Rows
from core.window import Span

MINUTE = 60_000


def new_engine(layout, **policy):
    return Engine(Plan(layout, (Span.sliding("1m"),), labels=LabelPolicy(is_joined=True, **policy)))


def draw_rows(rng, minutes, per_minute, layout):
    count = minutes * per_minute
    scores = rng.dirichlet(np.ones(layout.classes), count)[:, -layout.scored_classes :]
    weights = rng.exponential(size=count) if layout.weighted else None
    return Rows(scores, np.arange(count) * MINUTE // per_minute, weights=weights)


@pytest.mark.parametrize(
    ("layout", "policy"),
    [
        (Layout(2), {}),
        (Layout(3, weighted=True), {"sampling": "random"}),
        (Layout(2), {"positives_only": True, "maturity_ms": 10 * MINUTE}),
    ],
)
def test_the_history_is_exactly_the_usable_labels_through_changes_and_restarts(layout, policy):
    rng, engine, now_ms = np.random.default_rng(0), new_engine(layout, **policy), 4 * MINUTE
    rows = draw_rows(rng, 4, 1000, layout)
    placed, labels = engine.add(rows), np.full(len(rows), UNKNOWN)
    for count, lowest in [(4000, 0), *[(12, UNKNOWN)] * 20, (600, UNKNOWN), (3, 0), (4000, 0), (3, 0)]:
        chosen, values = rng.choice(len(rows), count, replace=False), rng.integers(lowest, layout.classes, count)
        engine.relabel(Relabelled.of(placed[chosen], labels[chosen], values))
        labels[chosen], now_ms = values, now_ms + MINUTE
        engine.advance(now_ms)
        parts, engine = engine.stored(), new_engine(layout, **policy)
        engine.restore(parts)

        book = engine.version("").ledger
        verdicts = np.repeat([period.verdict for period in book.periods.values()], 1000)
        judged = np.where((verdicts == 2) & (labels == UNKNOWN), 0, labels)
        expected = layout.count(replace(rows, labels=judged)[np.flatnonzero((verdicts > 0) & (judged != UNKNOWN))])
        found = sum((block.counts for block in book.history.blocks), Counts.empty(layout.measures))
        assert np.array_equal(found.keys, expected.keys)
        assert np.allclose(found.values, expected.values)
    assert book.label_counts() == (4000, 0)


def labelled_late(minutes_later, label_time, **policy):
    """An engine whose ten minutes of rows get their labels after its time has moved on."""
    engine = new_engine(Layout(2), **policy)
    placed = engine.add(draw_rows(np.random.default_rng(0), 10, 20, engine.layout))
    engine.advance(minutes_later * MINUTE, label_time)
    engine.relabel(Relabelled.of(placed, np.full(200, UNKNOWN), np.arange(200) % 2))
    engine.advance(minutes_later * MINUTE, label_time)
    return engine


def test_periods_wait_for_labels_that_are_still_to_be_read():
    engine = labelled_late(100, LabelTime(0), horizon_ms=5 * MINUTE)
    assert engine.version("").ledger.label_counts() == (200, 0)


def test_labels_whose_periods_found_no_room_are_reported(monkeypatch):
    monkeypatch.setattr(ledger, "MOST_PERIODS", 3)
    diagnosis = diagnose(labelled_late(10, None), {"received": 200, "matched": 200}, 0, "")
    assert diagnosis.status == "incomplete"
    assert "140 labels were of periods that are no longer kept" in diagnosis.reason


def test_a_sample_of_positives_alone_is_not_trusted():
    def usable(*labelled):
        return verdicts(LabelPolicy(sampling="random"), np.array([100]), np.array([labelled]), np.array([False]))[0]

    assert usable(5, 55) and not usable(0, 60)
