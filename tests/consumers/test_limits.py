"""Hostile input is refused within bounds, and costs no neighbour."""

import gc
import gzip
import json
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from benchmarks.fuzz import fuzz
from benchmarks.wire import formats
from consumers.decoding.cells import Cells
from consumers.records import Records
from consumers.schema import MOST_BYTES, MOST_CLASSES, MOST_ROWS
from consumers.values import LONGEST_NAME
from tests.harness.registry import local_registry
from tests.messages import decoded, faults, message

GOOD = {"p": [0.5], "label": 1, "id": "a"}
ROWS = {"predictions": {"score": "p[*] | output(p)[*] | text.json()[*]"}}
MOST_PROCESSOR_S = 60
MOST_MEMORY = 3 * MOST_BYTES


def padded(size):
    return json.dumps(GOOD).encode().ljust(size)


def tensor(*shape):
    return {"outputs": [{"name": "p", "shape": shape, "data": [0.5]}]}


def past_each_limit():
    zeros = gzip.compress(bytes(64 << 20), 1)
    return {
        "size": (ROWS, padded(MOST_BYTES + 1), "too_large"),
        "gzip bomb": (ROWS, zeros, "too_large"),
        "small gzip bomb": (ROWS, gzip.compress(padded(1 << 20)), "too_large"),
        "nesting": (ROWS, b'{"unused":' + b"[" * 1_000_000, "too_large"),
        "nesting in a score": (ROWS, b'{"p":' + b"[" * 5000 + b"]" * 5000 + b"}", "too_large"),
        "nesting in text": (ROWS, {"text": "[" * 1_000_000}, "too_large"),
        "rows": (ROWS, {"p": [0] * (MOST_ROWS + 1)}, "too_large"),
        "rows by shape": (ROWS, tensor(10**12, 1), "malformed"),
        "dimensions": (ROWS, tensor(*[10**18] * 100_000), "malformed"),
        "classes": (ROWS, {"p": [[0.0] * (MOST_CLASSES + 1)]}, "too_large"),
        "classes in a map": (ROWS, {"p": [dict.fromkeys(range(100_000), 0)]}, "too_large"),
        "classes by size": (ROWS, {"p": [{"size": 10**12, "indices": [], "values": []}]}, "too_large"),
        "label": ({"labels": {}, "positive": "x"}, GOOD | {"label": "x" * (LONGEST_NAME + 1)}, "too_large"),
    }


def refuse_all():
    decoded([GOOD], **ROWS)
    for name, (model, bad, reason) in past_each_limit().items():
        messages = [message(each) for each in (GOOD, bad, GOOD)]
        tracemalloc.start()
        result = decoded(messages, **model)
        found, peak = faults(result), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert [each for each, _ in found] == [reason], (name, found)
        assert len(result.checked.rows) == 2, name
        assert peak < MOST_MEMORY, (name, peak)


def test_input_past_each_limit_is_refused_under_a_cap_on_memory_and_time():
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_PROCESSOR_S, MOST_PROCESSOR_S))
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    script = "from tests.consumers.test_limits import refuse_all; refuse_all()"
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], preexec_fn=cap, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()


@pytest.mark.parametrize(
    ("model", "value", "rows"),
    [
        (ROWS, lambda: padded(MOST_BYTES), 1),
        (ROWS, lambda: b'{"p": [0.5], "unused":' + b"[" * 500 + b"]" * 500 + b"}", 1),
        (ROWS, lambda: {"p": [0.5] * MOST_ROWS, "id": "x" * 1_000_000, "version": "v" * 1_000_000}, MOST_ROWS),
        (ROWS | {"classes": list(range(MOST_CLASSES))}, lambda: {"p": [[1 / MOST_CLASSES] * MOST_CLASSES]}, 1),
        ({"labels": {}, "positive": "x"}, lambda: GOOD | {"label": "x" * LONGEST_NAME}, 1),
    ],
)
def test_input_at_each_limit_is_read(model, value, rows):
    assert len(decoded([value()], **model).checked.rows) == rows


def test_a_short_fuzz_of_every_format():
    with local_registry() as server:
        for each in formats(server):
            outcomes, _ = fuzz(each, {"url": server.url}, 150, seed=0)
            assert 0 < outcomes["read"] < outcomes.total() == 150, each.name


def test_a_batch_with_rejects_is_freed_without_the_collector():
    def held():
        return sum(type(each) in (Records, Cells) for each in gc.get_objects())

    gc.collect()
    before = held()
    gc.disable()
    try:
        assert len(faults(decoded([GOOD, b"bad", {"p": [7]}, {"p": 1}, GOOD | {"version": []}], **ROWS))) == 4
        assert held() == before
    finally:
        gc.enable()
