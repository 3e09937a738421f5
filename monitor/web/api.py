"""The read-only JSON API. Each path is a function from the monitor's present and past to a document."""

import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from core.causes.asking import explain
from core.checks.reading import Reading
from core.evaluation import Evaluation
from core.times import iso_time
from monitor.history.api import firings_document, history_document
from monitor.history.selection import Query
from monitor.page.detail import detail
from monitor.page.overview import overview
from monitor.page.timeline import Timeline, incidents
from monitor.running.snapshot import Snapshot
from monitor.web.messages import Refusal, parameters

_SERIES = "model", "version", "window"
_RECENT = 300  # evaluations, where no time is given
_PAGE, _MOST_PAGES = 2000, 5


class Asked(NamedTuple):
    query: Query
    snapshot: Snapshot
    state: Path


def _status(asked: Asked) -> dict[str, Any]:
    model, snapshot = parameters(asked.query, optional=["model"]).get("model"), asked.snapshot
    whole = [each for each in snapshot.evaluations if model in (None, each.model) and not each.series.segment]
    if model is not None and not whole:
        raise Refusal(HTTPStatus.NOT_FOUND, f"there is no evaluation of model {model!r}")
    return {
        "evaluations": [each.to_json() for each in whole],
        "checks": [each.to_json() for each in snapshot.readings if model in (None, each.model)],
        "labels": {name: each._asdict() for name, each in snapshot.diagnoses.items() if model in (None, name)},
    }


def _overview(asked: Asked) -> dict[str, Any]:
    parameters(asked.query)
    return overview(asked.snapshot, time.monotonic() - asked.snapshot.taken_s)


def _model(asked: Asked) -> dict[str, Any]:
    return detail(*_current(asked.snapshot, parameters(asked.query, _SERIES)))


def _causes(asked: Asked) -> dict[str, Any]:
    chosen = parameters(asked.query, _SERIES, ["metric"])
    evaluation, _, readings = _current(asked.snapshot, chosen)
    if evaluation.scene is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"model {evaluation.model!r} has no `segments` or `features`")
    metric, known = chosen.get("metric"), evaluation.scene.explainable
    metric = f"estimated_{metric}" if f"estimated_{metric}" in known else metric
    if metric not in (None, *known):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"cannot explain {metric!r}: choose from {', '.join(known)}")
    found = explain(evaluation, readings, metric)
    assert found is not None
    return {"end": iso_time(evaluation.end_ms), **found.to_json()}


def _timeline(asked: Asked) -> dict[str, Any]:
    chosen = parameters(asked.query, [*_SERIES, "metric"], ["since"])
    current, _, readings = _current(asked.snapshot, chosen)
    past, is_cut = _past(asked.state, asked.query)
    timeline = Timeline(current.window)
    for evaluation in *past, current.to_json():
        timeline.add(evaluation)
    firings = firings_document(asked.state, {name: asked.query[name] for name in ("model", "version")})["firings"]
    found = incidents(firings, (each.to_json() for each in readings))
    return timeline.to_json([chosen["metric"]]) | {"incidents": found, "cut": is_cut}


def _current(snapshot: Snapshot, chosen: Mapping[str, str]) -> tuple[Evaluation, list[Evaluation], list[Reading]]:
    """A version's evaluation in one window, those of its segments, and its checks."""
    key = model, version, window = tuple(chosen[name] for name in _SERIES)
    found = [each for each in snapshot.evaluations if (each.model, each.series.version, each.window) == key]
    whole = next((each for each in found if not each.series.segment), None)
    if whole is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"model {model!r} has no version {version!r} with a window {window!r}")
    readings = [each for each in snapshot.readings if (each.model, each.version) == (model, version)]
    return whole, [each for each in found if each.series.segment], readings


def _past(state: Path, query: Query) -> tuple[list[dict[str, Any]], bool]:
    """Every evaluation, since a sample would miss dips; and whether older ones that were asked for are left out."""
    if "since" not in query:
        return history_document(state, {**query, "limit": [str(_RECENT)]})["evaluations"], False
    past, query = list[dict[str, Any]](), {**query, "limit": [str(_PAGE)]}
    for _ in range(_MOST_PAGES):
        page = history_document(state, query)
        past = page["evaluations"] + past
        if not page["next"]:
            break
        query = {**query, "cursor": [page["next"]]}
    return past, bool(page["next"])


Answer = Callable[[Asked], dict[str, Any]]

# The two are rationed apart, so that no search of the history keeps a reader from the models' health.
OF_PRESENT: dict[str, Answer] = {
    "/api/status": _status,
    "/api/overview": _overview,
    "/api/model": _model,
    "/api/causes": _causes,
}
OF_PAST: dict[str, Answer] = {
    "/api/timeline": _timeline,
    "/api/history": lambda asked: history_document(asked.state, asked.query),
    "/api/firings": lambda asked: firings_document(asked.state, asked.query),
}
