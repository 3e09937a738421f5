"""What every part of the benchmarks needs: its size, its peers and a way to print figures."""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PEERS_PYTHON = ROOT / ".cache" / "peers" / "bin" / "python"
QUICK_HELP = "use small inputs: shows that the benchmark runs, not how fast the monitor is"


def run_part(measure: Callable[[Path, bool], None], title: str | None) -> None:
    """Call `measure(scratch folder, quick)` as the command line asks."""
    parser = argparse.ArgumentParser(description=title)
    parser.add_argument("--quick", action="store_true", help=QUICK_HELP)
    quick = parser.parse_args().quick
    print(f"\n{title}{' (quick: too small to quote)' if quick else ''}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), quick)


def run_peer(module: str, *arguments: object, python: Path = PEERS_PYTHON) -> Any:
    command = [str(python), "-m", f"benchmarks.peers.{module}", *map(str, arguments)]
    environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
    peer = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if peer.returncode:
        raise ChildProcessError(peer.stderr)
    return json.loads(peer.stdout.splitlines()[-1])


def timed(action: Callable[..., Any], *arguments: object, **options: object) -> tuple[float, Any]:
    """The seconds that the call took, and its result."""
    started = time.perf_counter()
    result = action(*arguments, **options)
    return time.perf_counter() - started, result


def peak_memory_mb(pid: int) -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def show(name: str, value: float, unit: str, *, at_least: float | None = None, at_most: float | None = None) -> None:
    target = ""
    if at_least is not None:
        target = f"target {at_least:,g} or more: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        target = f"target {at_most:,g} or less: {'met' if value <= at_most else 'MISSED'}"
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"  {name:<58}{figure:>12} {unit:<12}{target}".rstrip(), flush=True)
