"""`cbpe-monitor` with a stopwatch on some of its functions, for costs too small to see through the noise between runs.

In the reading thread, all the time that passes counts. In any other, its CPU time does, as if reading had stood still.
"""

import json
import os
import re
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from monitor.cli.app import main
from tests.harness.monitor import Monitor

_spent_s: Counter[str] = Counter()


def with_stopwatch(monitor: Monitor, functions: list[str]) -> Monitor:
    """Each is named as `module:function` or `module:Class.method`. One that starts with a minus is time to take off."""
    monitor.command[:1] = [sys.executable, "-m", __name__, json.dumps(functions)]
    return monitor


@contextmanager
def shares_of_time(monitor: Monitor) -> Iterator[dict[str, float]]:
    """Filled in on leaving: each function's share of the time meanwhile."""
    shares: dict[str, float] = {}
    before = _reading(monitor)
    yield shares
    spent_s = {name: seconds - before.get(name, 0) for name, seconds in _reading(monitor).items()}
    passed_s = spent_s.pop("clock")
    shares |= {name: seconds / passed_s for name, seconds in spent_s.items()}


def _reading(monitor: Monitor) -> dict[str, float]:
    (path := monitor.folder / "stopwatch.json").unlink(missing_ok=True)
    os.kill(monitor.pid, signal.SIGUSR1)
    return json.loads(monitor.wait_for(lambda: path.exists() and path.read_text()))


def _timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def timed(*arguments: Any, **options: Any) -> Any:
        clock = time.perf_counter if threading.current_thread() is threading.main_thread() else time.thread_time
        started_s = clock()
        try:
            return function(*arguments, **options)
        finally:
            _spent_s[name] += (clock() - started_s) * (-1 if name.startswith("-") else 1)

    return timed


if __name__ == "__main__":
    for name in json.loads(sys.argv.pop(1)):
        owner, attribute = re.split(r"[.:](?=\w+$)", name.removeprefix("-"))
        setattr(resolve_name(owner), attribute, _timed(name, getattr(resolve_name(owner), attribute)))
    reading = Path("stopwatch.json")
    signal.signal(signal.SIGUSR1, lambda *_: reading.write_text(json.dumps({**_spent_s, "clock": time.monotonic()})))
    main()
