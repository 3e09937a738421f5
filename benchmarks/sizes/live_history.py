"""A long history, read while its monitor runs: by the command, by the API and by the page."""

from collections.abc import Iterator
from contextlib import closing
from itertools import cycle
from pathlib import Path

from benchmarks.sizes.costs import Case, Cost, cost_of_command
from benchmarks.sizes.inputs import draw_outcomes
from benchmarks.sizes.live_page import CHART, cost_of_page
from benchmarks.sizes.live_rig import MODEL, WINDOWS, cost_of_request, cost_until_shown, monitor_of
from consumers.wall_clock import now_ms
from core.belief import Belief
from core.cells import Layout
from core.checks.reading import CheckState, Firing, Reading
from core.durations import duration_ms
from core.evaluation import Evaluation, Findings, find
from core.questions import questions_for
from core.rows import Rows
from core.series import Series
from monitor.history.changes import Change, NewEvaluation, NewFiring, Source
from monitor.history.settings import HistorySettings
from monitor.history.writer import HistoryWriter

_ROWS, _VERSION = 2000, "r0"
_STEP_MS, _STEPS_BETWEEN_FIRINGS = duration_ms(WINDOWS[0]), 36
_SINCE = "since=90d"
_SERIES = f"model={MODEL}&version={_VERSION}&window={WINDOWS[0]}&{_SINCE}"
_PATHS = {
    "/api/history": f"/api/history?{_SERIES}",
    "/api/history in points": f"/api/history?{_SERIES}&points=200",
    "/api/firings": f"/api/firings?model={MODEL}",
    "/api/timeline": f"/api/timeline?{_SERIES}&metric=accuracy",
}


def draw_findings(seed: int) -> Findings:
    layout, scores = Layout(2), draw_outcomes(_ROWS, seed=seed)[0][:, 1:]
    return find(layout.cells(layout.count(Rows(scores))), Belief.at_face_value(1), questions_for(("0", "1"), None, ()))


def changes_over(days: int) -> Iterator[list[Change]]:
    source, findings = Source(MODEL, {}, 0), cycle(map(draw_findings, range(23)))
    reading = Reading(MODEL, _VERSION, "low", "estimated_accuracy", "warning", True, CheckState.FIRING, "too low")
    last = now_ms() // _STEP_MS
    for step in range(last - duration_ms(f"{days}d") // _STEP_MS, last):
        ends = (Evaluation(MODEL, Series(_VERSION), each, step * _STEP_MS, _ROWS, next(findings)) for each in WINDOWS)
        yield [NewEvaluation(source, each) for each in ends]
        turn, since_last = divmod(step, _STEPS_BETWEEN_FIRINGS)
        yield [] if since_last else [NewFiring(source, Firing(reading, step * _STEP_MS, bool(turn % 2)))]


def fill(state: Path, days: int) -> None:
    with closing(HistoryWriter(state, HistorySettings())) as writer:
        for number, changes in enumerate(changes_over(days)):
            writer.add(changes)
            if not number % 1000:  # so that none is dropped
                writer.flush(60)


def of_history(folder: Path, days: int) -> dict[str, Cost]:
    fill(state := folder / "state", days)

    def command(*flags: object) -> Cost:
        return cost_of_command("monitor.history.export", "history", "--state", state, *flags)

    with monitor_of(folder, _ROWS, {}, {}) as monitor:
        cost_until_shown(monitor.start(), _ROWS)
        return {
            "table": command(),
            **{kind: command("--output", folder / f"history.{kind}") for kind in ("csv", "jsonl", "parquet")},
            "page": cost_of_page(monitor, f"model={MODEL}&{_SINCE}", CHART),
            **{name: cost_of_request(monitor, path) for name, path in _PATHS.items()},
        }


CASES = [Case("history", 6, "days", of_history)]
