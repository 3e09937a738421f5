"""ModelXRay's numbers, against scikit-learn's and against arithmetic."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor, VotingClassifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from monitor import InputError, ModelXRay, SplineCalibrator

RNG = np.random.default_rng(0)
ROWS = 120
X = RNG.normal(size=(ROWS, 3))
TARGET = X[:, 0] * X[:, 1] + X[:, 2]
BINARY = np.where(TARGET > 0, "yes", "no")
THREE = np.array(["low", "mid", "top"])[np.digitize(TARGET, [-0.5, 0.5])]
LINEAR = LinearRegression().fit(X, X @ [1, -5, 0])
LOGISTIC, MULTICLASS = LogisticRegression().fit(X, BINARY), LogisticRegression().fit(X, THREE)
FRAME = pd.DataFrame(
    {
        "float": np.where(RNG.random(ROWS) < 0.1, np.nan, X[:, 2]),
        "single": X[:, 0].astype("float32"),
        "count": RNG.integers(0, 1000, ROWS).astype("int16"),
        "flag": X[:, 1] > 0,
        "text": RNG.choice(["b", "a", None], ROWS),
        "size": pd.Categorical(RNG.choice(["S", "M", "L"], ROWS), ["S", "M", "L", "XL"], ordered=True),
    },
    index=RNG.integers(5, size=ROWS),
)
EXOTIC = FRAME.assign(
    nullable=pd.array(RNG.choice([1, 2, None], ROWS), "Int32"),
    maybe=pd.array(RNG.choice([True, False, None], ROWS), "boolean"),
    arrow=pd.array(RNG.choice([1.5, 2.5, None], ROWS), "double[pyarrow]"),
    code=pd.Categorical(RNG.choice([10, 9, None], ROWS)),
    mixed=np.array([1, "1", pd.NA] * (ROWS // 3), object),
    when=pd.date_range("2020-01-01", periods=ROWS, tz="Europe/Paris"),
    day=pd.date_range("2020-01-01", periods=ROWS).date,
    wait=pd.to_timedelta(np.arange(ROWS), "m"),
    empty=np.nan,
)


class Recorder:
    def __init__(self):
        self.seen = []

    def predict(self, rows):
        self.seen.append(rows)
        return np.zeros(len(rows))


def model_of(predict):
    return SimpleNamespace(predict=predict)


def pipeline(last):
    encoder = make_column_transformer((OneHotEncoder(), ["text", "size"]), remainder="passthrough")
    return make_pipeline(encoder, last)


def assert_equals_scikit_learn(xray, model, data, output=0, sign=1):
    for column, curves in xray.results.items():
        grid = pd.Series(curves.grid).fillna(np.nan).to_numpy()
        theirs = partial_dependence(model, data, [column], custom_values={column: grid}, kind="both", method="brute")
        np.testing.assert_allclose(curves.individual, sign * theirs["individual"][output], atol=1e-12)
        np.testing.assert_allclose(curves.mean, sign * theirs["average"][output], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "target", "options", "output", "sign"),
    [
        (RandomForestRegressor(3, random_state=0), TARGET, {}, 0, 1),
        (LinearRegression(), np.c_[TARGET, X[:, 0]], {"pred_col_index": 1}, 1, 1),
        (RandomForestClassifier(3, random_state=0), BINARY, {}, 0, 1),
        (LogisticRegression(), THREE, {"pred_col_name": "mid"}, 1, 1),
        (LogisticRegression(), THREE, {"pred_col_index": 0}, 0, 1),
        (LinearSVC(), BINARY, {"pred_col_name": "no"}, 0, -1),
        (LinearSVC(), THREE, {"pred_col_name": "top"}, 2, 1),
    ],
)
def test_curves_equal_scikit_learns(model, target, options, output, sign):
    xray = ModelXRay(model.fit(X, target), X, resolution=9, batch_size=500, **options)
    assert list(xray.results) == [0, 1, 2]
    assert_equals_scikit_learn(xray, model, X, output, sign)


def test_a_pipelines_curves_equal_scikit_learns():
    model = pipeline(RandomForestClassifier(3, random_state=0)).fit(FRAME, BINARY)
    xray = ModelXRay(model, FRAME, resolution=5)
    assert_equals_scikit_learn(xray, model, FRAME.astype({"count": float}))


def test_curves_on_scikit_learns_own_grid_equal_its():
    theirs = partial_dependence(LOGISTIC, X, [2], kind="individual")
    grid, curves = ModelXRay(LOGISTIC, X, 2, grids={2: theirs["grid_values"][0]}).results[2]
    np.testing.assert_array_equal(grid, theirs["grid_values"][0])
    np.testing.assert_allclose(curves, theirs["individual"][0], atol=1e-12)


@pytest.mark.parametrize(
    "grids", [None, {"single": [0.1], "count": [1.0, 2], "nullable": [7], "arrow": [3], "size": ["L"], "code": [9]}]
)
def test_names_and_types_reach_the_model_as_they_were(grids):
    model, data = Recorder(), EXOTIC.rename(columns={"flag": 7})
    xray = ModelXRay(model, data, resolution=4, grids=grids)
    xray.explain_prediction_difference(0, 2, tol=0)
    assert len(xray.feature_dependence_plots().layout.annotations) == data.shape[1]
    for rows in model.seen:
        pd.testing.assert_series_equal(rows.dtypes, data.dtypes)
        assert rows.index.is_unique


def test_an_arrow_table_gives_what_pandas_does():
    table, model = (
        pa.Table.from_pandas(FRAME, preserve_index=False),
        pipeline(RandomForestRegressor(2)).fit(FRAME, TARGET),
    )

    def predict(rows):
        assert rows.schema == table.schema
        return model.predict(rows.to_pandas())

    options = {"columns": ["float", "single", "count", "flag", "text"], "resolution": 4, "grids": {"single": [0, 0.1]}}
    arrow, pandas = ModelXRay(model_of(predict), table, **options), ModelXRay(model, FRAME, **options)
    for column, curves in pandas.results.items():
        np.testing.assert_array_equal(arrow.results[column].individual, curves.individual)
    assert arrow.explain_prediction_difference(0, 1) == pandas.explain_prediction_difference(0, 1)
    assert set(ModelXRay(model_of(predict), table, "size").results["size"].grid) == {"S", "M", "L"}


def test_an_array_of_objects_can_have_its_columns_named():
    data = np.array([[10, "a"], [9.5, None], [np.nan, "b"]], object)
    results = ModelXRay(model_of(lambda rows: rows[:, 1] == "b"), data, ["number", "letter"]).results
    assert results["number"].grid.tolist() == [9.5, 10, None]
    assert results["letter"].grid.tolist() == ["a", "b", None]
    assert results["letter"].mean.tolist() == [0, 1, 0]


def test_grids_are_the_columns_own_values_in_order_and_then_the_missing_one():
    grids = {name: each.grid for name, each in ModelXRay(Recorder(), EXOTIC, resolution=5).results.items()}
    assert grids["size"].tolist() == ["S", "M", "L"]
    assert grids["text"].tolist() == ["a", "b", None]
    assert grids["nullable"].tolist() == [1, 2, None]
    assert grids["mixed"].tolist() in ([1, "1", None], ["1", 1, None])
    assert len(grids["count"]) == 5 and set(grids["count"]) <= set(FRAME["count"])
    np.testing.assert_array_equal(grids["float"][[0, 4, 5]], [FRAME["float"].min(), FRAME["float"].max(), np.nan])


@pytest.mark.parametrize("column", ["when", "day", "wait"])
def test_times_can_be_given_as_a_grid(column):
    ModelXRay(model := Recorder(), EXOTIC, column, grids={column: [EXOTIC[column].iloc[7]]})
    assert set(model.seen[-1][column]) == {EXOTIC[column].iloc[7]}


def test_an_outlier_takes_one_point_and_rare_categories_give_way():
    data = pd.DataFrame({"amount": [*range(8), 10**18 + 1], "town": list("abzzzccde")})
    assert ModelXRay(Recorder(), data, resolution=3).results["amount"].grid.tolist() == [0, 4, 10**18 + 1]
    assert ModelXRay(Recorder(), data, resolution=2).results["town"].grid.tolist() == ["c", "z"]


@pytest.mark.parametrize(("width", "batch_size", "most_rows"), [(2, 7, 7), (2, None, 32_768), (200, None, 10_000)])
def test_batches_are_full_and_bounded(width, batch_size, most_rows):
    data = np.random.default_rng(0).random((20 if batch_size else 400, width))
    ModelXRay(model := Recorder(), data, 0, batch_size=batch_size)
    assert max(map(len, model.seen)) == most_rows


def test_a_model_that_overwrites_its_input_harms_nothing():
    data = X.copy()
    careless, careful = (make_pipeline(StandardScaler(copy=copy), LinearRegression()) for copy in (False, True))
    results = [ModelXRay(model.fit(X * 3, TARGET), data).results for model in (careless, careful)]
    np.testing.assert_allclose(results[0][2].individual, results[1][2].individual)
    np.testing.assert_array_equal(data, X)


@pytest.mark.parametrize(("location", "point"), [("start", 0), ("end", 3), (2, 2)])
def test_curves_can_be_centred(location, point):
    model = model_of(lambda rows: rows["float"].fillna(9) + rows["single"])
    raw, centred = (ModelXRay(model, FRAME, "float", 4, at).results["float"].individual for at in (None, location))
    np.testing.assert_allclose(centred, raw - raw[:, [point]])


@pytest.mark.parametrize("positive", ["yes", "no"])
@pytest.mark.parametrize("followed", ["yes", "no"])
def test_a_binary_calibrator_is_matched_by_class(positive, followed):
    scores = LOGISTIC.predict_proba(X)[:, int(positive == "yes")]
    calibrator = SplineCalibrator(positive=positive).fit(scores, BINARY)
    raw = ModelXRay(LOGISTIC, X, 2, 5, pred_col_name=positive).results[2].individual
    expected = calibrator.calibrate(raw.ravel()).reshape(raw.shape)
    curves = ModelXRay(LOGISTIC, X, 2, 5, pred_col_name=followed, calibrator=calibrator).results[2].individual
    np.testing.assert_allclose(curves, expected if followed == positive else 1 - expected, atol=1e-9)


def test_a_multiclass_calibrator_is_matched_by_class():
    scores = MULTICLASS.predict_proba(X)[:, [1, 2, 0]]
    calibrator = SplineCalibrator(classes=["mid", "top", "low"]).fit(scores, THREE)
    xray = ModelXRay(MULTICLASS, X, 0, 2, pred_col_name="low", calibrator=calibrator)
    np.testing.assert_allclose(xray.predictions, calibrator.calibrate(scores)[:, 2])


def test_a_linear_models_effects_are_its_slopes_times_the_ranges():
    effects = ModelXRay(LINEAR, X).feature_effects()
    assert list(effects) == [1, 0, 2]
    np.testing.assert_allclose(effects[1], 5 * np.ptp(X[:, 1]))
    effects = ModelXRay(LOGISTIC, X).feature_effects("logit2")
    np.testing.assert_allclose(effects[2], abs(LOGISTIC.coef_[0, 2]) * np.ptp(X[:, 2]) / np.log(2))


def test_certainty_lies_one_unit_of_log_odds_past_the_furthest_doubt():
    model = SimpleNamespace(predict_proba=lambda rows: rows[:, 0])
    effects = ModelXRay(model, np.array([[0], [0.5], [0.9], [1]])).feature_effects("logit")
    np.testing.assert_allclose(effects[0], 2 * (np.log(9) + 1))


def test_each_step_of_a_path_is_the_largest_move_left():
    data = np.random.default_rng(1).normal(size=(2, 6))
    model = model_of(lambda rows: np.sin(rows @ np.arange(1, 7)) + rows[:, 0] * rows[:, 3])
    path, row = ModelXRay(model, data, batch_size=4).explain_prediction_difference(0, -1, tol=0), data[0]
    assert len(path.steps) == 6
    for step in path.steps:
        trials = np.where(np.eye(6, dtype=bool), data[1], row)
        changes = model.predict(trials) - model.predict(row[None])
        assert step.column == abs(changes).argmax() and (step.before, step.after) == tuple(data[:, step.column])
        assert step.change == pytest.approx(changes[step.column])
        row = trials[step.column]
    assert [path.start, path.end] == pytest.approx(model.predict(data)) and path.remainder == 0


@pytest.mark.parametrize(("options", "steps"), [({}, 2), ({"tol": 0.5}, 1), ({"tol": 0}, 3), ({"max_steps": 1}, 1)])
def test_a_path_adds_up_wherever_it_stops(options, steps):
    data = np.array([[-1, -90, -9, 5, np.nan], [0, 0, 0, 5, np.nan]])
    path = ModelXRay(model_of(lambda rows: rows[:, :3].sum(axis=1)), data).explain_prediction_difference(
        0, 1, **options
    )
    assert [step.column for step in path.steps] == [1, 2, 0][:steps]
    assert set(path.other_columns) == set([1, 2, 0][steps:])
    assert path.start + sum(step.change for step in path.steps) + path.remainder == path.end == 0


def test_a_path_reads_as_a_table():
    data = pd.DataFrame({"plan": [None, "gold"], "rate": [1.00001, 1.00002]})
    xray = ModelXRay(model_of(lambda rows: 2 * rows["plan"].notna() + (rows["rate"] > 1.000015)), data)
    lines = [" ".join(line.split()) for line in str(xray.explain_prediction_difference(0, 1)).splitlines()]
    assert lines == ["Prediction", "Row 0 0", "plan: (missing) → gold +2 2", "rate: 1.00001 → 1.00002 +1 3", "Row 1 3"]
    assert not xray.explain_prediction_difference(1, 1).steps


OF_BOOLEANS = SplineCalibrator().fit(LOGISTIC.predict_proba(X), BINARY == "yes")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": [[1, 2, 3]]}, "not list"),
        ({"data": X[0]}, "shape"),
        ({"data": X[:0]}, "empty"),
        ({"data": FRAME[["flag", "flag"]]}, "same name"),
        ({"data": X[:, :2]}, "predict failed.*2 features"),
        ({"data": pd.DataFrame({"tags": [["a"], ["b"]]})}, "'tags' holds lists"),
        ({"data": np.arange(20_000.0)[:, None], "resolution": 20_000}, "sample of the rows"),
        ({"data": FRAME, "columns": ["flot"]}, "no column 'flot'"),
        ({"data": FRAME, "grids": {"count": [0.5]}}, "int16, cannot hold"),
        ({"data": FRAME, "grids": {"count": [10**6]}}, "int16, cannot hold"),
        ({"data": FRAME, "grids": {"text": ["z"]}}, "'z', which is not in"),
        ({"columns": ["a"]}, "a name for each of its 3"),
        ({"columns": []}, "one or more columns"),
        ({"grids": [1]}, "must be a dict"),
        ({"grids": {5: [1]}}, "grids has 5"),
        ({"grids": {0: []}}, "one or more values"),
        ({"grids": {0: ["1"]}}, "finite numbers"),
        ({"resolution": 1}, "resolution must"),
        ({"batch_size": 0.5}, "batch_size must"),
        ({"normalize_loc": 100}, "normalize_loc must"),
        ({"model": "model.pkl"}, "str has none"),
        ({"model": LogisticRegression()}, "not fitted"),
        ({"model": VotingClassifier([("one", LOGISTIC)]).fit(X, BINARY)}, "only labels"),
        ({"model": model_of(lambda rows: rows[:, 0] * np.nan)}, "gave nan"),
        ({"model": model_of(lambda rows: [1])}, "gave shape"),
        ({"model": model_of(lambda rows: rows)}, "3 outputs"),
        ({"model": MULTICLASS}, r"which of the classes \['low', 'mid', 'top'\]"),
        ({"model": LOGISTIC, "pred_col_name": "Yes"}, "not among"),
        ({"model": LOGISTIC, "pred_col_index": 2}, "from 0 to 1"),
        ({"model": LOGISTIC, "pred_col_name": "no", "pred_col_index": 0}, "not both"),
        ({"pred_col_name": "yes"}, "regressor"),
        ({"calibrator": OF_BOOLEANS}, "needs a classifier"),
        ({"model": LOGISTIC, "calibrator": SplineCalibrator()}, "fitted SplineCalibrator"),
        ({"model": LOGISTIC, "calibrator": OF_BOOLEANS}, r"classes \[False, True\]"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ModelXRay(**{"model": LINEAR, "data": X} | arguments)


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("feature_effects", {"y_scaling": "log"}, "must be one of"),
        ("feature_effect_summary", {"y_scaling": "logit"}, "for probabilities"),
        ("feature_effect_summary", {"num_features": -1}, "num_features must"),
        ("feature_dependence_plots", {"columns": [1]}, "no curves for 1"),
        ("feature_dependence_plots", {"pts_selected": [True]}, "by its position"),
        ("explain_prediction_difference", {"index_1": 0, "index_2": ROWS}, "from 0 to 119"),
        ("explain_prediction_difference", {"index_1": 0, "index_2": 1, "tol": 3}, "tol must"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(method, arguments, cause):
    with pytest.raises(InputError, match=cause):
        getattr(ModelXRay(LINEAR, X, 0, 2), method)(**arguments)


def test_it_is_imported_late_and_needs_no_pandas():
    program = """
import sys, monitor
assert not {"numpy", "plotly", "monitor.xray"} & set(sys.modules)
class NoPandas:
    def find_spec(name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas)
import numpy, types
monitor.ModelXRay(types.SimpleNamespace(predict=lambda rows: rows[:, 0]), numpy.eye(2)).feature_dependence_plots()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
