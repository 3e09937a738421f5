import numpy as np
import pytest

from core.labels.settings import LabelPolicy
from core.rows import UNKNOWN
from tests.causes.world import COUNTRIES, Model, draw, reference_of


def taught(seed=1, misfit="jp", count=20_000, shown=lambda rows: rows.labels, policy=None, **kind):
    """The labels come when their rows have left the window, and their segments have expired."""
    model = Model(labels=LabelPolicy(is_joined=True, **policy or {}), **kind)
    rows = draw(seed, count, misfit=misfit, **kind)
    placed = model.take(rows)
    model.engine.advance(4 * 3_600_000)
    model.label(placed, shown(rows))
    return model


def error_in(model, rows, country, metric="accuracy"):
    """The estimate, and the truth."""
    own = rows[np.flatnonzero(rows.segments[0].codes == COUNTRIES.index(country))]
    is_right = model.engine.layout.decisions(own) == own.labels
    truth = np.average(is_right if metric == "accuracy" else own.labels, weights=own.weights)
    return model.evaluate(country).findings.estimated[metric], truth


def corrected(model):
    return [name for name in COUNTRIES if model.evaluate(name).is_corrected]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_segment_that_the_calibrator_does_not_fit_is_corrected_and_stays_so_after_a_restart(weighted):
    model, plain = Model(labels=LabelPolicy(is_joined=True), weighted=weighted), Model(weighted=weighted)
    model.engine.restore(taught(weighted=weighted).engine.stored())
    rows = draw(2, 20_000, 5, misfit="jp", weighted=weighted)
    model.take(rows), plain.take(rows)
    (estimate, truth), (blind, _) = (error_in(each, rows, "jp", "positive_rate") for each in (model, plain))
    assert abs(estimate.value - truth) < abs(blind.value - truth) / 3
    assert estimate.upper - estimate.lower > 1.1 * (blind.upper - blind.lower)


def test_one_class_of_many_is_corrected():
    model, rows = taught(classes=3), draw(2, 5000, 5, classes=3, misfit="jp")
    model.take(rows)
    assert "jp" in corrected(model)


def test_with_no_misfit_nothing_is_corrected():
    for seed in range(5):
        model = taught(seed, misfit=None, count=3000)
        model.take(draw(9, 500, 5))
        assert corrected(model) == []


def test_labels_that_may_be_biased_correct_nothing():
    model = taught(
        misfit=None, shown=lambda rows: np.where(rows.labels | (rows.segments[0].codes > 0), rows.labels, UNKNOWN)
    )
    model.take(draw(9, 500, 5))
    assert corrected(model) == []


def test_positives_alone_count_once_the_rest_are_known_to_be_negative():
    policy = {"positives_only": True, "maturity_ms": 7_200_000}
    model = taught(shown=lambda rows: np.where(rows.labels, 1, UNKNOWN), policy=policy)
    model.take(rows := draw(2, 20_000, 5, misfit="jp"))
    estimate, truth = error_in(model, rows, "jp", "positive_rate")
    assert estimate.value == pytest.approx(truth, abs=0.05)
    assert model.evaluate("jp").to_json()["corrected"]


def test_the_references_labels_correct_a_segment_before_any_others_come():
    model = Model(reference_of(draw(1, 4000, misfit="jp")))
    model.take(draw(2, 500))
    assert "jp" in corrected(model)
