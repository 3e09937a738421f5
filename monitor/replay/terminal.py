"""What `replay` shows and writes."""

import json
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import Progress

from core.causes.asking import explain
from core.checks.reading import Firing
from core.estimation import Estimate
from core.evaluation import Evaluation, Status
from core.labels.backtest import Result
from core.labels.diagnosis import Diagnosis, LabelStatus
from core.metrics import HEADLINE
from core.times import iso_time
from monitor.calibration.store import describe
from monitor.output import plain_console, plain_table, plain_time, printable, replacing
from monitor.replay.driver import Replay

_MOST_SHOWN, _MOST_EXPLAINED = 100, 5


def show_replay(replay: Replay, output: Path | None, report: Path | None = None) -> None:
    shown: deque[Evaluation] = deque(maxlen=_MOST_SHOWN)
    reasons: dict[tuple[str, Status], str] = {}
    errors, count = Console(stderr=True), 0
    progress = Progress(console=errors, transient=True, disable=not errors.is_terminal)
    with ExitStack() as stack:
        file, page_file = (path and _writing(path, stack) for path in (output, report))
        if page_file:
            from monitor.page.report import Report  # it brings in the whole live monitor

            page = Report()
        stack.enter_context(progress)
        reading = progress.add_task("Reading", total=None)
        replay.read(lambda records: progress.advance(reading, records))
        progress.remove_task(reading)
        estimating = progress.add_task("Estimating", total=len(replay.ends_ms))
        for evaluation in replay.evaluations(lambda steps: progress.advance(estimating, steps)):
            if file:
                file.write(json.dumps(evaluation.to_json()) + "\n")
            if page_file:
                page.add(evaluation)
            if not evaluation.series.segment:
                shown.append(evaluation)
                count += 1
                if evaluation.withheld and evaluation.status != Status.NO_DATA:
                    reasons.setdefault((evaluation.series.version, evaluation.status), evaluation.withheld.reason)
        if page_file:
            readings = replay.model.watch.readings
            page_file.write(page.html(replay.latest, readings, replay.firings, replay.diagnosis(), replay.backtest))
    console = plain_console()
    console.print(plain_table(_evaluation_columns(shown)))
    if count > len(shown):
        print(f"These are the last {len(shown)} of {count:,} evaluations; {output or '--output'} has them all.")
    for (version, status), reason in reasons.items():
        print(f"{status}: {describe(replay.model.name, version)}: {reason}")
    _show_firings(replay.firings, console)
    _show_causes(replay)
    if diagnosis := replay.diagnosis():
        _show_labels(replay, diagnosis, console)


def _show_firings(firings: Sequence[Firing], console: Console) -> None:
    if not firings:
        print("\nNo check would have fired.")
        return
    shown = firings[-_MOST_SHOWN:]
    last = f"; these are the last {len(shown)} changes" * (len(shown) < len(firings))
    print(f"\nChecks would have fired {sum(each.has_fired for each in firings):,} times{last}.")
    columns = {
        "at (UTC)": [_time(each.at_ms) for each in shown],
        "version": [printable(each.reading.version) for each in shown],
        "check": [printable(each.reading.check) for each in shown],
        "change": ["fired" if each.has_fired else "cleared" for each in shown],
        "why": [printable(each.reading.reason) for each in shown],
    }
    console.print(plain_table(columns))


def _show_causes(replay: Replay) -> None:
    fired = [(each.at_ms, each.reading) for each in replay.firings if each.has_fired][-_MOST_EXPLAINED:]
    for at_ms, reading in fired:
        if (found := reading.evaluation and explain(reading.evaluation, [reading])) and found.causes:
            print(f"\nWhy {reading.check!r} fired at {_time(at_ms)}:")
            for cause in found.causes_json():
                print(f"  {printable(cause['reason'])}")


def _show_labels(replay: Replay, diagnosis: Diagnosis, console: Console) -> None:
    if counts := ", ".join(f"{count:,} {name}" for name, count in replay.label_counts.items() if count):
        print(f"\nLabels: {counts}.")
    if diagnosis.status != LabelStatus.OK:
        print(f"Labels are not in use: {diagnosis.reason}.")
    if results := list(replay.backtest.results()):
        print("\nBacktest: each estimate as it was made, against the realized value. Errors are mean absolute.")
        console.print(plain_table(_backtest_columns(results)))
        if replay.backtest.sampled:
            print("Realized values rest on a sample of the rows, whose noise adds to each error and lowers coverage.")
    elif diagnosis.status == LabelStatus.OK:
        print("No backtest: no window that was estimated got its labels later. --ignore-own-labels estimates blind.")


def _backtest_columns(results: Sequence[Result]) -> dict[str, list[str]]:
    def error(value: float | None) -> str:
        return "" if value is None else f"{value:.4f}"

    return {
        "window": [each.window for each in results],
        "metric": [each.metric for each in results],
        "windows": [f"{each.windows:,}" for each in results],
        "interval held": [f"{each.coverage:.0%}" for each in results],
        "error": [error(each.error) for each in results],
        "reference's": [error(each.reference_error) for each in results],
        "last realized's": [error(each.last_realized_error) for each in results],
        "beat the guesses": [{True: "yes", False: "no", None: ""}[each.is_best] for each in results],
    }


def _evaluation_columns(evaluations: Sequence[Evaluation]) -> dict[str, list[str]]:
    return {
        "end (UTC)": [_time(each.end_ms) for each in evaluations],
        "version": [printable(each.series.version) for each in evaluations],
        "window": [each.window for each in evaluations],
        "rows": [f"{each.predictions:,}" for each in evaluations],
        **{name: [_band(each.findings.estimated.get(name)) for each in evaluations] for name in HEADLINE},
        "realized accuracy, roc_auc, f1": [_realized(each) for each in evaluations],
        "status": [
            each.status if each.withheld else "concept drift" * bool(each.concept_drift) for each in evaluations
        ],
    }


def _realized(evaluation: Evaluation) -> str:
    found = evaluation.realized.metrics if evaluation.realized else {}
    return " ".join(f"{found[name]:.3f}" if name in found else "  -  " for name in HEADLINE) if found else ""


def _band(estimate: Estimate | None) -> str:
    return "" if estimate is None else f"{estimate.value:.3f} ({estimate.lower:.3f}-{estimate.upper:.3f})"


def _time(time_ms: int) -> str:
    return plain_time(iso_time(time_ms))


def _writing(path: Path, stack: ExitStack) -> TextIO:
    return stack.enter_context(stack.enter_context(replacing(path)).open("w", encoding="utf-8"))
