"""However predictions and labels are ordered, batched and interrupted, the counts are those of a plain batch join."""

from collections import Counter, defaultdict
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.bins import bin_of
from core.cells import NEGATIVE, POSITIVE, UNLABELLED, Layout, coarsened
from core.engine import Engine
from core.labels.join import Labels
from core.labels.ledger import LabelTime
from core.labels.rejoin import Held, HeldLabels, keys_of, own_labels, rejoin
from core.labels.settings import LabelPolicy
from core.labels.timeline import timeline
from core.placed import Relabelled
from core.plan import Plan
from core.rows import NO_ID, UNKNOWN, Rows
from core.series import Series
from core.window import Span
from monitor.storage.joiner import Joiner
from monitor.storage.state import State
from tests.core.streams import column

HOUR = 3_600_000
DAY = 24 * HOUR
END = 7 * DAY - 1
OUTCOMES = {UNKNOWN: UNLABELLED, 0: NEGATIVE, 1: POSITIVE}
RNGS = st.integers(0, 2**32).map(np.random.default_rng)


class Prediction(NamedTuple):
    id: int
    time: int
    version: str = "a"
    score: float = 0.7
    label: int = UNKNOWN


class Label(NamedTuple):
    id: int
    time: int
    value: int


def as_rows(predictions):
    ids, times, versions, scores, labels = map(np.array, zip(*predictions, strict=True))
    countries = column(["de"] * len(ids))
    return Rows(scores[:, None], times, column(versions), (countries,), labels=labels.astype(np.int8), ids=ids)


def as_labels(labels):
    ids, times, values = np.array(labels, np.int64).reshape(-1, 3).T
    return Labels(ids, times, values.astype(np.int8))


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def new_engine(horizon):
    policy = LabelPolicy(horizon_ms=horizon, is_joined=True)
    return Engine(Plan(Layout(2), (Span("7d", 7 * DAY, DAY),), ("country",), labels=policy, period_ms=DAY))


class Live:
    """A joiner on a real state, committed and restored as a running monitor does it."""

    def __init__(self, folder, horizon=30 * DAY, max_held=1000):
        self._folder, self._horizon, self._max_held = folder, horizon, max_held
        self._open()

    def _open(self):
        self._state, self.engine = State(self._folder), new_engine(self._horizon)
        self.joiner = Joiner(self.engine, ("country",), self._max_held)
        if parts := self._state.load("fraud"):
            self.engine.restore(parts)
            self.joiner.restore(parts)
        self.joiner.open(self._state.database, "fraud")

    def take(self, events):
        if predictions := only(Prediction, events):
            self.joiner.add_predictions(rows := as_rows(predictions), self.engine.add(rows))
        self.joiner.add_labels(as_labels(only(Label, events)))

    def commit(self, events=(), until=np.inf, expire_at=0, meanwhile=()):
        """Reading goes on while the join runs."""
        self.take(events)
        self.engine.advance(END, self.joiner.joined.time)
        parts, job = self.engine.stored(), self.joiner.begin(until, expire_at)
        self.take(meanwhile)

        def work():
            joined = job()
            self._state.write({"fraud": parts | joined.stored()})
            return joined

        joined = self._state.commit(work)
        self.joiner.finish(joined)
        self.engine.advance(END, joined.time)

    @property
    def counts(self):
        return self.joiner.joined.counts

    def restart(self):
        self.close()
        self._open()
        self.engine.advance(END, self.joiner.joined.time)

    def close(self):
        self._state.close()


def through_timeline(events, horizon):
    engine = new_engine(horizon)
    rows = as_rows(only(Prediction, events))
    rows = rows[np.argsort(rows.times_ms, kind="stable")]
    repeats, changes, _ = timeline(keys_of(rows), own_labels(rows), as_labels(only(Label, events)), horizon)
    kept = np.delete(np.arange(len(rows)), repeats)
    placed = engine.add(rows[kept])[kept.searchsorted(changes.rows)]
    engine.relabel(Relabelled.of(placed, changes.old_labels, changes.new_labels))
    engine.advance(END, LabelTime(0))
    return engine


