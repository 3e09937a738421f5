import threading
import time
from dataclasses import replace

import pytest
from fsspec.implementations.local import LocalFileSystem

from core.errors import InputError
from monitor.calibration.store import CalibratorStore
from monitor.calibration.watch import CalibratorWatch
from tests.harness.calibrators import CALIBRATOR, CLASSES, draft


@pytest.fixture
def store(tmp_path):
    return CalibratorStore(tmp_path)


@pytest.fixture
def start(store):
    started = []

    def start(**timing):
        started.append(watch := CalibratorWatch(store, **timing))
        watch.watch("m", "v", CLASSES)
        until(lambda: watch.checked("m", "v"))
        return watch

    yield start
    for watch in started:
        watch.close()


@pytest.fixture
def watch(start):
    return start(poll_s=0.01)


def until(condition, seconds=5):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def number(watch):
    stored = watch.get("m", "v")
    return stored and stored.number


def publish(store, times=1):
    for _ in range(times):
        store.publish(draft("m", "v", CALIBRATOR, "test"))


def fail(*_, **__):
    raise OSError("the store is down")


def test_by_default_a_change_shows_within_two_seconds(store, start):
    watch = start()
    publish(store)
    until(lambda: number(watch) == 1, seconds=2)


def test_a_newly_watched_version_does_not_wait_for_the_poll(store, start):
    watch = start(poll_s=60)
    store.publish(draft("m", "other", CALIBRATOR, "test"))
    watch.watch("m", "other", CLASSES)
    until(lambda: watch.get("m", "other"))
    assert watch.get("m", "v") is None
    watch.forget("m", "other")
    assert watch.get("m", "other") is None and not watch.checked("m", "other")


def test_it_follows_the_newest_and_the_pin(store, watch):
    publish(store, 3)
    until(lambda: number(watch) == 3)
    for expected in (2, 1):
        store.roll_back("m", "v")
        until(lambda expected=expected: number(watch) == expected)
    pinned = watch.get("m", "v")
    watch.offer(draft("m", "v", CALIBRATOR, "refit"))
    until(lambda: 4 in store.listing("m", "v").stamps)
    time.sleep(0.05)
    assert watch.get("m", "v") is pinned
    store.unpin("m", "v")
    until(lambda: number(watch) == 4)
    assert watch.healthy and watch.errors == 0


@pytest.mark.parametrize("fault", ["damaged", "other classes", "damaged pin", "down"])
def test_the_last_good_one_stays(store, watch, tmp_path, monkeypatch, caplog, fault):
    publish(store)
    until(lambda: number(watch) == 1)
    good, folder = watch.get("m", "v"), next(tmp_path.glob("*/*"))
    if fault == "down":
        monkeypatch.setattr(LocalFileSystem, "ls", fail)
    elif fault == "other classes":
        store.publish(draft("m", "v", replace(CALIBRATOR, classes=("1", "0")), "test"))
    else:
        (folder / ("00000002.json" if fault == "damaged" else "pin.json")).write_text("{")
    until(lambda: not watch.healthy)
    time.sleep(0.05)
    assert watch.get("m", "v") is good and watch.errors > 0
    assert [record.levelname for record in caplog.records].count("WARNING") == 1

    monkeypatch.undo()
    store.unpin("m", "v")
    publish(store)
    until(lambda: watch.healthy and number(watch) > 1)


@pytest.mark.parametrize(("pin", "damaged", "expected"), [(None, 3, 2), (2, 2, 1)])
def test_at_start_it_falls_back_but_never_past_a_pin(store, start, tmp_path, pin, damaged, expected):
    publish(store, 3)
    if pin:
        store.pin("m", "v", pin)
    next(tmp_path.rglob(f"0000000{damaged}.json")).write_text("")
    watch = start()
    assert number(watch) == expected
    until(lambda: not watch.healthy)


def test_a_store_that_hangs_blocks_nobody(store, start, monkeypatch):
    publish(store)
    watch, released = start(poll_s=0.01, patience_s=0.1), threading.Event()
    monkeypatch.setattr(LocalFileSystem, "ls", lambda *_, **__: released.wait(10) and fail())
    until(lambda: not watch.healthy)
    began = time.monotonic()
    watch.offer(draft("m", "new", CALIBRATOR, "reference"))
    assert number(watch) == 1 and watch.get("m", "new").calibrator is CALIBRATOR and watch.checked("m", "new")
    watch.close(timeout_s=0.05)
    assert time.monotonic() - began < 2
    released.set()


def test_an_offer_serves_at_once_and_is_saved_when_the_store_returns(store, watch, monkeypatch):
    monkeypatch.setattr(LocalFileSystem, "makedirs", fail)
    watch.offer(draft("m", "v", CALIBRATOR, "reference", "abc"))
    until(lambda: watch.errors > 2)
    assert number(watch) == 0
    monkeypatch.undo()
    until(lambda: number(watch) == 1 and watch.healthy)
    assert [(each.reason, each.digest) for each in store.history("m", "v")] == [("reference", "abc")]


def test_a_restart_does_not_put_the_reference_over_a_later_calibrator(store, start):
    store.publish(draft("m", "v", CALIBRATOR, "reference", "abc"))
    publish(store)
    for digest, newest in [("abc", 2), ("changed", 3)]:
        watch = start()
        watch.offer(draft("m", "v", CALIBRATOR, "reference", digest))
        watch.close()
        assert max(store.listing("m", "v").stamps) == newest


def test_an_offer_for_other_classes_is_refused(watch):
    with pytest.raises(InputError, match="for classes"):
        watch.offer(draft("m", "v", replace(CALIBRATOR, classes=("a", "b")), "reference"))
