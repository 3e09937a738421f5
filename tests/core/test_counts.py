from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.cells import Layout
from core.counts import Counts
from core.pane import Pane, restored_panes, stored_panes
from tests.core.streams import draw_rows

KEYS = st.lists(st.integers(0, 20) | st.integers(0, 2**62), max_size=40)
WEIGHTS = st.floats(allow_nan=False)
ENTRIES = st.dictionaries(st.integers(0, 2**62), st.tuples(st.integers(-(2**50), 2**50).filter(bool), WEIGHTS, WEIGHTS))


def counted(keys):
    return Counts.of(np.array(keys, np.int64))


def plain(counts):
    assert (np.diff(counts.keys) > 0).all()
    return dict(zip(counts.keys.tolist(), counts.values[0].tolist(), strict=True))


@given(KEYS, KEYS)
def test_counts_add_and_subtract_as_counters_do(some, others):
    assert plain(counted(some) + counted(others)) == Counter(some + others)
    assert plain((counted(some) + -counted(others)).occupied()) == Counter(some) - Counter(others)


@given(st.integers(0, 2**32), st.sampled_from([2, 4]), st.booleans(), st.integers(0, 50))
def test_merging_equals_the_union(seed, classes, weighted, cut):
    rows = draw_rows(np.random.default_rng(seed), 50, 0, classes, weighted)
    layout = Layout(classes, weighted=weighted)
    merged, union = layout.count(rows[:cut]) + layout.count(rows[cut:]), layout.count(rows)
    np.testing.assert_array_equal(merged.keys, union.keys)
    np.testing.assert_allclose(merged.values, union.values, rtol=1e-12)


@given(ENTRIES, st.sampled_from([1, 3]))
def test_packing_loses_nothing(entries, measures):
    keys = sorted(entries)
    values = np.array([entries[key] for key in keys], float).reshape(-1, 3).T[:measures]
    unpacked = Counts.unpack(Counts(np.array(keys, np.int64), values).pack(), measures)
    assert (unpacked.keys.tolist(), unpacked.values.tolist()) == (keys, values.tolist())


def test_a_pane_stored_after_every_addition_keeps_every_count_in_few_chunks():
    batches, pane = np.random.default_rng(0).integers(2**24, size=(60, 500)), Pane(1)
    for keys in batches:
        pane.add(counted(keys))
        (pane,) = restored_panes(stored_panes({-7: pane}, "window"), "window", 1).values()
    assert plain(pane.counts()) == Counter(batches.ravel().tolist())
    assert 1 < len(pane.packed()) <= 6


@pytest.mark.parametrize("measures", [1, 3])
@pytest.mark.parametrize("sparsest", [0, 1000])
def test_every_way_of_summing_agrees(measures, sparsest, monkeypatch):
    monkeypatch.setattr("core.counts._SPARSEST", sparsest)
    monkeypatch.setattr("core.counts._MANY_KEYS", 30)
    monkeypatch.setattr("core.counts._MOST_DENSE_VALUES", 900)
    rng = np.random.default_rng(0)
    sizes = [(rng.integers(1, 80), rng.choice([200, 2000])) for _ in range(20)]
    parts = [Counts.of(rng.integers(top, size=n), rng.integers(1, 9, (measures, n)) / 1) for n, top in sizes]
    expected = defaultdict(lambda: np.zeros(measures))
    for key, values in (pair for part in parts for pair in zip(part.keys.tolist(), part.values.T, strict=True)):
        expected[key] += values
    for found in Counts.total(parts, measures), Counts.running_total(parts, measures):
        assert found.keys.tolist() == sorted(expected)
        assert found.values.T.tolist() == [expected[key].tolist() for key in sorted(expected)]
