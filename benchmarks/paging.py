"""False pages in healthy traffic, and the time to page after a fall, with the default checks"""

import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from benchmarks.running import run_part, show
from core.checks.reading import CheckState
from tests.checks.world import MINUTE_MS, World, draw

DAYS_A_MODEL = 3
LOOK_MINUTES = 5  # the default hold, so a breach that lasts long enough to page is seen by at least one look
FALL = 0.05
LABELLED_AMONG = 100  # the first models; one with labels takes several times as long to simulate


def drawn_model(seed: int) -> tuple[int, dict[str, float]]:
    """The rows of its reference, and its traffic."""
    rng = np.random.default_rng([3, seed])
    traffic = {"separation": rng.uniform(1.6, 2.8), "positive_rate": rng.choice([0.05, 0.15, 0.3, 0.5])}
    return int(rng.choice([2000, 5000, 20_000])), traffic


def healthy_days(seed: int, days: float) -> Counter[str]:
    """Every fourth of the first models gets all its labels, at once or half an hour late."""
    (reference_rows, traffic), found = drawn_model(seed), Counter[str]()
    mean_rate, pending = np.random.default_rng([2, seed]).choice([0.3, 1, 3, 10]), set[str]()
    delay_ms = {0: 0, 4: 30 * MINUTE_MS}.get(seed % 8) if seed < LABELLED_AMONG else None
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), seed, reference_rows, delay_ms, traffic)
    for day in np.arange(0, days, LOOK_MINUTES / 1440):
        # Night has a ninth of noon's traffic.
        firings = world.run(LOOK_MINUTES, mean_rate * (1 - 0.8 * np.cos(2 * np.pi * day)), LOOK_MINUTES * 60)
        found.update(f"fired {each.reading.check}" for each in firings if each.has_fired)
        now = {each.check for each in world.model.watch.readings if each.state == CheckState.PENDING}
        found.update(f"breached {check}" for check in now - pending)
        pending = now
    return found


def minutes_to_page(seed: int) -> float:
    """The inputs get harder at once, by as much as takes five points off the expected accuracy."""
    reference_rows, traffic = drawn_model(seed)
    traffic["positive_rate"] = max(traffic["positive_rate"], 0.3)  # a rarer class has no five points to lose

    def accuracy(separation: float) -> float:
        scores, _, chances = draw(np.random.default_rng(0), 200_000, separation, traffic["positive_rate"])
        return np.where(scores >= 0.5, chances, 1 - chances).mean()

    goal = accuracy(traffic["separation"]) - FALL
    harder = brentq(lambda separation: accuracy(separation) - goal, 0.1, traffic["separation"], xtol=1e-3)
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), seed, reference_rows, None, traffic)
    world.run(60, step_s=300)
    fell_ms = world.now_ms
    while world.now_ms < fell_ms + 60 * MINUTE_MS:
        if any(each.has_fired for each in world.run(0.25, step_s=15, separation=harder)):
            return (world.now_ms - fell_ms) / MINUTE_MS
    return np.inf


def measure(folder: Path, quick: bool) -> None:
    models, days = (4, 0.25) if quick else (200, DAYS_A_MODEL)
    with ProcessPoolExecutor() as pool:
        delays = list(pool.map(minutes_to_page, range(models // 4)))
        show(f"Minutes to page after a 5-point fall, median of {len(delays)}", np.median(delays), "min")
        show("  slowest", max(delays), "min", at_most=10)
        found = sum(pool.map(healthy_days, range(models), [days] * models), Counter[str]())
    for kind in "fired", "breached":
        count = sum(n for name, n in found.items() if name.startswith(kind))
        show(f"Checks that {kind} in {models * days:g} healthy model-days", count, "", at_most=1)
    for name, count in sorted(found.items()):
        show(f"  {name}", count, "")


if __name__ == "__main__":
    run_part(measure, __doc__)
