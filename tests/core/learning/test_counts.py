import json
from dataclasses import replace

import numpy as np
import pytest

from core.bins import bin_of
from core.learning import LabelledCounts, Reference
from core.learning.process import covariances
from core.rows import Rows

HOUR = 3_600_000


def test_each_class_counts_its_own_label_as_positive():
    scores = np.array([[0.7, 0.2, 0.1], [0.7, 0.1, 0.2]])
    counts = LabelledCounts.from_labels(scores, np.array([0, 2]), np.array([HOUR - 1, HOUR]), HOUR)
    positives, negatives = counts.histograms()
    assert positives.sum(axis=1).tolist() == [1, 0, 1]
    assert negatives.sum(axis=1).tolist() == [1, 2, 1]
    assert positives[2, bin_of(np.array([0.2]))] == 1
    assert counts.before(HOUR).ends_ms.tolist() == counts.since(HOUR).starts_ms.tolist() == [HOUR] * 3


@pytest.mark.parametrize("unit", [1e-3, 1, 1e6])
def test_weights_are_worth_their_effective_rows(unit):
    weights = unit * np.array([1.0, 1, 4, 0])
    counts = LabelledCounts.from_labels(np.full((4, 1), 0.5), np.array([0, 0, 1, 1]), np.arange(4), HOUR, weights)
    assert (counts.positives.sum(), counts.negatives.sum()) == pytest.approx((4 / 3, 2 / 3))


def test_joining_parts_in_any_order_equals_counting_the_whole(world):
    whole = world().counts(0, 5)
    joined = LabelledCounts.joined([whole.since(2 * HOUR), LabelledCounts.empty(1), whole.before(2 * HOUR)])
    assert all(np.array_equal(vars(joined)[name], column) for name, column in vars(whole).items())


@pytest.mark.parametrize("periods", [1, 256, 257, 20_000])
def test_blocks_are_bounded_in_number_and_keep_the_newest_detail(world, periods):
    counts = world(rate=3).counts(0, periods)
    edges = counts.block_edges(256)
    starts, ends = counts.spans_ms(edges).T
    assert min(periods, 200) <= len(starts) <= 256
    assert (edges[0], edges[-1]) == (0, len(counts))
    assert np.array_equal(starts[1:], ends[:-1])
    assert (ends - starts)[-8:].max() == HOUR


def test_a_reference_survives_json_and_stays_small(world):
    reference = Reference.from_rows(world(rate=10_000).rows(-30, 0))
    text = json.dumps(reference.to_json())
    restored = Reference.from_json(json.loads(text))
    columns = {name: column for name, column in vars(reference).items() if name not in ("baseline", "counts")}
    assert restored.counts.pack() == reference.counts.pack()
    assert all(np.array_equal(vars(restored)[name], column) for name, column in columns.items())
    assert reference.band_positives.sum() == reference.positives.sum()
    assert len(text) < 60_000


def test_a_file_grouped_by_label_is_not_read_as_drift(world):
    rows = replace(world().rows(-4, 0), times_ms=None)
    assert len(Reference.from_rows(rows).spans_ms) > 1
    assert len(Reference.from_rows(rows[np.argsort(rows.labels)]).spans_ms) == 1


def test_coarse_stamps_give_blocks_of_their_own_length(world):
    rows = world().rows(-3, 0)
    spans = Reference.from_rows(Rows(rows.scores, rows.times_ms // HOUR * HOUR, labels=rows.labels)).spans_ms
    assert (spans / HOUR).tolist() == [[-3, -2], [-2, -1], [-1, 0]]


def test_covariances_equal_a_numerical_average():
    spans, scale = np.array([[0.0, 2], [1, 5], [1.5, 2], [8, 9]]), 3.0
    points = [start + (np.arange(500) + 0.5) / 500 * (end - start) for start, end in spans]
    expected = [[np.exp(-abs(left[:, None] - right) / scale).mean() for right in points] for left in points]
    assert covariances(spans, spans, np.array([scale]))[0] == pytest.approx(np.array(expected), abs=1e-5)
