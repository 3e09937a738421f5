"""Mutated messages of every format, each between good ones: no crash, no hang and no good neighbour lost or changed"""

import argparse
import gzip
import json
import time
from collections import Counter
from random import Random
from typing import Any

import numpy as np

from benchmarks.wire import Format, formats
from consumers.kafka.fetched import Fetched
from consumers.registry.client import Registry
from monitor.decoders import Decoders
from tests.harness.registry import local_registry
from tests.messages import RECORD_MS, config_of, message

BATCH = 500
_ODD_VALUES = [
    *(None, True, 0, -1, 2, 0.5, 2**63, 10**400, 1e308, float("nan"), float("-inf"), [], {}, [[]], [None], [{}]),
    *("", "x", "0,5", "\ud800", "\0", "x" * 300, "{", "[1]", "AA==", "t:0", "LABEL_999", "2026-13-45", "9999-12-31"),
    *([0.5] * 101, [2**40, 0], [-1, -2], [[[[0.5]]]], ["a", "b"], [["a", 1]], {"label": [], "score": {}}, {"a": None}),
    *({"values": [1], "indices": [[]], "size": 2}, {"values": [], "indices": [], "size": 10**12}, {"score": [[1]]}),
]
_TOKENS = (
    b'"',
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"\\",
    b"\0",
    b"\xff",
    b"NaN",
    b"-",
    b"e999",
    b"[" * 2000,
    b"\x1f\x8b",
)


def mutated_bytes(data: bytes, random: Random) -> bytes:
    start = random.randrange(len(data) + 1)
    end = min(len(data), start + random.choice([0, 1, 1, 2, 8, len(data)]))
    inserts = b"", random.choice(_TOKENS), random.randbytes(end - start), data[start:end] * 2
    return data[:start] + random.choice(inserts) + data[end:]


def mutated_document(value: Any, random: Random) -> Any:
    """Still JSON, with one part dropped or replaced."""
    if not (isinstance(value, dict | list) and value) or random.random() < 0.15:
        return random.choice([random.choice(_ODD_VALUES)] * 4 + [[value], {"score": value}])
    copy, key = value.copy(), random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mutated_document(copy[key], random)
    return copy


def mutated(value: bytes, headers: list[tuple[str, bytes]], random: Random) -> tuple[bytes | None, list[Any]]:
    way = random.random()
    if way < 0.15 and headers:
        name, text = headers[place := random.randrange(len(headers))]
        other = random.choice([(name, None), (name.upper(), text), ("x", text), (name, mutated_bytes(text, random))])
        return value, [*headers[:place], other, *headers[place + 1 :]]
    if way < 0.6 and value.startswith((b"{", b"[")):
        return json.dumps(mutated_document(json.loads(value), random)).encode(), headers
    if way > 0.98:
        return random.choice([None, mutated_bytes(gzip.compress(value, mtime=0), random)]), headers
    for _ in range(random.choice([1, 1, 2, 5])):
        value = mutated_bytes(value, random)
    return value, headers


def fuzz(of_format: Format, registry: dict[str, Any], count: int, seed: int) -> tuple[Counter[str], float]:
    """What became of the mutated messages, and the most seconds of processor time that a batch took."""
    random, outcomes, slowest_s = Random(f"{seed} {of_format.name}"), Counter[str](), 0.0
    config = config_of(registry, churn={"labels": {"topic": "other"}} | of_format.model)
    decoders = Decoders.of_all_models(config, Registry(config.registry, patience_s=30))
    good = [of_format.sent(number, random.random()) for number in range(min(count, BATCH))]
    messages = [message(*each, time_ms=RECORD_MS + number) for number, each in enumerate(good)]
    (alone,) = decoders.decode(Fetched.of("topic", messages)).values()
    assert len(alone.checked.rows) >= len(good), f"{of_format.name}: the good messages are not read"
    for start in range(0, count, len(good)):
        side = start // len(good) % 2  # a batch's first message steers its fast paths
        mixed = [message(*mutated(*random.choice(good), random)) for _ in good]
        pairs = zip(mixed, messages, strict=True) if side else zip(messages, mixed, strict=True)
        started_s = time.thread_time()
        (result,) = decoders.decode(Fetched.of("topic", [each for pair in pairs for each in pair])).values()
        rejected = Counter(reason.name.lower() for _, reason, fault in result.rejects() if fault)
        slowest_s = max(slowest_s, time.thread_time() - started_s)
        _require_same(result.checked.of_messages(np.arange(side, 2 * len(good), 2)).rows, alone.checked.rows)
        _require_valid(result.checked.rows)
        filtered = 2 * len(good) - len(result.taken) - len(result.unsure)
        outcomes += rejected + Counter(filtered=filtered, read=len(good) - filtered - rejected.total())
    return outcomes, slowest_s


def _require_same(rows: Any, expected: Any) -> None:
    for name in {"scores", "values", "ids", "times_ms"} & vars(expected).keys():
        assert np.array_equal(getattr(rows, name), getattr(expected, name)), f"a good neighbour's {name} changed"


def _require_valid(rows: Any) -> None:
    scores = getattr(rows, "scores", np.zeros(0))
    assert ((scores >= 0) & (scores <= 1)).all(), "a score that is no probability was let through"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000, help="how many to mutate, over all formats")
    parser.add_argument("--seed", type=int, default=0)
    arguments, total = parser.parse_args(), Counter[str]()
    with local_registry() as server:
        for each in (known := formats(server)):
            outcomes, slowest_s = fuzz(each, {"url": server.url}, -(-arguments.messages // len(known)), arguments.seed)
            print(
                f"  {each.name:<24}{outcomes.total():>9,} mutated; the slowest batch took {slowest_s:.2f} s", flush=True
            )
            total += outcomes
    print(f"{total.total():,} mutated messages:", ", ".join(f"{count:,} {name}" for name, count in total.most_common()))


if __name__ == "__main__":
    main()
