"""One version's past in one window, thinned to what a chart can show. It is made from evaluations as JSON."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from heapq import nlargest
from math import ceil
from typing import Any

import numpy as np

from core.bins import Ints
from core.charts import BREAK, thinned
from core.durations import duration_ms
from core.evaluation import Status
from core.times import iso_time
from monitor.page.numbers import columns

STRETCHES = 200
_MOST_MARKS = 60  # of each kind
_MOST_INCIDENTS = 200

Json = Mapping[str, Any]


class Timeline:
    def __init__(self, window: str) -> None:
        self._window_ms = duration_ms(window)
        self._ends_ms = array("d")
        # By metric, flat: each point's place in `_ends_ms`, and then its values.
        self._estimated: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._realized: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._gaps: list[dict[str, Any]] = []
        self._calibrators: list[dict[str, Any]] = []
        self._status: str = Status.OK

    def __len__(self) -> int:
        return len(self._ends_ms)

    def add(self, evaluation: Json) -> None:
        """One that is no later than the last is ignored."""
        place, end_ms = len(self), _time_ms(evaluation["end"])
        if place and end_ms <= self._ends_ms[-1]:
            return
        self._note_gap(evaluation)
        self._ends_ms.append(end_ms)
        for name, found in evaluation["estimated"].items():
            self._estimated[name].extend((place, found["value"], found["lower"], found["upper"]))
        for name, value in evaluation.get("realized", {}).items():
            self._realized[name].extend((place, value))
        number = evaluation.get("calibrator")
        if number and not (self._calibrators and self._calibrators[-1]["number"] == number):
            self._calibrators.append({"at": evaluation["end"], "number": number})

    def to_json(self, metrics: Iterable[str] | None = None, stretches: int = STRETCHES) -> dict[str, Any]:
        changes = self._calibrators[1:]
        holes = [{"since": self._end(i - 1), "until": self._end(i), "status": "not_recorded"} for i in self._holes()]
        return {
            "evaluations": len(self),
            "span": [self._end(place) for place in (0, -1) if len(self)],
            "metrics": {
                name: {
                    "estimated": self._line(self._estimated[name], ("value", "lower", "upper"), stretches),
                    "realized": self._line(self._realized[name], ("value",), stretches),
                }
                for name in metrics or dict.fromkeys([*self._estimated, *self._realized])
            },
            "gaps": nlargest(_MOST_MARKS, self._gaps + holes, _length_ms),
            "calibrators": changes[:: max(1, ceil(len(changes) / _MOST_MARKS))],
        }

    def _note_gap(self, evaluation: Json) -> None:
        before, self._status = self._status, evaluation["status"]
        if self._status == Status.OK:
            return
        if self._status != before:
            since = self._end(-1) if len(self) else evaluation["end"]
            self._gaps.append({"since": since, "status": self._status})
        self._gaps[-1]["until"] = evaluation["end"]

    def _line(self, flat: "array[float]", names: tuple[str, ...], stretches: int) -> dict[str, Any]:
        points = np.array(flat).reshape(-1, 1 + len(names)).T
        values = np.full((len(names), len(self)), np.nan)
        values[:, points[0].astype(int)] = points[1:]
        holes = self._holes()
        ends_ms, values = np.array(self._ends_ms), np.insert(values, holes, np.nan, axis=1)
        ends_ms = np.insert(ends_ms, holes, ends_ms[holes - 1])
        kept = thinned(ends_ms, values[:2], stretches)
        shown = np.where(kept == BREAK, np.nan, values[:, kept])
        ends = [None if place == BREAK else iso_time(int(ends_ms[place])) for place in kept]
        is_thinned = np.count_nonzero(kept != BREAK) < points.shape[1]
        return {"end": ends, "thinned": bool(is_thinned)} | columns(dict(zip(names, shown, strict=True)))

    def _holes(self) -> Ints:
        """The places of those that follow a time which no evaluation covers, as when the monitor was down."""
        steps_ms = np.diff(self._ends_ms)
        return 1 + np.flatnonzero(steps_ms > max(self._window_ms, steps_ms.min(initial=np.inf)))

    def _end(self, place: int) -> str:
        return iso_time(int(self._ends_ms[place]))


def incidents(firings: Iterable[Json], readings: Iterable[Json]) -> dict[str, Any]:
    """Of one version, newest first; of very many, the longest. An open one has no `until`."""
    closed, opened = [], dict[str, dict[str, Any]]()
    for firing in firings:
        if firing["fired"]:
            opened[firing["check"]] = _incident(firing, firing["at"])
        elif incident := opened.pop(firing["check"], None):
            closed.append(incident | {"until": firing["at"]})
    still_open = [opened.get(each["check"]) or _incident(each, each["since"]) for each in readings if each["firing"]]
    longest = nlargest(_MOST_INCIDENTS, closed, _length_ms)
    shown = sorted(still_open + longest, key=lambda each: _time_ms(each["since"]), reverse=True)
    return {"count": len(still_open) + len(closed), "shown": shown}


def _incident(reading: Json, at: str) -> dict[str, Any]:
    return {name: reading[name] for name in ("check", "severity", "reason")} | {"since": reading.get("since", at)}


def _length_ms(spell: Json) -> int:
    return _time_ms(spell["until"]) - _time_ms(spell["since"])


def _time_ms(text: str) -> int:
    return round(datetime.fromisoformat(text).timestamp() * 1000)
