import subprocess
import sys
from contextlib import closing

import pytest

from core.errors import InputError
from monitor.state import State

CRASH = """
import os, pathlib, sys
from monitor.state import State
state = State(pathlib.Path(sys.argv[1]))
with state.transaction():
    state.write({"a": {"part": b"committed"}})
with state.transaction():
    state.write({"a": {"part": b"half done"}})
    os._exit(9)
"""


def stored(folder, model):
    with closing(State(folder)) as state:
        return state.load(model)


def test_a_model_has_exactly_the_parts_of_its_last_commit(tmp_path):
    last = {"kept": b"\0\xff", "changed": b"new", "added": b""}
    with closing(State(tmp_path)) as state, state.transaction():
        state.write({"a": {"kept": b"\0\xff", "changed": b"old", "dropped": b"x"}, "b": {"changed": b"other"}})
    with closing(State(tmp_path)) as state, state.transaction():
        state.load("a")
        state.write({"a": last})
    assert [stored(tmp_path, model) for model in "abc"] == [last, {"changed": b"other"}, {}]


def test_a_commit_survives_a_crash(tmp_path):
    assert subprocess.run([sys.executable, "-c", CRASH, tmp_path]).returncode == 9
    assert stored(tmp_path, "a") == {"part": b"committed"}


def test_a_second_monitor_cannot_share_the_folder(tmp_path):
    with closing(State(tmp_path)):
        second = subprocess.run([sys.executable, "-c", CRASH, tmp_path], capture_output=True, text=True)
    assert "another monitor is using it" in second.stderr
    assert stored(tmp_path, "a") == {}


def test_a_damaged_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / "state.duckdb").write_bytes(b"damaged" * 1000)
    with pytest.raises(InputError, match="cannot open the state"):
        State(tmp_path)
    assert (tmp_path / "state.duckdb").read_bytes() == b"damaged" * 1000
