"""Makes the sample of today's state format: `python -m tests.formats.sample`. A released one is never made again."""

import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from confluent_kafka import Producer

from consumers.kafka.embedded import EmbeddedBroker
from monitor.storage.state import FORMAT
from tests.harness.monitor import Monitor
from tests.triggers.receiver import Receiver

ROWS, LABELLED = 300, 200
MODEL = {
    "reference": "holdout.csv",
    "windows": ["1h", "24h"],
    "segments": ["shop"],
    "features": ["amount"],
    "refit": False,
    "checks": {"low": {"metric": "accuracy", "floor": 0.99, "hold": "0s", "window": "24h"}},
    "predictions": {"topic": "scores"},
    "labels": {"topic": "labels", "sampling": "random"},
}


def path_of(format_):
    return Path(__file__).with_name(f"state-{format_}.tar.xz")


def table():
    """Only numpy's old generator promises the same numbers in every release."""
    n, draws = np.arange(ROWS), np.random.RandomState(0).random_sample(ROWS)
    scores = (1 + n * 7 % 19) / 20.5
    columns = {"score": scores, "label": (draws < scores).astype(int), "amount": n % 4}
    return pd.DataFrame({"id": [f"tx-{each}" for each in n], "shop": np.array(["de", "fr"])[n % 2], **columns})


def monitor_in(folder, brokers, receiver):
    triggers = {"webhooks": {"hook": receiver.settings}}
    return Monitor.from_config(folder, brokers, {"fraud": MODEL}, triggers=triggers)


def _send(address):
    """The rows span five hours."""
    rows = table().assign(timestamp=(int(time.time()) - 60 * np.arange(ROWS)[::-1]) * 1000)
    labels = rows[["id", "label", "timestamp"]][:LABELLED]
    with closing(Producer({"bootstrap.servers": address})) as producer:
        for topic, records in {"scores": rows.drop(columns="label"), "labels": labels}.items():
            for record in [*records.to_dict("records"), "bad"]:
                producer.produce(topic, msgspec.json.encode(record), partition=0)
        producer.flush()


def _is_whole(scrape):
    has_all = scrape.total("cbpe_labels_matched_total") == LABELLED and scrape.samples("cbpe_realized_accuracy")
    return has_all and scrape.total("cbpe_trigger_outbox_events") and scrape.samples("cbpe_segment_estimated_accuracy")


def _unowned(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def make(folder):
    table().to_csv(folder / "holdout.csv", index=False)
    with (
        closing(EmbeddedBroker("scores", "labels")) as broker,
        closing(Receiver(lambda _: (503, {}))) as refusing,
        monitor_in(folder, broker.address, refusing) as monitor,
    ):
        monitor.start()
        _send(broker.address)
        monitor.scrape_when(_is_whole, every_s=0.5)
        assert monitor.stop() == 0
    with tarfile.open(path_of(FORMAT), "w:xz") as archive:
        for name in "state", "holdout.csv":
            archive.add(folder / name, name, filter=_unowned)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
