"""`run`, `worker` and `demo` along each way in which they grow, with `/metrics`, the API's present and the page."""

import time
from pathlib import Path

from benchmarks.sizes.costs import Case, Cost
from benchmarks.sizes.inputs import feature_names
from benchmarks.sizes.live_page import CHART, cost_of_page
from benchmarks.sizes.live_rig import (
    MODEL,
    WINDOWS,
    cost_of_request,
    cost_of_start,
    cost_to,
    cost_until,
    cost_until_shown,
    kafka,
    monitor_of,
    monitor_of_many,
)
from tests.harness.monitor import Monitor, Worker

_ROWS_A_MODEL, _ROWS = 200, 100_000
_PAST_A_TICK_S = 0.6  # scrapes of one snapshot share one rendering
_SERIES = f"model={MODEL}&version=r0&window={WINDOWS[0]}"


def of_requests(monitor: Monitor, *paths: str) -> dict[str, Cost]:
    scrape = {"/metrics": cost_of_request(monitor, "/metrics", _PAST_A_TICK_S)}
    return scrape | {path.partition("?")[0]: cost_of_request(monitor, path) for path in paths}


def of_messages(folder: Path, rows: int) -> Cost:
    with monitor_of(folder, rows, {}, {"segments": ["shop"]}) as monitor:
        return cost_until_shown(monitor.start(), rows)


def of_segments(folder: Path, shops: int) -> dict[str, Cost]:
    with monitor_of(folder, _ROWS, {"shops": shops}, {"segments": ["shop"]}) as monitor:
        return {
            "start": cost_of_start(monitor),
            "until shown": cost_until_shown(monitor, _ROWS, "cbpe_segment_window_predictions"),
            **of_requests(monitor, f"/api/model?{_SERIES}", f"/api/causes?{_SERIES}"),
            "page": cost_of_page(monitor, "", CHART),
        }


def of_features(folder: Path, features: int) -> dict[str, Cost]:
    with monitor_of(folder, _ROWS, {"features": features}, {"features": feature_names(features)}) as monitor:
        return {
            "start": cost_of_start(monitor),
            "until shown": cost_until_shown(monitor, _ROWS),
            **of_requests(monitor, f"/api/model?{_SERIES}", f"/api/causes?{_SERIES}"),
        }


def of_models(folder: Path, count: int) -> dict[str, Cost]:
    with monitor_of_many(folder, count, _ROWS_A_MODEL) as monitor:
        return {
            "start": cost_of_start(monitor),
            "until shown": cost_until_shown(monitor, _ROWS_A_MODEL * count),
            **of_requests(monitor, "/api/status", "/api/overview"),
            "page": cost_of_page(monitor, "", ".fleet tbody tr"),
        }


def of_worker(folder: Path, rows: int) -> Cost:
    monitor_of(folder, rows, {}, {"segments": ["shop"]}, workers={"topic": kafka().create_topic()})
    with Worker(folder / "monitor.toml", folder) as worker:
        return cost_until(worker.start(), lambda scrape: scrape.total("cbpe_worker_records_total") == rows)


def of_demo(folder: Path, seconds: int) -> dict[str, Cost]:
    """Its size is only how long it runs, so one start should cost what the other does."""
    with Monitor.from_flags(folder, "demo") as demo:
        start = cost_of_start(demo)
        first = cost_until(demo, lambda scrape: scrape.samples("cbpe_estimated_accuracy"))
        running = cost_to(demo, time.sleep, seconds)  # the wait itself is always ten times as long
    return {"start": start, "first estimate": first, "running, by CPU time": running._replace(seconds=running.cpu_s)}


CASES = [
    Case("run-messages", 300_000, "messages", of_messages),
    Case("run-segments", 100, "segments", of_segments),
    Case("run-features", 10, "features", of_features),
    Case("run-models", 100, "models", of_models, least=2),
    Case("worker", 200_000, "messages", of_worker),
    Case("demo", 3, "seconds", of_demo),
]
