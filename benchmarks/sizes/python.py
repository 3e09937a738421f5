"""The Python API."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.sizes.costs import Case, Cost, cost_of, in_fresh_process
from benchmarks.sizes.inputs import draw_outcomes, draw_predictions, feature_names
from monitor import ModelXRay, SplineCalibrator, estimate

_TRAINING_ROWS = 2_000


def of_scores(rows: int = 50_000, classes: int = 2) -> dict[str, Cost]:
    (scores, labels), calibrator = draw_outcomes(rows, classes), SplineCalibrator()
    reference = dict(zip(("reference_scores", "reference_labels"), draw_outcomes(rows // 5, classes, 1), strict=True))
    return {
        "SplineCalibrator.fit": cost_of(calibrator.fit, scores, labels),
        "calibrate": cost_of(calibrator.calibrate, scores),
        "estimate": cost_of(estimate, scores, labels=labels, **reference),
    }


def of_xray(rows: int = 200, columns: int = 8, resolution: int = 30, varied: int | None = None) -> dict[str, Cost]:
    """The model's own share of the curves is also timed apart: no caller can make it less."""
    numbers = feature_names(columns - 1)
    table = draw_predictions(_TRAINING_ROWS + rows, features=len(numbers))[["shop", *numbers]]
    labels = np.log1p(table[numbers]).sum(axis=1) > 0.8 * len(numbers)
    encoder = make_column_transformer((OrdinalEncoder(), ["shop"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, HistGradientBoostingClassifier(max_iter=20, random_state=0))
    model, made = _Timed(pipeline.fit(table[rows:], labels[rows:]).predict_proba), list[ModelXRay]()
    _draw(ModelXRay(pipeline, table[:2], "shop"))  # plotly loads much of itself on first use
    curves = cost_of(lambda: made.append(ModelXRay(model, table[:rows], table.columns[:varied], resolution)))
    return {
        "curves": curves,
        "of which not the model's": Cost(curves.seconds - model.seconds, curves.cpu_s - model.cpu_s, curves.peak_mb),
        "path": cost_of(lambda: made[0].explain_prediction_difference(0, 1, tol=0, max_steps=7).plot().to_json()),
        "figures": cost_of(_draw, made[0]),
    }


class _Timed:
    def __init__(self, predict: Callable[[pd.DataFrame], object]) -> None:
        self._predict, self.seconds, self.cpu_s = predict, 0.0, 0.0

    def predict_proba(self, rows: pd.DataFrame) -> object:
        started_s, started_cpu_s = time.perf_counter(), time.process_time()
        probabilities = self._predict(rows)
        self.seconds += time.perf_counter() - started_s
        self.cpu_s += time.process_time() - started_cpu_s
        return probabilities


def _draw(xray: ModelXRay) -> None:
    xray.feature_dependence_plots().to_json()
    xray.feature_effect_summary().to_json()


def along(axis: str, measure: Callable[..., Mapping[str, Cost]]) -> Callable[[Path, int], Mapping[str, Cost]]:
    return lambda _folder, size: in_fresh_process(partial(measure, **{axis: size}))


CASES = [
    Case("arrays-rows", 500_000, "rows", along("rows", of_scores)),
    Case("arrays-classes", 3, "classes", along("classes", of_scores), least=3),
    Case("xray-rows", 500, "rows", along("rows", of_xray)),
    Case("xray-grid", 25, "points", along("resolution", partial(of_xray, rows=1_000)), least=2),
    Case("xray-columns", 15, "columns", along("columns", of_xray), least=2),
    Case("xray-width", 30, "columns, 8 varied", along("columns", partial(of_xray, rows=1_000, varied=8)), least=8),
]
