"""The commands that end by themselves, apart from `replay` and `history`."""

from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from confluent_kafka import Producer

from benchmarks.sizes.costs import Case, Cost, cost_of_command
from benchmarks.sizes.inputs import draw_predictions, late_labels, saved
from benchmarks.sizes.live_history import fill
from consumers.kafka.embedded import EmbeddedBroker
from monitor.calibration.store import CalibratorStore
from monitor.storage.state import State

_calibrating = partial(cost_of_command, "monitor.calibration.commands pandas")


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


def backup(folder: Path, megabytes: int) -> Cost:
    fill(folder / "state", days=1 + megabytes // 20)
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
            "monitor.dry_run.command pandas", "check", *flags, "--reference", reference, "--records", records
        )


def _messages(table: pd.DataFrame) -> list[bytes]:
    return table.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()


CASES = [
    Case("calibrate-rows", 200_000, "rows", calibrate),
    Case("calibrate-classes", 3, "classes", lambda folder, classes: calibrate(folder, 20_000, classes), least=3),
    Case("calibrators", 30, "calibrators", calibrators, least=2),
    Case("backup", 20, "MB of state", backup),
    Case("check", 5_000, "records", check),
]
