"""The commands that end by themselves, apart from `replay`."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from confluent_kafka import Producer

from benchmarks.sizes.costs import Case, Cost, cost_of_command
from benchmarks.sizes.inputs import draw_predictions, late_labels, saved
from consumers.kafka.embedded import EmbeddedBroker
from monitor.calibration.store import CalibratorStore
from monitor.config import Model
from monitor.history.changes import NewEvaluation, Source
from monitor.history.database import open_to_write
from monitor.replay.driver import Replay
from monitor.storage.state import State

_HOUR_MS = 3_600_000
_EXPORTS = "csv", "jsonl", "parquet"

_calibrating = partial(cost_of_command, "monitor.calibration.commands")


def calibrate(folder: Path, rows: int, classes: int = 2) -> Cost:
    reference = saved(draw_predictions(rows, classes=classes), folder / "reference.parquet")
    return _calibrating("calibrate", reference, "--model", "orders", "--store", folder / "store")


def calibrators(folder: Path, count: int) -> dict[str, Cost]:
    calibrate(folder, 5_000)
    store = CalibratorStore(folder / "store")
    first = store.load(*store.models()[0], 1)
    for _ in range(count - 1):
        store.publish(first)
    commands = "list", "rollback", "pin 1", "unpin"
    return {each: _calibrating("calibrators", *each.split(), "--store", folder / "store") for each in commands}


def write_history(folder: Path, hours: int) -> None:
    """One replayed day, over and over."""
    model = Model(assume_calibrated=True, windows=("1h",))
    replay = Replay("orders", model, saved(draw_predictions(10_000), folder / "day.parquet"))
    replay.read()
    day = list(replay.evaluations())
    with closing(open_to_write(folder / "state")) as database, database:
        for hour in range(hours):
            evaluation = replace(day[hour % len(day)], end_ms=day[0].end_ms + hour * _HOUR_MS)
            NewEvaluation(Source("orders", {}, 0), evaluation).apply(database, 0)


def history(folder: Path, evaluations: int) -> dict[str, Cost]:
    write_history(folder, evaluations)
    flags = {"table": []} | {kind: ["--output", str(folder / f"history.{kind}")] for kind in _EXPORTS}
    command = "monitor.history.export", "history", "--state", folder / "state"
    return {kind: cost_of_command(*command, *each) for kind, each in flags.items()}


def backup(folder: Path, megabytes: int) -> Cost:
    write_history(folder, 100 * megabytes)
    parts = {f"pane {number}": np.random.default_rng(number).bytes(50_000) for number in range(20 * megabytes)}
    with closing(State(folder / "state")) as state:
        state.commit(lambda: state.write({"orders": parts}))
    return cost_of_command("monitor.storage.backup", "backup", folder / "state", folder / "copy")


def check(folder: Path, records: int) -> Cost:
    table = draw_predictions(records, hours=1)
    table["timestamp"] += pd.Timestamp.now("UTC") - table["timestamp"].max()
    labels = late_labels(table).assign(timestamp=table["timestamp"].max())
    with closing(EmbeddedBroker("orders", "returns")) as broker:
        broker.send(_messages(table.drop(columns="label")))
        with Producer({"bootstrap.servers": broker.address}) as producer:
            for message in _messages(labels):
                producer.produce("returns", message)
        flags = "--brokers", broker.address, "--topic", "orders", "--labels-topic", "returns", "--segment", "shop"
        reference = saved(draw_predictions(10_000, seed=1), folder / "reference.parquet")
        return cost_of_command(
            "monitor.dry_run.command", "check", *flags, "--reference", reference, "--records", records
        )


def _messages(table: pd.DataFrame) -> list[bytes]:
    return table.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()


CASES = [
    Case("calibrate-rows", 200_000, "rows", calibrate),
    Case("calibrate-classes", 3, "classes", lambda folder, classes: calibrate(folder, 20_000, classes), least=3),
    Case("calibrators", 30, "calibrators", calibrators, least=2),
    Case("history-stopped", 2_000, "evaluations", history),
    Case("backup", 20, "MB of state", backup),
    Case("check", 5_000, "records", check),
]
