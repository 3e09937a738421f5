"""The segments' latest gauges, stored so that a restart can serve them while it works out thousands anew."""

import zlib
from collections.abc import Iterable

import msgspec

from core.estimation import Estimate
from core.evaluation import Evaluation, Findings, Withheld
from core.series import Series

_Entry = tuple[Series, str, int, int, dict[str, Estimate], Withheld | None]


def packed(evaluations: Iterable[Evaluation]) -> bytes:
    entries = [(e.series, e.window, e.end_ms, e.predictions, e.findings.estimated, e.withheld) for e in evaluations]
    return zlib.compress(msgspec.msgpack.encode(entries), 1) if entries else b""


def unpacked(model: str, stored: bytes) -> list[Evaluation]:
    entries = msgspec.msgpack.decode(zlib.decompress(stored), type=list[_Entry]) if stored else []
    return [
        Evaluation(model, series, window, end_ms, rows, Findings(estimated), withheld)
        for series, window, end_ms, rows, estimated, withheld in entries
    ]
