"""The figure of curves: a panel for each column, all on one vertical scale."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from plotly.colors import qualitative
from plotly.graph_objects import Figure

from core.bins import Floats, Ints
from monitor.xray.figures import BLUE, INK, RULE, figure_of
from monitor.xray.grids import Grid
from monitor.xray.tables import plain
from monitor.xray.text import MISSING, literal, shown

_ACROSS = 3
_PLOT_PX, _GAP_PX, _TOP_PX, _BOTTOM_PX = 220, 110, 150, 80
_LEGEND_LIFT_PX = 26
_GUTTER, _MISSING_SHARE = 0.035, 0.18
_MOST_TICKS = 12
_COLOURS = qualitative.D3[:5]  # more rows than these share one


@dataclass(frozen=True, eq=False)
class Panel:
    name: Hashable
    grid: Grid
    curves: Floats  # of the rows that are drawn
    mean: Floats  # of all rows
    own_values: list[Any]  # of the rows that are drawn, None where missing
    own_responses: Floats | None


class _Group(NamedTuple):
    name: str
    colour: str
    opacity: float
    members: Ints


class _Part(NamedTuple):
    """A stretch of a panel with its own horizontal axis. The missing value has no place among numbers."""

    axis: dict[str, Any]
    points: Ints  # which of the grid's
    xs: NDArray[Any]
    own_xs: list[Any]  # None for a row that lies elsewhere
    labels: list[str] | None = None  # of categories


def dependence_figure(panels: Sequence[Panel], rows: Ints, label: str) -> Figure:
    across = min(_ACROSS, len(panels))
    inner_px = math.ceil(len(panels) / across) * (_PLOT_PX + _GAP_PX) - _GAP_PX
    traces, titles, axes = [], [], {}
    for number, panel in enumerate(panels):
        left, width = number % across * (1 + _GUTTER) / across, (1 + _GUTTER) / across - _GUTTER
        top = 1 - number // across * (_PLOT_PX + _GAP_PX) / inner_px
        y = f"y{_suffix(number)}"
        axes[f"yaxis{y[1:]}"] = _y_axis(number, top, _PLOT_PX / inner_px, number % across == 0)
        titles.append(_title(panel.name, left, top))
        for side, (part, (start, stop)) in enumerate(_parts(panel)):
            x = f"x{_suffix(2 * number + side)}"
            place = {"domain": [left + start * width, min(left + stop * width, 1)], "anchor": y}
            axes[f"xaxis{x[1:]}"] = {"zeroline": False, "showline": True, "linecolor": RULE} | place | part.axis
            traces += [trace | {"xaxis": x, "yaxis": y} for trace in _traces(panel, part, rows)]
    has_dots = panels[0].own_responses is not None and len(rows) > 0
    subtitle = "One feature varies in each panel" + "; a dot is a row as it is" * has_dots
    size = {"height": inner_px + _TOP_PX + _BOTTOM_PX, "margin": {"t": _TOP_PX, "b": _BOTTOM_PX, "l": 60, "r": 30}}
    legend = {"orientation": "h", "x": 0, "y": 1 + _LEGEND_LIFT_PX / inner_px, "yanchor": "bottom"}
    legend |= {"tracegroupgap": 0}
    return figure_of(_named_once(traces), label, subtitle, annotations=titles, legend=legend, **size, **axes)


def _suffix(number: int) -> str:
    return str(number + 1) if number else ""


def _y_axis(number: int, top: float, height: float, is_labelled: bool) -> dict[str, Any]:
    place = {"domain": [max(top - height, 0), top], "anchor": f"x{_suffix(2 * number)}"}
    return place | {"matches": "y" if number else None, "showticklabels": is_labelled, "hoverformat": ".4g"}


def _title(name: Hashable, left: float, top: float) -> dict[str, Any]:
    place = {"x": left, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    texts = {"text": literal(shown(name, 26)), "hovertext": literal(shown(name, 120))}
    return place | texts | {"showarrow": False, "font": {"size": 12, "weight": "bold"}}


def _parts(panel: Panel) -> list[tuple[_Part, tuple[float, float]]]:
    """Each with the share of the panel's width that it spans."""
    grid = panel.grid
    if grid.is_categorical or not len(grid.known):
        return [(_categories(panel, np.arange(len(grid))), (0, 1))]
    if not grid.has_missing:
        return [(_quantities(panel), (0, 1))]
    missing = _categories(panel, np.array([len(grid) - 1]))
    return [(_quantities(panel), (0, 0.95 - _MISSING_SHARE)), (missing, (1 - _MISSING_SHARE, 1))]


