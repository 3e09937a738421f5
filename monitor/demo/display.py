"""The estimates beside the truth: a live panel on a terminal, and plain lines anywhere else."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from core.checks.reading import CheckState
from monitor.demo.frame import Frame
from monitor.demo.traffic import LABEL_DELAY_S, TRIGGERS

_TITLES = {"accuracy": "Accuracy", "roc_auc": "ROC AUC", "f1": "F1"}
_ALARMS = {CheckState.FIRING: "bold red", CheckState.PENDING: "yellow"}
_BLOCKS = "▁▂▃▄▅▆▇█"
_CHART_RANGE = 0.78, 0.90
_CHART_WIDTH = 54
_PANEL_WIDTH = 80


@contextmanager
def showing(console: Console) -> Iterator[Callable[[Frame], None]]:
    """Yields the function to call with each new frame."""
    if not console.is_interactive:
        yield lambda frame: console.out(_line(frame), highlight=False)
        return
    history: deque[Frame] = deque(maxlen=_CHART_WIDTH)
    with Live(console=console, auto_refresh=False) as live:

        def show(frame: Frame) -> None:
            history.append(frame)
            live.update(_panel(history), refresh=True)

        yield show


def _line(frame: Frame) -> str:
    metrics = "  ".join(f"{name} {frame.estimated[name].value:.3f} (true {frame.true[name]:.3f})" for name in _TITLES)
    alarms = "  ".join(alarm.plain for alarm in _alarms(frame))
    return (
        f"{frame.elapsed_s:3.0f} s  drift {frame.drift:4.0%}  estimated {metrics}  triggers {frame.triggers}  {alarms}"
    )


def _alarms(frame: Frame) -> list[Text]:
    named = {state: [name for name, each in frame.checks.items() if each == state] for state in _ALARMS}
    alarms = [Text(f"{state}: {', '.join(names)}", _ALARMS[state]) for state, names in named.items() if names]
    return alarms or [Text("no check is firing", "green")]


def _panel(history: Sequence[Frame]) -> Panel:
    latest = history[-1]
    title = f"{latest.predictions:,} predictions in the last {latest.window}, none with a label yet"
    body = Group(_table(latest), "", _details(history))
    return Panel(body, title=title, subtitle="Ctrl-C stops", width=_PANEL_WIDTH, padding=(1, 2))


def _table(frame: Frame) -> Table:
    headings = "Estimated", "95% interval", "True", f"By labels, {LABEL_DELAY_S} s late"
    table = Table("", *headings, box=None, padding=(0, 3, 0, 0))
    for name, title in _TITLES.items():
        (value, lower, upper), true = frame.estimated[name], frame.true[name]
        realized = f"[magenta]{frame.realized[name]:.3f}" if name in frame.realized else "[dim]not yet"
        table.add_row(title, f"[bold cyan]{value:.3f}", f"{lower:.3f} to {upper:.3f}", f"[green]{true:.3f}", realized)
    return table


def _details(history: Sequence[Frame]) -> Table:
    rows, latest = Table.grid(padding=(0, 2)), history[-1]
    rows.add_row("Accuracy, est.", _sparkline((each.estimated["accuracy"].value for each in history), "cyan"))
    rows.add_row("Accuracy, true", _sparkline((each.true["accuracy"] for each in history), "green"))
    rows.add_row("Accuracy, labels", _sparkline((each.realized.get("accuracy") for each in history), "magenta"))
    rows.add_row("Input drift", ProgressBar(1, latest.drift, _CHART_WIDTH, complete_style="red", finished_style="red"))
    rows.add_row("By channel, est.", "   ".join(f"{name} {each:.3f}" for name, each in sorted(latest.channels.items())))
    rows.add_row("Checks", Group(*_alarms(latest)))
    rows.add_row("Triggers", f"{latest.triggers} to {TRIGGERS}")
    return rows


def _sparkline(values: Iterable[float | None], style: str) -> Text:
    heights = (each and np.interp(each, _CHART_RANGE, (0, len(_BLOCKS) - 1)) for each in values)
    return Text("".join(" " if height is None else _BLOCKS[round(height)] for height in heights), style)
