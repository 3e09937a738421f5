import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing

import duckdb
import pytest

from core.errors import InputError
from monitor.storage import state as state_module
from monitor.storage.backup import BackupDesk, back_up
from monitor.storage.slots import MEANING, Slots
from monitor.storage.state import FILE, State

CRASH = """
import os, pathlib, sys
from monitor.storage.state import State
state = State(pathlib.Path(sys.argv[1]))
state.commit(lambda: state.write({"a": {"part": b"committed"}}))
state.commit(lambda: (state.write({"a": {"part": b"half done"}}), os._exit(9)))
"""


def stored(folder, model):
    with closing(State(folder)) as state:
        return state.load(model)


def store(folder, parts):
    with closing(State(folder)) as state:
        for key in parts:
            state.load(key)
        state.commit(lambda: state.write(parts))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_model_has_exactly_the_parts_of_its_last_commit(tmp_path):
    last = {"kept": b"\0\xff", "changed": b"new", "added": b""}
    store(tmp_path, {"a": {"kept": b"\0\xff", "changed": b"old", "dropped": b"x"}, "b": {"changed": b"other"}})
    store(tmp_path, {"a": last})
    assert [stored(tmp_path, model) for model in "abc"] == [last, {"changed": b"other"}, {}]


def test_a_state_may_be_larger_than_the_memory_of_its_database(tmp_path, monkeypatch):
    monkeypatch.setitem(state_module._SETTINGS, "memory_limit", "64MB")
    parts = {str(number): os.urandom(1_000_000) for number in range(80)}
    store(tmp_path / "state", {"a": parts})
    store(tmp_path / "state", {"a": (parts := parts | {"7": parts["8"][:50_000]})})
    back_up(tmp_path / "state", "", tmp_path / "copy")
    assert [stored(tmp_path / name, "a") == parts for name in ("state", "copy")] == [True, True]


@pytest.mark.parametrize("room", [0, 4096, 20_000])
def test_a_first_start_on_a_full_disk_leaves_no_damage(room, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    failed = subprocess.run([sys.executable, "-c", CRASH, tmp_path], capture_output=True, text=True, preexec_fn=limit)
    assert "File too large" in failed.stderr and "put a backup" not in failed.stderr.splitlines()[-1]
    store(tmp_path, {"a": {"part": b"kept"}})
    assert stored(tmp_path, "a") == {"part": b"kept"}


def test_a_commit_survives_a_crash(tmp_path):
    assert subprocess.run([sys.executable, "-c", CRASH, tmp_path]).returncode == 9
    assert stored(tmp_path, "a") == {"part": b"committed"}


@pytest.mark.parametrize("lose", [os.unlink, lambda path: os.truncate(path, path.stat().st_size - 10)])
def test_a_log_that_is_missing_or_cut_short_is_no_mere_crash(lose, tmp_path):
    store(tmp_path, {"a": {"part": b"older"}})
    subprocess.run([sys.executable, "-c", CRASH, tmp_path])
    whole = (log := tmp_path / f"{FILE}.wal").read_bytes()
    lose(log)
    with pytest.raises(InputError, match=r"only 1 of its 2 commits.*delete state\.duckdb\.tally"):
        State(tmp_path)
    log.write_bytes(whole)
    assert stored(tmp_path, "a") == {"part": b"committed"}
    lose(log)
    (tmp_path / f"{FILE}.tally").unlink()
    assert stored(tmp_path, "a") == {"part": b"older"}


def test_a_clean_stop_leaves_no_log_to_lose(tmp_path):
    store(tmp_path, {"a": {"part": b"kept"}})
    assert not list(tmp_path.glob("*.wal"))


def test_pieces_may_be_stored_in_any_order(tmp_path):
    store(tmp_path, {"a": (parts := {"one": os.urandom(200_000), "two": os.urandom(50_000)})})
    with duckdb.connect(tmp_path / FILE) as database:
        database.execute("create or replace table parts as from parts order by data")
    assert stored(tmp_path, "a") == parts


def test_a_second_monitor_cannot_share_the_folder(tmp_path):
    with closing(State(tmp_path)):
        second = subprocess.run([sys.executable, "-c", CRASH, tmp_path], capture_output=True, text=True)
    assert "another monitor is using it" in second.stderr
    assert stored(tmp_path, "a") == {}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"damaged" * 1000,
        lambda data: data[: len(data) // 2],
        lambda data: data[:20_000] + bytes(len(data) - 20_000),
    ],
)
def test_a_damaged_file_is_refused_and_left_alone(damage, tmp_path):
    store(tmp_path, {"a": {"part": os.urandom(2_000_000)}})
    (tmp_path / FILE).write_bytes(damage((tmp_path / FILE).read_bytes()))
    before = files(tmp_path)
    with pytest.raises(InputError, match=r"the state in .* put a backup in its place"):
        stored(tmp_path, "a")
    assert files(tmp_path) == before


