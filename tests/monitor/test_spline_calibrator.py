import doctest

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from core.errors import InputError
from core.spline_settings import SOLVERS, SplineSettings
from monitor import spline_calibrator
from monitor.spline_calibrator import SplineCalibrator

RNG = np.random.default_rng(0)
SCORES = expit(RNG.normal(0, 1.5, 8000))
CHANCES = expit(0.5 * logit(SCORES) + np.sin(1.5 * logit(SCORES)))  # it dips on each side
LABELS = (RNG.random(8000) < CHANCES).astype(int)
GRID = np.linspace(0.03, 0.97, 95)


def fitted(**options):
    return SplineCalibrator(**options).fit(SCORES, LABELS)


def test_the_docstring_example_runs():
    result = doctest.testmod(spline_calibrator)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("shape", [lambda s: s, lambda s: s[:, None], lambda s: np.c_[1 - s, s]])
def test_binary_scores_come_back_in_their_shape(shape):
    calibrator = SplineCalibrator().fit(shape(SCORES), LABELS)
    expected = fitted().calibrate(GRID)
    assert calibrator.transform(shape(GRID)) == pytest.approx(shape(expected))
    assert calibrator.predict_proba(shape(GRID)) == pytest.approx(np.c_[1 - expected, expected])
    assert calibrator.calibrate(shape(GRID[:0])).shape == shape(GRID[:0]).shape
    assert calibrator.calibrate(0.03) == pytest.approx(expected[0])


def test_multiclass_repairs_overconfidence_in_any_column_order():
    rng = np.random.default_rng(1)
    logits = rng.normal(size=(6000, 3))
    truth, scores = softmax(logits, axis=1), softmax(3 * logits, axis=1)
    labels = np.array(["cat", "dog", "eel"])[rng.multinomial(1, truth).argmax(axis=1)]
    calibrator = SplineCalibrator().fit(pd.DataFrame(scores), pd.Series(labels))
    assert list(calibrator.classes_) == ["cat", "dog", "eel"] and len(calibrator.knots_) == 3
    assert log_loss(labels, calibrator.calibrate(scores)) < log_loss(labels, truth) + 0.005 < log_loss(labels, scores)
    assert np.mean(calibrator.predict(scores) == calibrator.classes_[truth.argmax(axis=1)]) > 0.95
    backwards = SplineCalibrator(classes=["eel", "dog", "cat"]).fit(scores[:, ::-1], labels)
    assert backwards.calibrate(scores[:, ::-1])[:, ::-1] == pytest.approx(calibrator.calibrate(scores))


@pytest.mark.parametrize("names", [(1, 2), (2, 1), ("ok", "fraud"), (-1, 1), ("0", "1")])
def test_an_ambiguous_positive_class_is_asked_for(names):
    labels = pd.Series(np.array(names)[LABELS], dtype="category")
    with pytest.raises(InputError, match="positive="):
        SplineCalibrator().fit(SCORES, labels)
    calibrator = SplineCalibrator(positive=names[1]).fit(SCORES, labels)
    assert tuple(calibrator.classes_) == names
    assert calibrator.calibrate(GRID) == pytest.approx(fitted().calibrate(GRID))


@pytest.mark.parametrize("kind", [bool, float, "Int64", "boolean"])
def test_zero_and_one_need_no_positive(kind):
    calibrator = SplineCalibrator().fit(pd.Series(SCORES), pd.Series(LABELS).astype(kind))
    assert calibrator.calibrate(list(GRID)) == pytest.approx(fitted().calibrate(GRID))


def test_it_works_with_scikit_learn_tools():
    assert set(SplineCalibrator().get_params()) == {"positive", "classes", *vars(SplineSettings())}
    with pytest.raises(NotFittedError):
        clone(fitted(monotone=True)).calibrate(GRID)
    search = GridSearchCV(SplineCalibrator(), {"n_knots": [2, 20]}, scoring="neg_log_loss", cv=2)
    assert search.fit(SCORES, LABELS).best_params_ == {"n_knots": 20}


def test_doubling_the_positives_weight_doubles_the_odds():
    weighted = SplineCalibrator().fit(SCORES, LABELS, sample_weight=1 + LABELS)
    assert np.median(logit(weighted.calibrate(GRID)) - logit(fitted().calibrate(GRID))) == pytest.approx(0.69, abs=0.03)


