"""Kill monitors and workers at random on Apache Kafka, amid outages, and check that no count is off."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from tests.chaos.trial import Size, Trial
from tests.harness.broker import Broker

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--kills", type=int, default=200, help="shared evenly by two monitors and two workers")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

folder, started_s = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
print(f"Logs and states are in {folder}, and stay there if a check fails.", flush=True)
with Broker(folder) as broker:
    size = Size(arguments.kills, restarts=4, cuts=8, incidents=3, rate=2000)
    Trial(broker.start(), folder, size, arguments.seed).run()
shutil.rmtree(folder)
print(f"Passed in {time.monotonic() - started_s:.0f} s.")