def test_a_state_without_its_file_is_refused_and_left_alone(tmp_path):
    store(tmp_path, {"a": {"part": b"kept"}})
    (tmp_path / FILE).unlink()
    before = files(tmp_path)
    with pytest.raises(InputError, match="put a backup in its place"):
        State(tmp_path)
    assert files(tmp_path) == before


def test_damage_that_shows_in_a_commit_is_not_taken_for_a_full_disk(tmp_path):
    store(tmp_path, {"a": {"part": (part := os.urandom(2_000_000))}})
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes().replace(part[1_000_000:1_000_020], bytes(20)))
    (give_up := threading.Event()).set()
    with closing(State(tmp_path)) as state, pytest.raises(InputError, match=r"cannot write .* put a backup"):
        state.commit(lambda: state.database.execute("from parts").fetchall(), give_up=give_up)
    assert state.fault is None


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(State(tmp_path)) as state:
        state.database.execute("update format set version = version + 1")
    before = files(tmp_path)
    with pytest.raises(InputError, match="Upgrade cbpe-monitor"):
        State(tmp_path)
    assert files(tmp_path) == before


def test_what_no_model_claims_is_kept_for_a_week(tmp_path, monkeypatch):
    def start(days_on, **meanings):
        monkeypatch.setattr(time, "time", lambda: days_on * 86_400 + 1e9)
        with closing(State(tmp_path)) as state:
            slots = Slots(state)
            keys = {model: slots.for_counts(model, {"score": score}) for model, score in meanings.items()}
            parts = {keys[m]: state.load(keys[m]) | {MEANING: b'{"score": "%b"}' % meanings[m].encode()} for m in keys}
            state.commit(lambda: (slots.settle(), state.write(parts)))
            return keys

    first = start(0, a="p", b="p")
    assert start(100, a="q")["a"] != first["a"]
    assert start(106, a="p", b="p") == first
    start(107, a="p")
    assert stored(tmp_path, first["b"]) and start(115, a="p") == {"a": first["a"]}
    assert not stored(tmp_path, first["b"])


def test_a_backup_of_a_stopped_monitor_is_a_state_folder(tmp_path):
    store(state := tmp_path / "it's here", {"a": {"part": b"kept"}})
    (state / "calibrators").mkdir()
    (state / "calibrators" / "1.json").write_text("{}")
    back_up(state, str(state / "calibrators"), copy := tmp_path / "the 'copy'")
    assert stored(copy, "a") == {"part": b"kept"} and (copy / "calibrators" / "1.json").exists()
    for source, destination, said in (state, copy, "a new folder"), (tmp_path, tmp_path / "x", "no state"):
        with pytest.raises(InputError, match=said):
            back_up(source, "", destination)


@pytest.mark.parametrize("has_crashed", [False, True])
def test_a_backup_may_be_copied_over_the_state(has_crashed, tmp_path):
    store(state := tmp_path / "state", {"a": {"part": b"older"}})
    back_up(state, "", tmp_path / "copy")
    store(state, {"a": {"part": b"newer"}})
    if has_crashed:
        subprocess.run([sys.executable, "-c", CRASH, state])
    shutil.copytree(tmp_path / "copy", state, dirs_exist_ok=True)  # a mount point cannot be replaced
    assert stored(state, "a") == {"part": b"older"}
    store(state, {"a": {"part": b"goes on"}})
    assert stored(state, "a") == {"part": b"goes on"}


def test_what_an_interrupted_backup_left_is_cleared_away(tmp_path):
    abandoned, waiting = (tmp_path / f"backup-{32 * digit}" for digit in "01")
    old = abandoned.with_suffix(".asked"), abandoned.with_suffix(".done"), tmp_path / "backup-notes.txt"
    for path in *old, waiting.with_suffix(".asked"), waiting.with_suffix(".part"):
        path.write_text("half")
    for path in old:
        os.utime(path, (0, 0))
    with closing(State(tmp_path)) as state:
        (desk := BackupDesk(state)).step()
        desk._copying.join()
    left = {path.name for path in tmp_path.glob("backup*")}
    assert left == {"backup-notes.txt", f"{waiting.name}.asked", f"{waiting.name}.done"}
