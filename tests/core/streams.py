"""Seeded rows and engines, and a recount of rows in plain Python."""

from collections import defaultdict

import numpy as np
import pytest

from core.bins import bin_of
from core.cells import Layout, coarsened
from core.engine import Engine
from core.plan import Plan
from core.rows import Categories, Rows
from core.window import Span

SPANS = Span.sliding("1m"), Span.sliding("5m")


def engine_for(classes=2, weighted=False, **caps):
    return Engine(Plan(Layout(classes, weighted=weighted), SPANS, ("country",), **caps))


def column(values):
    names, codes = np.unique(values, return_inverse=True)
    return Categories(codes, names.tolist())


def draw_rows(rng, count, around_ms, classes=2, weighted=False):
    """Some are late for one window or both, and some early. Scores repeat, so that rows share cells."""
    scores = rng.dirichlet(np.ones(classes), 4)[rng.integers(4, size=count)]
    return Rows(
        scores[:, 1:] if classes == 2 else scores,
        around_ms + rng.choice([1, 1, 10], count) * rng.integers(-40_000, 10_000, count),
        column(rng.choice(["a", "b", "c"], count)),
        (column(rng.choice(["de", "fr", ""], count)),),
        rng.choice([0, 0.1, 1, 3.7, 1e9], count) if weighted else None,
    )


def rows_at(time_ms, versions, countries=None):
    countries = countries or ["de"] * len(versions)
    return Rows(
        np.full((len(versions), 1), 0.7), np.full(len(versions), time_ms), column(versions), (column(countries),)
    )


def contents(engine):
    """Count, weight and squared weight, by (window, series, scored class, bin, predicted class)."""
    found = {}
    for span in SPANS:
        for series in engine.series.ids:
            cells = engine.cells(series, span.name)
            keys = zip(cells.scored.tolist(), cells.bins.tolist(), cells.predicted.tolist(), strict=True)
            for key, *measures in zip(keys, cells.counts, cells.weights, cells.squares, strict=True):
                found[span.name, tuple(series), *key] = measures
    return found


def recount(rows, now_ms):
    found = defaultdict(lambda: np.zeros(3))
    versions, countries = ([each.names[code] for code in each.codes] for each in (rows.versions, rows.segments[0]))
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    for span in SPANS:
        end_ms = now_ms - now_ms % span.pane_ms + span.pane_ms
        for row in np.flatnonzero((end_ms - span.length_ms <= rows.times_ms) & (rows.times_ms < end_ms)):
            scores, weight = rows.scores[row], weights[row]
            predicted = int(scores[0] >= 0.5 if len(scores) == 1 else scores.argmax())
            for scored, bin_ in enumerate(bin_of(scores).tolist()):
                whole, segment = (versions[row], "", ""), (versions[row], "country", countries[row])
                found[span.name, whole, scored, bin_, predicted] += 1, weight, weight**2
                found[span.name, segment, scored, coarsened(bin_), predicted] += 1, weight, weight**2
    return found


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    assert np.array([found[key] for key in expected]) == pytest.approx(np.array(list(expected.values())), rel=1e-8)
