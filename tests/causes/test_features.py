from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from core.causes.breakdown import Field
from core.cells import Layout
from core.engine import Engine
from core.features.binning import SLOTS, Binning
from core.features.edges import MOST_EDGES, edges_for
from core.plan import Plan
from core.rows import Rows, Values
from core.window import Span
from tests.causes.world import FEATURES, HOUR, Model, draw, reference_of
from tests.core.streams import column

RNG = np.random.default_rng(0)


def texts(values):
    return Values(np.full(len(values), np.nan), column(values))


def counted(model):
    fields = model.engine.version("").traces.features.counts("1h").fields
    return {f.name: {n: rows for n, rows in zip(b.names, b.rows(), strict=True) if rows} for f, b in fields.items()}


@pytest.mark.parametrize(
    "numbers",
    [
        RNG.normal(40.5, 0.001, 5000),
        RNG.lognormal(0, 8, 5000),
        RNG.exponential(5, 5000) * (RNG.random(5000) < 0.1),
        1.7e12 + RNG.integers(1000, size=5000),
        np.r_[-1e300, 1e300, RNG.normal(size=500)],
        RNG.integers(3, size=500) * 0.7,
        np.full(9, 1e9),
        np.full(9, 1e17),
        np.zeros(1),
    ],
)
def test_edges_hold_the_numbers_and_part_them_evenly(numbers):
    edges = edges_for(numbers)
    assert len(edges) <= MOST_EDGES and (np.diff(edges) > 0).all()
    ranges = Binning(edges).slots_of_numbers(numbers) - 3
    assert ranges.min() > 0 and ranges.max() < len(edges)
    assert all(np.mean(ranges == r) < 0.13 or len(set(numbers[ranges == r])) == 1 for r in set(ranges))


def test_a_number_has_one_bin_in_32_bits_and_in_64():
    numbers = np.array([0.1, 0.3, 0.7, 0.9])
    binning = Binning(edges_for(numbers))
    assert (
        binning.slots_of_numbers(numbers.astype("f4").astype(float)).tolist()
        == binning.slots_of_numbers(numbers).tolist()
    )


def test_health_is_as_counted_by_hand():
    before, rows = draw(1), draw(2, 1000)
    amounts = rows.features[0].numbers * 1.5
    amounts[:100], amounts[100:150] = np.nan, -1
    model = Model(reference_of(before))
    model.take(replace(rows, features=(Values(amounts), texts(["ios"] * 700 + ["tv"] * 250 + [""] * 50))))
    health, edges = model.evaluate().features, [-np.inf, *edges_for(before.features[0].numbers), np.inf]
    sides = (
        np.r_[np.histogram(each, edges)[0], np.isnan(each).sum()] for each in (before.features[0].numbers, amounts)
    )
    unseen = np.mean((amounts < edges[1]) | (amounts >= edges[-2]))
    assert health["amount"] == pytest.approx((1000, 0.1, unseen, jensenshannon(*sides, base=2)))
    assert health["device"][:3] == (1000, 0.05, 0.25)


def test_with_no_reference_only_the_missing_share_is_known():
    model = Model()
    model.take(draw(1, 50))
    assert model.evaluate().to_json()["features"]["amount"] == {"rows": 50, "missing": 0}


def test_many_texts_take_few_slots_and_rare_ones_are_not_unseen():
    binning = Binning.of_reference(texts([f"user {n}" for n in range(3000)]))
    slots = binning.slots(texts([f"user {n}" for n in range(2000, 4000)]))
    assert slots.max() < SLOTS
    assert np.mean(slots == 2) == 0.5
    assert Binning.of_reference(texts([f"user {n}" for n in range(60_000)])).known is None


@pytest.mark.parametrize("kind", [{}, {"classes": 3, "weighted": True}])
def test_any_batching_order_of_time_and_restarts_give_the_same_counts(kind):
    rows = Rows.joined([draw(1, 700, **kind), draw(2, 700, 1, **kind)])
    rows = replace(rows, labels=None, features=(rows.features[0], texts(RNG.integers(90, size=1400).astype(str))))
    rows, end_ms = rows[RNG.permutation(1400)], 3 * HOUR // 2 - 1
    whole, pieces = Model(**kind), Model(**kind)
    whole.engine.add(rows)
    for part in np.array_split(np.arange(1400), 19):
        pieces.engine.add(rows[part])
        pieces.engine.advance(int(part[0]) * 2000)
        stored, pieces = pieces.engine.stored(), Model(**kind)
        pieces.engine.restore(stored)
    whole.engine.advance(end_ms), pieces.engine.advance(end_ms)
    assert counted(pieces) == counted(whole)
    assert sum(counted(whole)["amount"].values()) == np.sum(abs(rows.times_ms + 0.5 - HOUR) < HOUR / 2)
    assert len(counted(whole)["amount"]) >= 10


@pytest.mark.parametrize("kind", [{}, {"classes": 3, "weighted": True}])
def test_heavy_traffic_is_counted_as_light_traffic_is(kind):
    rows, (heavy, light) = draw(1, 6000, **kind), (Model(**kind) for _ in range(2))
    heavy.take(replace(rows, times_ms=np.zeros(6000, int))), light.take(rows)
    first, second = (each.evaluate().scene.features.total for each in (heavy, light))
    assert first.keys.tolist() == second.keys.tolist()
    assert first.values == pytest.approx(second.values)


def test_windows_count_together_as_each_does_alone():
    rows, names = draw(1, 3000), ["5m", "7m", "1h", "24h"]

    def totals(windows):
        engine = Engine(Plan(Layout(2), tuple(map(Span.sliding, windows)), ("country",), features=FEATURES))
        for part in rows[::2], rows[1::2]:  # the second is partly too late for the short windows
            engine.add(part)
            engine.advance(HOUR - 1)
        found = (engine.version("").traces.features.counts(name).total for name in windows)
        return [(each.keys.tolist(), each.values.tolist()) for each in found]

    assert totals(names) == [totals([name])[0] for name in names]


def test_adding_and_removing_features_loses_nothing_else():
    old, new, rows = Model(), Model(features=("age", "amount")), draw(1, 500)
    old.take(rows)
    new.engine.restore(old.engine.stored())
    new.take(replace(rows, features=rows.features[:1] * 2))
    evaluation = new.evaluate()
    assert evaluation.predictions == 1000
    assert {name: each.rows for name, each in evaluation.features.items()} == {"age": 500, "amount": 1000}


def test_a_reference_that_comes_later_brings_its_bins():
    model, reference = Model(), reference_of(draw(1))
    model.take(draw(2, 500))
    model.engine.reference_of = lambda version: reference
    assert model.evaluate().features["amount"].drift is None
    model.take(draw(3, 2000))
    assert model.evaluate().features["amount"].rows == 2000
    assert model.evaluate().features["amount"].drift < 0.08
    assert (
        model.evaluate().scene.features.fields[Field("feature", "amount")].edges
        == reference.baseline.binnings["amount"].edges
    )


def test_each_version_has_its_own_features():
    model, rows = Model(), draw(1, 300)
    model.take(replace(rows, versions=column([""] * 100 + ["next"] * 200)))
    assert model.evaluate().features["device"].rows == 100
