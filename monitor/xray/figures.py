"""The figures that have a line for each item: features' effects, and a path. Also the look that all figures share."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from plotly.graph_objects import Figure

from core.bins import Floats
from monitor.xray.text import literal, shown

INK, BLUE, ORANGE, RULE = "#1f2937", "#2b6cb0", "#d9730d", "#cbd2d9"

_LINE_PX = 36
_BOX_PERCENTILES = {"lowerfence": 5, "q1": 25, "median": 50, "q3": 75, "upperfence": 95}


class Move(NamedTuple):
    text: str
    change: float | None  # the two ends have none
    prediction: float


def figure_of(traces: Sequence[dict[str, Any]], title: str, subtitle: str, **layout: Any) -> Figure:
    heading = {"text": literal(title), "subtitle": {"text": subtitle}, "x": 0, "xref": "container"}
    heading |= {"y": 1, "yref": "container", "yanchor": "top", "pad": {"l": 24, "t": 24}}
    return Figure(traces, {"template": "plotly_white", "font": {"color": INK}, "title": heading, **layout})


def effects_figure(effects: Mapping[Hashable, Floats], label: str) -> Figure:
    percentiles = np.array([np.percentile(each, list(_BOX_PERCENTILES.values())) for each in effects.values()])
    box = {"type": "box", "orientation": "h", "y": np.arange(len(effects)), "hoverinfo": "x", "xhoverformat": ".4g"}
    box |= {"line": {"color": BLUE, "width": 1.5}, **dict(zip(_BOX_PERCENTILES, percentiles.T, strict=True))}
    subtitle = "Boxes hold half of the rows and mark the median; whiskers hold 90%"
    axis = {"title": {"text": literal(f"{label}: highest minus lowest, for each row")}, "rangemode": "tozero"}
    lines = _lines([shown(name, 48) for name in effects], axis)
    return figure_of([box], "How far each feature can move a prediction", subtitle, **lines)


def path_figure(moves: Sequence[Move], label: str) -> Figure:
    first, *steps, last = moves
    predictions = np.array([move.prediction for move in moves])
    changes = np.diff(predictions[:-1])
    bars = {"type": "bar", "orientation": "h", "width": 0.6, "base": predictions[:-2], "x": changes}
    bars |= {"y": 1 + np.arange(len(steps)), "marker": {"color": [BLUE if each >= 0 else ORANGE for each in changes]}}
    bars |= {"text": [f"{each:+.3g}" for each in changes], "textposition": "outside", "cliponaxis": False}
    bars |= {"hovertext": [f"to {step.prediction:.4g}" for step in steps], "hoverinfo": "text"}
    ends = {"x": predictions[[0, -1]], "y": [0, len(moves) - 1], "mode": "markers+text", "hoverinfo": "x"}
    ends |= {"text": [f" {end.prediction:.4g}" for end in (first, last)], "textposition": "middle right"}
    ends |= {"marker": {"color": INK, "size": 11}, "cliponaxis": False}
    margin = 0.12 * (np.ptp(predictions) or 1)
    axis = {"title": {"text": literal(label)}, "range": [predictions.min() - margin, predictions.max() + margin]}
    lines = _lines([move.text for move in moves], axis | {"zeroline": False})
    title = f"From {first.text.lower()} to {last.text.lower()}"
    subtitle = "Each change is made on top of those above it"
    return figure_of([bars, _joints(predictions[:-1]), ends], title, subtitle, **lines)


def _joints(predictions: Floats) -> dict[str, Any]:
    heights = np.arange(len(predictions))[:, None] + [0.3, 0.7, np.nan]
    line = {"color": INK, "width": 1}
    return {"x": predictions.repeat(3), "y": heights.ravel(), "mode": "lines", "line": line, "hoverinfo": "skip"}


def _lines(labels: Sequence[str], x_axis: dict[str, Any]) -> dict[str, Any]:
    """Lines are numbered, since plotly would merge labels that are alike and read some as numbers or dates."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [literal(label) for label in labels]}
    y_axis = {"range": [len(labels) - 0.5, -0.5], "showgrid": False, "zeroline": False, "ticklabelstandoff": 8}
    size = {"height": 150 + _LINE_PX * len(labels), "margin": {"t": 85, "b": 65, "r": 40}}
    return {"xaxis": x_axis, "yaxis": y_axis | ticks, "showlegend": False, **size}
