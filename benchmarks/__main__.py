"""Run the benchmarks, each part in a fresh process. `python -m benchmarks.PART` runs one directly."""

import argparse
import subprocess
import sys

from benchmarks.running import QUICK_HELP

PARTS = [
    "ingest",
    "alerts",
    "formats",
    "workers",
    "features",
    "latency",
    "scale",
    "models",
    "labels",
    "restart",
    "estimate",
    "replay",
    "calibration",
    "bias",
    "paging",
    "causes",
    "xray",
    "sizes",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--quick", action="store_true", help=QUICK_HELP)
    arguments = parser.parse_args()
    options = ["--quick"] if arguments.quick else []
    runs = {part: [sys.executable, "-m", f"benchmarks.{part}", *options] for part in arguments.parts or PARTS}
    if failed := [part for part, command in runs.items() if subprocess.run(command).returncode]:
        sys.exit(f"Did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
