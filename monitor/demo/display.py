"""The estimates beside the truth: a live panel on a terminal, and plain lines anywhere else."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from core.estimation import Estimate

_TITLES = {"accuracy": "Accuracy", "roc_auc": "ROC AUC", "f1": "F1"}
_BLOCKS = "▁▂▃▄▅▆▇█"
_CHART_RANGE = 0.76, 0.90
_CHART_WIDTH = 56
_PANEL_WIDTH = 80


@dataclass(frozen=True)
class Reading:
    elapsed_s: float
    drift: float
    window: str
    predictions: int
    estimated: dict[str, Estimate]
    true: dict[str, float]


@contextmanager
def showing(console: Console) -> Iterator[Callable[[Reading], None]]:
    """Yields the function to call with each new reading."""
    if not console.is_interactive:
        yield lambda reading: console.out(_line(reading), highlight=False)
        return
    history: deque[Reading] = deque(maxlen=_CHART_WIDTH)
    with Live(console=console, auto_refresh=False) as live:

        def show(reading: Reading) -> None:
            history.append(reading)
            live.update(_panel(history), refresh=True)

        yield show


def _line(reading: Reading) -> str:
    metrics = (f"{name} {reading.estimated[name].value:.3f} (true {reading.true[name]:.3f})" for name in _TITLES)
    return f"{reading.elapsed_s:3.0f} s  drift {reading.drift:4.0%}  estimated {'  '.join(metrics)}"


def _panel(history: Sequence[Reading]) -> Panel:
    latest = history[-1]
    title = f"{latest.predictions:,} predictions in the last {latest.window}"
    body = Group(_table(latest), "", _charts(history))
    return Panel(body, title=title, subtitle="Ctrl-C stops", width=_PANEL_WIDTH, padding=(1, 2))


def _table(reading: Reading) -> Table:
    table = Table("", "Estimated, with no labels", "95% interval", "True", box=None, padding=(0, 3, 0, 0))
    for name, title in _TITLES.items():
        value, lower, upper = reading.estimated[name]
        true = reading.true[name]
        table.add_row(title, f"[bold cyan]{value:.3f}", f"{lower:.3f} to {upper:.3f}", f"[green]{true:.3f}")
    return table


def _charts(history: Sequence[Reading]) -> Table:
    charts = Table.grid(padding=(0, 2))
    charts.add_row("Accuracy, est.", _sparkline((each.estimated["accuracy"].value for each in history), "cyan"))
    charts.add_row("Accuracy, true", _sparkline((each.true["accuracy"] for each in history), "green"))
    drift = ProgressBar(1, history[-1].drift, _CHART_WIDTH, complete_style="red", finished_style="red")
    charts.add_row("Input drift", drift)
    return charts


def _sparkline(values: Iterable[float], style: str) -> Text:
    heights = np.interp(list(values), _CHART_RANGE, (0, len(_BLOCKS) - 1))
    return Text("".join(_BLOCKS[round(height)] for height in heights), style)