def _quantities(panel: Panel) -> _Part:
    xs = np.array([_coordinate(value) for value in panel.grid.known])
    points = np.argsort(xs, kind="stable")
    own_xs = [None if value is None else _coordinate(value) for value in panel.own_values]
    axis = {"nticks": 4 if xs.dtype.kind == "U" else 5, "tickangle": 0}
    unit = {"ticksuffix": " s"} if _is_duration(panel.grid.known[0]) else {}
    return _Part(axis | unit, points, xs[points], own_xs)


def _is_duration(value: Any) -> bool:
    return isinstance(value, np.timedelta64 | timedelta)


def _coordinate(value: Any) -> Any:
    """A time as text that plotly reads, a duration in seconds, or a number."""
    if isinstance(value, np.datetime64 | date):
        return str(value)
    if _is_duration(value):
        return np.timedelta64(value) / np.timedelta64(1, "s")
    return float(value)


def _categories(panel: Panel, points: Ints) -> _Part:
    """They are numbered, since plotly would merge labels that are alike and read some as numbers or dates."""
    values = [plain(panel.grid.known[point]) if point < len(panel.grid.known) else None for point in points]
    places, ticked = {value: x for x, value in enumerate(values)}, range(len(values))
    ticked = ticked[:: -math.ceil(len(values) / _MOST_TICKS)][::-1]  # from the end, where the missing value is
    texts = [literal(shown(values[x], 16)) for x in ticked]
    axis = {"tickvals": list(ticked), "ticktext": texts, "range": [-0.5, len(values) - 0.5], "showgrid": False}
    axis |= {"tickangle": 0} if texts == [MISSING] else {"autotickangles": [0, 35, 60]}
    own_xs = [places.get(value) for value in panel.own_values]
    return _Part(axis, points, np.arange(len(values)), own_xs, [literal(shown(value, 80)) for value in values])


def _groups(rows: Ints) -> list[_Group]:
    if len(rows) > len(_COLOURS):
        return [_Group(f"{len(rows):,} rows", BLUE, max(0.1, min(0.5, 1.6 / len(rows) ** 0.5)), np.arange(len(rows)))]
    return [_Group(f"Row {row}", _COLOURS[member], 0.9, np.array([member])) for member, row in enumerate(rows)]


def _traces(panel: Panel, part: _Part, rows: Ints) -> Iterator[dict[str, Any]]:
    for group in _groups(rows):
        yield _curves(panel.curves[group.members][:, part.points], part, group)
        members = [member for member in group.members if part.own_xs[member] is not None]
        if panel.own_responses is not None and members:
            dots = {"x": [part.own_xs[member] for member in members], "y": panel.own_responses[members]}
            dots |= {"hovertext": [f"Row {rows[member]}" for member in members], "hoverinfo": "x+y+text"}
            marker = {"color": group.colour, "size": 6, "line": {"color": "white", "width": 0.5}}
            yield dots | {"mode": "markers", "marker": marker, "legendgroup": group.name}
    mean = {"name": "Mean of all rows", "legendgroup": "mean", "x": part.xs, "y": panel.mean[part.points]}
    if part.labels is None and len(part.xs) > 1:
        yield mean | {"mode": "lines", "line": {"color": INK, "width": 3}, "hoverinfo": "x+y"}
    else:
        marker = _dash(INK, 3, min(24, 220 / len(part.xs)))
        yield mean | {"mode": "markers", "marker": marker, "hovertext": part.labels, "hoverinfo": "y+text"}


def _curves(curves: Floats, part: _Part, group: _Group) -> dict[str, Any]:
    """One trace for all, broken after each curve."""
    xs = np.tile(np.append(part.xs, part.xs[-1]), len(curves))
    ys = np.pad(curves, [(0, 0), (0, 1)], constant_values=np.nan).ravel()
    trace = {"name": group.name, "legendgroup": group.name, "x": xs, "y": ys, "opacity": group.opacity}
    trace |= {"hoverinfo": "y+name" if len(curves) == 1 else "skip", "line": {"color": group.colour, "width": 1.2}}
    return trace | ({"mode": "lines"} if len(part.xs) > 1 else {"mode": "markers", "marker": _dash(group.colour, 1.2)})


def _dash(colour: str, thickness: float, length: float = 16) -> dict[str, Any]:
    return {"symbol": "line-ew", "size": length, "line": {"color": colour, "width": thickness}}


def _named_once(traces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    firsts = {trace["name"]: trace for trace in reversed(traces) if "name" in trace}
    return [trace | {"showlegend": "name" in trace and firsts[trace["name"]] is trace} for trace in traces]
