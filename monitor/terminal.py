"""What `replay` shows and writes."""

import json
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from core.errors import InputError
from core.estimation import Estimate
from core.evaluation import Evaluation, Status, iso_time
from core.labels.backtest import Result
from core.labels.diagnosis import Diagnosis, LabelStatus
from core.metrics import HEADLINE
from monitor.calibrator_store import describe
from monitor.replay import Replay

_MOST_SHOWN = 100


def show_replay(replay: Replay, output: Path | None) -> None:
    shown: deque[Evaluation] = deque(maxlen=_MOST_SHOWN)
    reasons: dict[tuple[str, Status], str] = {}
    errors, count = Console(stderr=True), 0
    progress = Progress(console=errors, transient=True, disable=not errors.is_terminal)
    with _replacing(output) if output else nullcontext() as file, progress:
        reading = progress.add_task("Reading", total=None)
        replay.read(lambda records: progress.advance(reading, records))
        progress.remove_task(reading)
        estimating = progress.add_task("Estimating", total=len(replay.ends_ms))
        for evaluation in replay.evaluations(lambda steps: progress.advance(estimating, steps)):
            if file:
                file.write(json.dumps(evaluation.to_json()) + "\n")
            if not evaluation.series.segment:
                shown.append(evaluation)
                count += 1
                if evaluation.withheld and evaluation.status != Status.NO_DATA:
                    reasons.setdefault((evaluation.series.version, evaluation.status), evaluation.withheld.reason)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 400
    console.print(_table(_evaluation_columns(shown)))
    if count > len(shown):
        print(f"These are the last {len(shown)} of {count:,} evaluations; {output or '--output'} has them all.")
    for (version, status), reason in reasons.items():
        print(f"{status}: {describe(replay.model.name, version)}: {reason}")
    if diagnosis := replay.diagnosis():
        _show_labels(replay, diagnosis, console)


def _show_labels(replay: Replay, diagnosis: Diagnosis, console: Console) -> None:
    if counts := ", ".join(f"{count:,} {name}" for name, count in replay.label_counts.items() if count):
        print(f"\nLabels: {counts}.")
    if diagnosis.status != LabelStatus.OK:
        print(f"Labels are not in use: {diagnosis.reason}.")
    if results := list(replay.backtest.results()):
        print("\nBacktest: each estimate as it was made, against the realized value. Errors are mean absolute.")
        console.print(_table(_backtest_columns(results)))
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
        "end (UTC)": [iso_time(each.end_ms).replace("T", " ").removesuffix("Z") for each in evaluations],
        "version": [repr(each.series.version)[1:-1] for each in evaluations],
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


def _table(columns: dict[str, list[str]]) -> Table:
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = Table(box=None, pad_edge=False)
    for heading in columns:
        table.add_column(heading, justify="right" if heading == "rows" else "left", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    return table


def _band(estimate: Estimate | None) -> str:
    return "" if estimate is None else f"{estimate.value:.3f} ({estimate.lower:.3f}-{estimate.upper:.3f})"


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """A run that fails leaves any earlier file as it was."""
    is_plain = path.is_file() or not path.exists()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}") if is_plain and not path.is_symlink() else path
    try:
        with draft.open("w", encoding="utf-8") as file:
            yield file
        if draft != path:
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if draft != path:
            draft.unlink(missing_ok=True)
