"""What a case is, and how to measure work in a fresh process. This module is light, as that process imports it."""

import ctypes
import importlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.running import peak_memory_mb

_Result = TypeVar("_Result")


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mb: float  # of the whole process
    added_mb: float = float("nan")  # by the work, to the peak; unknown where it is watched from outside


class Case(NamedTuple):
    name: str
    usual: int
    unit: str
    measure: Callable[[Path, int], Cost | Mapping[str, Cost]]  # given an empty folder and a size; may name several
    least: int = 1  # the smallest size that works, for --quick


def in_fresh_process(function: Callable[..., _Result], *arguments: object) -> _Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def cost_of(action: Callable[..., object], *arguments: object, **options: object) -> Cost:
    """Of a call in this process."""
    ctypes.CDLL(None).malloc_trim(0)  # or small work would fit in memory that was freed before it
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before_mb, started_s, started_cpu_s = peak_memory_mb(os.getpid()), time.perf_counter(), time.process_time()
    action(*arguments, **options)
    seconds, cpu_s = time.perf_counter() - started_s, time.process_time() - started_cpu_s
    return Cost(seconds, cpu_s, peak_mb := peak_memory_mb(os.getpid()), peak_mb - before_mb)


def cost_of_command(modules: str, *arguments: object) -> Cost:
    """Of `cbpe-monitor`, once it has imported these modules, with spaces between, so that start-up hides no growth."""
    return in_fresh_process(_run_command, modules, list(map(str, arguments)))


def _run_command(modules: str, arguments: list[str]) -> Cost:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does before its imports
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for module in modules.split():
        importlib.import_module(module)
    sys.argv[1:] = arguments
    return cost_of(_succeed, importlib.import_module("monitor.cli.app").main)


def _succeed(main: Callable[[], None]) -> None:
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise ChildProcessError(f"{sys.argv[1:]} exited with {end.code}") from None
