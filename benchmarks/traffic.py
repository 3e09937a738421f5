"""Generated predictions, as Kafka messages and as files."""

import json
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from confluent_kafka import Producer

from core.bins import Floats, Ints, sigmoid

MODEL = "fraud"
VERSION = "v7"
WINDOWS = ["5m", "1h", "24h"]
COUNTRIES = ("US", "DE", "FR", "GB", "JP", "BR", "IN", "CA", "AU", "MX")
FAST_PRODUCER = {"linger.ms": 20, "queue.buffering.max.messages": 500_000, "delivery.report.only.error": True}
BURST = 2000
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def draw_scores(rows: int, random: np.random.Generator) -> Floats:
    return sigmoid(random.normal(-1, 2, rows))


def draw_labels(scores: Floats, random: np.random.Generator) -> Ints:
    return (random.random(len(scores)) < sigmoid(0.6 * np.log(scores / (1 - scores)))).astype(int)


def draw_table(rows: int, hours: int, seed: int) -> pd.DataFrame:
    """Labelled rows from an overconfident model, so that there is a calibrator to fit."""
    random = np.random.default_rng(seed)
    scores = draw_scores(rows, random)
    offsets = pd.to_timedelta(np.arange(rows) * (hours * 3_600_000) // rows, unit="ms")
    columns = {
        "id": np.arange(rows),
        "timestamp": pd.Timestamp("2026-01-01", tz="UTC") + offsets,
        "version": VERSION,
        "score": scores,
        "country": random.choice(COUNTRIES, rows),
        "ms": random.integers(1, 99, rows),
        "label": draw_labels(scores, random),
    }
    return pd.DataFrame(columns)


def write_table(table: pd.DataFrame, path: Path) -> Path:
    WRITERS[path.suffix[1:]](table, path)
    return path


def write_reference(folder: Path, rows: int = 100_000) -> Path:
    return write_table(draw_table(rows, hours=12, seed=1), folder / "reference.parquet")


def model_settings(folder: Path, topic: str, /, **labels: str) -> dict[str, Any]:
    return {
        "reference": str(write_reference(folder)),
        "windows": WINDOWS,
        "segments": ["country"],
        "predictions": {"topic": topic},
        "labels": labels,
    }


class Traffic:
    """Sends messages of about 100 bytes, plus 19 for each feature, fast enough to load the monitor from one core."""

    def __init__(
        self, producer: Producer, topic: str, features: int = 0, countries: Sequence[str] = COUNTRIES, pool: int = 50
    ) -> None:
        self._producer, self._topic = producer, topic
        random = np.random.default_rng(0)
        self._bursts = [b"\n".join(_templates(features, countries, random)) for _ in range(pool)]
        self.sent = 0

    @property
    def message_bytes(self) -> float:
        return sum(map(len, self._next_burst(time.time()))) / BURST

    def send_burst(self, time_s: float, partition: int = 0) -> None:
        produce, topic, key, time_ms = self._producer.produce, self._topic, VERSION.encode(), int(time_s * 1000)
        for message in self._next_burst(time_s):
            produce(topic, message, key, partition, timestamp=time_ms)
        self.sent += BURST
        self._producer.poll(0)
        while len(self._producer) > 100 * BURST:
            self._producer.poll(0.01)

    def send_backlog(self, messages: int, span_s: float, partitions: int, end_s: float | None = None) -> None:
        """Spread evenly over the time just past."""
        for burst, time_s in enumerate((end_s or time.time()) + np.linspace(-span_s, 0, messages // BURST)):
            self.send_burst(time_s, burst % partitions)
        self._producer.flush()

    def send_live(self, rate: float, bursts: int) -> list[tuple[float, int]]:
        """When each burst began, and how many messages had been sent by its end."""
        marks = []
        for due in time.monotonic() + np.arange(bursts) * BURST / rate:
            time.sleep(max(0, due - time.monotonic()))
            marks.append((time.monotonic(), self.sent + BURST))
            self.send_burst(time.time())
        self._producer.flush()
        return marks

    def _next_burst(self, time_s: float) -> list[bytes]:
        number = self.sent // BURST
        template = self._bursts[number % len(self._bursts)]
        return template.replace(b"#", b"%04x" % number).replace(b"@", _iso(time_s)).split(b"\n")


class LabelTraffic(Traffic):
    """A label for each message of a Traffic with the same pool, drawn as the reference's are."""

    def __init__(self, producer: Producer, topic: str, predictions: Traffic) -> None:
        super().__init__(producer, topic, pool=0)
        random = np.random.default_rng(1)
        for burst in predictions._bursts:
            messages = [json.loads(line) for line in burst.split(b"\n")]
            labels = draw_labels(np.clip([message["score"] for message in messages], 1e-6, 1 - 1e-6), random).tolist()
            lines = ({"id": m["id"], "timestamp": "@", "label": y} for m, y in zip(messages, labels, strict=True))
            self._bursts.append("\n".join(json.dumps(line, separators=(",", ":")) for line in lines).encode())


def _iso(time_s: float) -> bytes:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z").encode()


def _templates(features: int, countries: Sequence[str], random: np.random.Generator) -> Iterator[bytes]:
    """Messages with # for the burst's number and @ for its time."""
    for row, score in enumerate(draw_scores(BURST, random)):
        message: dict[str, Any] = {"id": f"#{row:03x}", "timestamp": "@", "version": VERSION, "score": round(score, 5)}
        message |= {"country": countries[random.integers(len(countries))], "ms": int(random.integers(1, 99))}
        if features:
            values = random.normal(size=features).round(4)
            message["features"] = {f"input_{index:02}": value for index, value in enumerate(values)}
        yield json.dumps(message, separators=(",", ":")).encode()