def batch_join(events, horizon):
    """Each distinct prediction, with its final label."""
    rows = {each: each.label for each in only(Prediction, events) if each.id != NO_ID}
    for label in sorted(only(Label, events), key=lambda label: label.time):
        candidates = sorted(row for row in rows if row.id == label.id)
        for version in {row.version for row in candidates}:
            own = [row for row in candidates if row.version == version]
            earlier = [row for row in own if row.time <= label.time]
            if earlier and label.time - earlier[-1].time <= horizon:
                rows[earlier[-1]] = label.value
            elif not earlier and own[0].time <= min(label.time + DAY, candidates[0].time + HOUR):
                rows[own[0]] = label.value
    return [*rows.items(), *((each, each.label) for each in only(Prediction, events) if each.id == NO_ID)]


def expected_counts(joined):
    counts = Counter()
    for row, label in joined:
        bin_ = int(bin_of(np.array(row.score)))
        counts["window", row.version, bin_, OUTCOMES[label]] += 1
        counts["segment", row.version, coarsened(bin_), OUTCOMES[label]] += 1
        counts[row.time // DAY * DAY, row.version, bin_, OUTCOMES[label]] += 1
    return dict(counts)


def counts_in(engine):
    """Of each version's window, segment and periods. Negative counts would show too."""
    found = defaultdict(int)
    for version in engine.series.versions():
        places = {start: period.as_received() for start, period in engine.version(version).ledger.periods.items()}
        places["window"] = engine.counts(Series(version), "7d")
        places["segment"] = engine.counts(Series(version, "country", "de"), "7d")
        for place, counts in places.items():
            cells = engine.layout.cells(counts)
            assert len(cells.bins) == len(counts)
            for bin_, outcome, count in zip(cells.bins.tolist(), cells.outcomes.tolist(), cells.counts, strict=True):
                found[place, version, bin_, outcome] += count
    return dict(found)


def draw_events(rng, count=120):
    """Few ids and few times, so that rescoring, corrections, ties and the edges of every limit are all common."""

    def time():
        return int(rng.choice([0, 1, 2, 3, 24, 25, 26, 49, 50, 100])) * HOUR + int(rng.integers(2))

    ids, distinct = int(rng.choice([4, 15, 40, 120])), {}
    for _ in range(count // 2):
        key = int(rng.integers(ids)), time(), str(rng.choice(["a", "b", "c"]))
        distinct[key] = Prediction(*key, rng.integers(1, 100) / 100, int(rng.choice([UNKNOWN] * 6 + [0, 1])))
    labels = [Label(int(rng.integers(1, ids + 2)), time(), int(rng.integers(-1, 2))) for _ in range(count // 2)]
    events = [*distinct.values(), *labels]
    repeatable = [each for each in events if getattr(each, "label", UNKNOWN) == UNKNOWN]
    events += [repeatable[n] for n in rng.integers(len(repeatable), size=count // 4)]
    return [events[n] for n in rng.permutation(len(events))]


@settings(max_examples=settings().max_examples // 2)
@given(RNGS, st.sampled_from([DAY, 30 * DAY]))
def test_the_live_join_gives_the_counts_of_a_batch_join(tmp_path_factory, rng, horizon):
    events = draw_events(rng)
    with closing(Live(tmp_path_factory.mktemp("state"), horizon)) as live:
        for start, end in pairwise([0, *sorted(rng.integers(len(events), size=5)), len(events)]):
            live.commit(until=rng.choice([np.inf, 2 * HOUR, 30 * HOUR]), meanwhile=events[start:end])
            if rng.random() < 0.25:
                live.restart()
                live.take(events[start:end])  # they were not committed, so they are read again
        live.commit()
        assert counts_in(live.engine) == expected_counts(batch_join(events, horizon))


@settings(max_examples=settings().max_examples * 2)
@given(RNGS, st.sampled_from([DAY, 30 * DAY]))
def test_replays_timeline_gives_the_counts_of_a_batch_join(rng, horizon):
    events = draw_events(rng)
    assert counts_in(through_timeline(events, horizon)) == expected_counts(batch_join(events, horizon))


@given(RNGS)
def test_shared_ids_may_be_joined_in_lots(rng):
    events, engine = draw_events(rng), new_engine(DAY)
    rows, labels = as_rows(only(Prediction, events)), HeldLabels.of(as_labels(only(Label, events)))
    with patch("core.labels.rejoin._MOST_SHARED_AT_ONCE", 10):
        engine.relabel(rejoin(Held.of(rows, engine.add(rows)), labels, DAY).changes)
    engine.advance(END, LabelTime(0))
    assert counts_in(engine) == expected_counts(batch_join(events, DAY))


def test_ids_that_differ_only_in_their_top_bits_are_no_pair(live):
    live.commit([Prediction(1, 0), Label(1 - 2**63, 5, 1), Prediction(2, 0), Label(2, 5, 0)])
    assert outcomes(live.engine) == [1, 1, 0]


def test_no_change_takes_effect_before_its_label_or_its_prediction():
    predictions, labels = [Prediction(1, 10), Prediction(2, 30)], [Label(2, 5, 1), Label(1, 20, 0), Label(1, 40, 1)]
    rows = as_rows(predictions)
    _, changes, _ = timeline(keys_of(rows), own_labels(rows), as_labels(labels), DAY)
    assert (changes.times_ms.tolist(), changes.new_labels.tolist()) == ([20, 30, 40], [0, 1, 1])


def outcomes(engine):
    cells = engine.cells(Series("a"), "7d")
    return [int(cells.counts[cells.outcomes == outcome].sum()) for outcome in (UNLABELLED, NEGATIVE, POSITIVE)]


@pytest.fixture
def live(tmp_path):
    with closing(Live(tmp_path, horizon=DAY, max_held=100)) as live:
        yield live


def test_a_batch_that_shares_an_id_is_no_repeat_and_its_label_is_ambiguous(live):
    events = [*(Prediction(1, 0, score=score) for score in (0.2, 0.6, 0.9, 0.9)), Label(1, 5, 1)]
    for event in events:
        live.commit([event])
    assert outcomes(live.engine) == [2, 0, 1]
    assert +live.counts == {"received": 1, "matched": 1, "ambiguous": 1, "repeated": 1}
    assert counts_in(live.engine) == counts_in(through_timeline(events, DAY))


def test_a_prediction_may_be_sent_again_with_its_label(live):
    events = [Prediction(1, 0), Prediction(1, 0, label=1)]
    for event in events:
        live.commit([event])
    assert outcomes(live.engine) == outcomes(through_timeline(events, DAY)) == [0, 0, 1]


def test_a_label_from_the_streams_future_waits_for_its_time(live):
    live.commit([Prediction(1, 0), Label(1, HOUR, 1)], until=HOUR - 1)
    live.restart()
    assert outcomes(live.engine) == [1, 0, 0]
    live.commit(until=HOUR)
    assert outcomes(live.engine) == [0, 0, 1]


def test_what_passes_the_horizon_is_dropped_and_counted(live):
    live.commit([Prediction(1, 0), Prediction(2, 0), Prediction(3, 2 * DAY), Label(1, 5, 1), Label(9, 5, 1)])
    live.commit(expire_at=DAY)
    assert live.joiner.store.held == (3, 2)
    live.commit(expire_at=2 * DAY + HOUR)
    live.restart()
    assert live.joiner.store.held == (1, 0)
    assert (live.counts["expired"], live.counts["unmatched"]) == (1, 1)
    assert outcomes(live.engine) == [2, 0, 1]


def test_the_oldest_make_room_and_are_counted(live):
    live.commit([*(Prediction(n, n) for n in range(1, 151)), *(Label(n, 200, 0) for n in range(1, 11))], expire_at=200)
    held, _ = live.joiner.store.held
    assert 90 <= held <= 100
    assert live.counts["evicted"] == 150 - held - 10
    live.commit([Label(20, 300, 1), Label(150, 300, 1), *(Label(n, n, 1) for n in range(1000, 1200))], expire_at=2000)
    assert outcomes(live.engine) == [139, 10, 1]
    assert live.joiner.store.held[1] <= 100
    assert live.counts["unmatched"] == 201 - live.joiner.store.held[1]
