"""Time and peak memory at a usual size and at ten times that, with imports left out of the time"""

import argparse
import importlib
import pkgutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks import sizes
from benchmarks.running import QUICK_HELP
from benchmarks.sizes.costs import Case, Cost

LIMIT = 12
_WIDTH = 62
_LEAST_ADDED_MB = 5  # less fits in what the allocator has to spare, and says nothing of growth


def every_case() -> list[Case]:
    names = (module.name for module in pkgutil.iter_modules(sizes.__path__) if module.name != "__main__")
    modules = (importlib.import_module(f"{sizes.__name__}.{name}") for name in names)
    return [case for module in modules for case in getattr(module, "CASES", [])]


def costs_at(case: Case, size: int) -> Mapping[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        found = case.measure(Path(folder), size)
    return {"": found} if isinstance(found, Cost) else found


def compare(case: Case, size: int) -> None:
    usual, tenfold = costs_at(case, size), costs_at(case, 10 * size)
    for part, cost in usual.items():
        title = ", ".join(filter(None, [case.name, part]))
        show_row(f"{title}: {size:,} {case.unit}", cost, tenfold[part])


def show_row(title: str, usual: Cost, tenfold: Cost) -> None:
    ratios = Cost(*(large / small if small else float("nan") for small, large in zip(usual, tenfold, strict=True)))
    columns = zip(usual, tenfold, ratios, (3, 3, 0, 0), strict=True)
    figures = "".join(f"{small:9.{places}f}{large:8.{places}f}{ratio:6.1f}x" for small, large, ratio, places in columns)
    has_swollen = tenfold.added_mb > LIMIT * max(usual.added_mb, _LEAST_ADDED_MB)
    verdict = "MISSED" if max(ratios.seconds, ratios.peak_mb) > LIMIT or has_swollen else "met"
    print(f"  {title:<{_WIDTH}}{figures}  {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sizes", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the cases whose names begin so")
    parser.add_argument("--quick", action="store_true", help=QUICK_HELP)
    arguments, cases = parser.parse_args(), every_case()
    if not (chosen := [case for case in cases if case.name.startswith(tuple(arguments.names or [""]))]):
        parser.error(f"the cases are {', '.join(case.name for case in cases)}")
    print(f"\n{__doc__}{' (quick: too small to quote)' if arguments.quick else ''}")
    headings = "".join(f"{heading:>24}" for heading in ("seconds", "CPU seconds", "peak MB", "MB added"))
    print(f"  {f'target {LIMIT} times the seconds and the MB, or less':<{_WIDTH}}{headings}", flush=True)
    for case in chosen:
        compare(case, max(case.least, case.usual // 20) if arguments.quick else case.usual)


if __name__ == "__main__":
    main()