@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize("options", [{}, {"monotone": True}, {"penalty": "l1"}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_solver_finds_the_same_curve(solver, options):
    options = {"strengths": [1.0], "n_knots": 10, "max_iter": 5000, "tol": 1e-10, **options}
    assert fitted(solver=solver, **options).calibrate(GRID) == pytest.approx(
        fitted(**options).calibrate(GRID), abs=2e-3
    )


def test_l1_bends_in_few_places():
    def straight_share(penalty):
        slopes = fitted(penalty=penalty, strengths=[1.0]).calibrator_.curves[0].coefficients[1:]
        return np.mean(np.abs(np.diff(slopes)) < 0.01)

    assert straight_share("l1") > 0.5 > 0.2 > straight_share("l2")


def test_monotone_never_falls_where_the_free_fit_does():
    everywhere = expit(np.linspace(-40, 40, 9999))
    assert np.diff(fitted().calibrate(everywhere)).min() < -1e-4
    assert np.diff(fitted(monotone=True).calibrate(everywhere)).min() > -1e-12


def test_knots():
    ends = [SCORES.min(), SCORES.max()]
    assert len(fitted(n_knots=7).knots_) == 7
    assert fitted(n_knots=7).knots_[[0, -1]] == pytest.approx(ends, rel=0.01)
    inner = fitted(n_knots=7, endpoint_knots=False).knots_
    assert len(inner) == 7 and 0.05 < inner[0] < inner[-1] < 0.95
    assert fitted(n_knots=0, added_knots=np.array([0.7, 0.2, 0.4])).knots_ == pytest.approx([0.2, 0.4, 0.7])
    assert fitted(n_knots=2, added_knots=[0.4]).knots_ == pytest.approx([ends[0], 0.4, ends[1]], rel=0.01)


@pytest.mark.parametrize("folds", [None, 4])
def test_cross_validation_takes_the_better_strength_and_ties_go_to_the_smoother(folds):
    assert fitted(strengths=[1, 1e6], folds=folds).strength_ == 1
    assert fitted(strengths=[1, 1e6], folds=folds, tie_tolerance=1e9).strength_ == 1e6
    honest = np.random.default_rng(2).random(8000) < SCORES
    assert SplineCalibrator(strengths=[1e-5, 1e3], folds=folds, tie_tolerance=0).fit(SCORES, honest).strength_ == 1e3


def test_the_seed_decides_the_folds():
    def strengths():
        calibrators = (SplineCalibrator(folds=2, random_state=seed, tie_tolerance=0) for seed in range(5))
        return [calibrator.fit(SCORES[:400], LABELS[:400]).strength_ for calibrator in calibrators]

    first = strengths()
    assert first == strengths() and len(set(first)) > 1


@pytest.mark.parametrize("solver", ["newton", "L-BFGS-B"])
def test_the_iteration_limit_warns(solver):
    with pytest.warns(ConvergenceWarning):
        fitted(solver=solver, max_iter=1, strengths=[1])


def test_a_loose_tolerance_stops_sooner():
    loose, tight = (log_loss(LABELS, fitted(tol=tol, strengths=[1]).calibrate(SCORES)) for tol in (1e6, 1e-6))
    assert loose > tight + 1e-4


def test_the_unity_prior_pulls_toward_the_scores():
    assert fitted(unity_prior_weight=1e7, unity_prior_grid_size=500).calibrate(GRID) == pytest.approx(GRID, abs=0.005)
    ends_only = fitted(unity_prior_weight=1e7, unity_prior_grid_size=2)
    assert np.abs(ends_only.calibrate(GRID) - GRID).max() > 0.1
    off = fitted(unity_prior=False, unity_prior_weight=1e7)
    assert off.calibrate(GRID) == pytest.approx(fitted(unity_prior_weight=0).calibrate(GRID))


@pytest.mark.parametrize(("log_odds", "scale"), [(True, logit), (False, lambda scores: scores)])
def test_the_smoothest_fit_is_straight_on_the_chosen_scale(log_odds, scale):
    slopes = np.diff(logit(fitted(log_odds=log_odds, strengths=[1e9]).calibrate(GRID))) / np.diff(scale(GRID))
    assert slopes == pytest.approx(slopes[0], rel=1e-3)


def test_epsilon():
    zero, small, edge, inside = fitted(epsilon=0.1).calibrate([0, 0.05, 0.1, 0.2])
    assert zero == small == pytest.approx(edge) and edge != pytest.approx(inside)
    automatic = SplineCalibrator().fit(SCORES.round(2), LABELS)
    assert 0.001 < automatic.knots_[0] < 0.01 and 0.99 < automatic.knots_[-1] < 0.999


@pytest.mark.parametrize(
    "option",
    [
        {"penalty": "l3"},
        {"solver": "magic"},
        {"n_knots": 1},
        {"n_knots": 2.5},
        {"added_knots": [2]},
        {"added_knots": 0.5},
        {"strengths": []},
        {"strengths": [0]},
        {"folds": 1},
        {"tie_tolerance": -1},
        {"random_state": None},
        {"max_iter": 0},
        {"tol": 0},
        {"unity_prior_weight": float("nan")},
        {"unity_prior_grid_size": 1},
        {"epsilon": "auto"},
        {"monotone": "no"},
        {"positive": 7},
        {"classes": [0, 2]},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        fitted(**option)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((SCORES * 2, LABELS), r"in \[0, 1\]"),
        ((np.r_[np.nan, SCORES[1:]], LABELS), "one is nan"),
        ((["high"], [1]), "numbers"),
        ((np.c_[SCORES, SCORES], LABELS), "sum to 1"),
        ((np.c_[SCORES, SCORES, SCORES], LABELS), "2 classes, but the scores have 3"),
        ((SCORES, np.arange(8000) % 3), "3 classes, but the scores have 1"),
        ((SCORES, LABELS[1:]), "8000 rows"),
        ((SCORES, LABELS * 0), "every class"),
        ((SCORES, [None, *LABELS[1:]]), "missing"),
        ((SCORES, [np.nan, *LABELS[1:]]), "missing"),
        ((SCORES, LABELS, -SCORES), "not negative"),
        ((SCORES, LABELS, [1]), "sample_weight has shape"),
    ],
)
def test_bad_data_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        SplineCalibrator().fit(*arguments)
