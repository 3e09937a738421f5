"""`ModelXRay`, with the names of its counterpart in ml_insights."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from core.bins import Floats, Ints
from core.errors import InputError
from monitor.spline_calibrator import SplineCalibrator
from monitor.xray.curves import Dependence, Scale, trace_curves
from monitor.xray.figures import effects_figure
from monitor.xray.grids import Grid, grid_of
from monitor.xray.panels import Panel, dependence_figure
from monitor.xray.path import PredictionPath, find_path
from monitor.xray.response import Response
from monitor.xray.tables import cells_of, plain, position_of, table_of

_MOST_PREDICTIONS = 250_000_000  # 2 GB of curves
_BATCH_ROWS, _BATCH_CELLS = 32_768, 2_000_000


class ModelXRay:
    """How a fitted model's prediction for each row of a table changes as one column at a time is varied.

    docs/xray.md explains each argument.

    >>> from sklearn.linear_model import LinearRegression
    >>> data = np.array([[0.0, 0.0], [1.0, 0.0], [2.0, 1.0]])
    >>> xray = ModelXRay(LinearRegression().fit(data, data @ [2, 9] + 1), data)
    >>> xray.results[0].grid, xray.results[0].mean.round(6)
    (array([0., 1., 2.]), array([4., 6., 8.]))
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        columns: Iterable[Hashable] | Hashable | None = None,
        resolution: int = 100,
        normalize_loc: str | int | None = None,
        pred_col_name: Hashable | None = None,
        pred_col_index: int | None = None,
        *,
        calibrator: SplineCalibrator | None = None,
        grids: Mapping[Hashable, Sequence[Any]] | None = None,
        batch_size: int | None = None,
    ) -> None:
        names = [] if columns is None else _listed(columns)
        table = self._table = table_of(data, names)
        self._grids = self._grids_for(names or table.names, _count("resolution", resolution, 2), grids)
        self._anchors = {name: _anchor(name, grid, normalize_loc) for name, grid in self._grids.items()}
        if batch_size is None:
            batch_size = max(1, min(_BATCH_ROWS, _BATCH_CELLS // len(table.names)))
        first_row, batch_size = table.copy(np.array([0]), {}), _count("batch_size", batch_size, 1)
        self._response = Response(model, first_row, pred_col_name, pred_col_index, calibrator, batch_size)
        self.predictions = self._response.of(table.rows, lambda rows: table.copy(rows, {}))
        self._curves = {name: trace_curves(table, self._response, grid) for name, grid in self._grids.items()}

    @cached_property
    def results(self) -> dict[Hashable, Dependence]:
        """Each column's grid, and its curves."""
        return {
            name: Dependence(self._grids[name].values, self._centred(name, curves, curves))
            for name, curves in self._curves.items()
        }

    def feature_effects(self, y_scaling: str = "none") -> dict[Hashable, Floats]:
        """By column, each row's highest prediction minus its lowest. The largest median comes first."""
        scale = self._scale(y_scaling)
        effects = {name: scale(each.max(axis=1)) - scale(each.min(axis=1)) for name, each in self._curves.items()}
        return dict(sorted(effects.items(), key=lambda item: (-np.median(item[1]), -item[1].mean())))

    def feature_effect_summary(self, *, num_features: int | None = 20, y_scaling: str = "none") -> Figure:
        """A box plot of the largest `feature_effects`."""
        most = None if num_features is None else _count("num_features", num_features, 1)
        return effects_figure(dict(list(self.feature_effects(y_scaling).items())[:most]), self._scale(y_scaling).label)

    def feature_dependence_plots(
        self,
        y_scaling: str = "none",
        show_base_points: bool = True,
        pts_selected: Sequence[int] | str = "sample",
        columns: Iterable[Hashable] | Hashable | None = None,
        num_pts: int = 30,
    ) -> Figure:
        """A panel for each column, with the curves of some rows and the mean of all."""
        names = list(self.feature_effects(y_scaling)) if columns is None else _listed(columns)
        if strays := [name for name in names if name not in self._curves]:
            raise InputError(f"there are no curves for {strays[0]!r}; those with some begin {list(self._curves)[:10]}")
        is_sample = isinstance(pts_selected, str) and pts_selected == "sample"
        rows = self._sample(_count("num_pts", num_pts, 0)) if is_sample else self._rows(pts_selected)
        scale = self._scale(y_scaling)
        panels = [self._panel(name, rows, scale, show_base_points) for name in names]
        return dependence_figure(panels, rows, scale.label + ", centred" * (self._anchors[names[0]] is not None))

    def explain_prediction_difference(
        self, index_1: int, index_2: int, tol: float = 0.03, *, max_steps: int = 20
    ) -> PredictionPath:
        """Turn one row into another, a column at a time, until at most `tol` of the difference is left."""
        if not isinstance(tol, Real) or not 0 <= tol < 1:
            raise InputError(f"tol must be at least 0 and less than 1, not {tol!r}")
        rows, max_steps = self._rows([index_1, index_2]), _count("max_steps", max_steps, 1)
        return find_path(self._table, self._response, rows, self.predictions[rows], tol, max_steps)

    def _grids_for(self, names: list[Hashable], resolution: int, given: Any) -> dict[Hashable, Grid]:
        if not isinstance(given := {} if given is None else given, Mapping):
            raise InputError("grids must be a dict of each column's values")
        if strays := [name for name in given if name not in names]:
            raise InputError(f"grids has {strays[0]!r}, which is not among the columns to vary")
        grids, predictions = {}, 0
        for name in names:
            grids[name] = grid_of(self._table, position_of(self._table, name), resolution, given.get(name))
            if (predictions := predictions + self._table.rows * len(grids[name])) > _MOST_PREDICTIONS:
                advice = "give a sample of the rows, fewer columns or a lower resolution"
                raise InputError(f"the curves would take more than {_MOST_PREDICTIONS:,} predictions: {advice}")
        return grids

    def _scale(self, name: str) -> Scale:
        return Scale.named(name, self._response, [self.predictions, *self._curves.values()])

    def _centred(self, name: Hashable, values: Floats, curves: Floats) -> Floats:
        return values if (anchor := self._anchors[name]) is None else values - curves[:, [anchor]]

    def _panel(self, name: Hashable, rows: Ints, scale: Scale, with_own: bool) -> Panel:
        grid, scaled = self._grids[name], scale(self._curves[name])
        curves = self._centred(name, scaled, scaled)
        own_values = cells_of(self._table, self._table.column(grid.position)[rows])
        own = self._centred(name, scale(self.predictions[rows, None]), scaled[rows])[:, 0] if with_own else None
        return Panel(name, grid, curves[rows], curves.mean(axis=0), own_values, own)

    def _sample(self, count: int) -> Ints:
        return np.sort(np.random.default_rng(0).choice(self._table.rows, min(count, self._table.rows), replace=False))

    def _rows(self, given: Any) -> Ints:
        count, rows = self._table.rows, [plain(row) for row in given] if _is_list(given) else [given]
        if strays := [row for row in rows if type(row) is not int or not -count <= row < count]:
            raise InputError(f"a row is given by its position, from 0 to {count - 1}, not as {strays[0]!r}")
        return np.array(rows, int) % count


def _is_list(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


def _listed(columns: Any) -> list[Hashable]:
    names = [plain(name) for name in columns] if _is_list(columns) else [columns]
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise InputError("columns must be the names of one or more columns")
    return names


def _count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def _anchor(name: Hashable, grid: Grid, location: Any) -> int | None:
    """The point of the grid at which curves are set to 0."""
    if location is None:
        return None
    if location in ("start", "end"):
        return 0 if location == "start" else max(len(grid.known) - 1, 0)
    if not isinstance(location, Integral) or not 0 <= int(location) < len(grid):
        places = f"a position among the {len(grid)} points of {name!r}"
        raise InputError(f"normalize_loc must be 'start', 'end' or {places}, not {location!r}")
    return int(location)
