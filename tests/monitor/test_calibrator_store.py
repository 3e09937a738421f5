import json
import sys
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import chain

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from consumers.kafka.embedded import EmbeddedBroker
from consumers.wall_clock import now_ms
from core.errors import InputError
from monitor.calibration.store import CalibratorStore, StoreError, UnusableFileError
from monitor.calibration.store_files import StoreFiles
from tests.harness.calibrators import CALIBRATOR, draft
from tests.harness.monitor import Monitor
from tests.harness.s3 import S3Server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server, server.start().as_default():
        yield server


@pytest.fixture(params=["folder", "url", pytest.param("s3", marks=pytest.mark.services)])
def location(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3").new_location()
    return tmp_path / "new [folder]" if request.param == "folder" else f"memory://{uuid.uuid4()}"


@pytest.fixture
def store(location):
    return CalibratorStore(location)


def publish(store, times=1, version="v", digest=None):
    return [store.publish(draft("m", version, CALIBRATOR, "test", digest)).number for _ in range(times)]


def test_only_old_refits_that_are_not_pinned_are_pruned(store):
    refit = replace(draft("m", "v", CALIBRATOR, "refit"), seen_until_ms=1)
    for each in draft("m", "v", CALIBRATOR, "by hand"), *[refit] * 5:
        store.publish(each)
    store.pin("m", "v", 3)
    store.prune("m", "v", kept=2)
    assert [each.number for each in store.history("m", "v")] == [6, 5, 3, 1]
    assert store.publish(refit).number == 7


def test_versions_count_up_and_record_where_they_came_from(store):
    assert list(store.history("m", "v")) == store.models() == []
    before = now_ms()
    store.publish(draft("m", "v", CALIBRATOR, "first"))
    store.publish(draft("m", "v", CALIBRATOR, "second", "abc"))
    newest, oldest = store.history("m", "v")
    assert [(each.number, each.reason, each.digest) for each in (oldest, newest)] == [
        (1, "first", None),
        (2, "second", "abc"),
    ]
    assert before <= oldest.created_ms <= newest.created_ms <= now_ms()
    assert newest.calibrator.to_json() == CALIBRATOR.to_json()


@pytest.mark.parametrize("location", ["folder", pytest.param("s3", marks=pytest.mark.services)], indirect=True)
def test_concurrent_writers_lose_nothing(location):
    def write(writer):
        own, reasons = CalibratorStore(location), [f"{writer}.{turn}" for turn in range(4)]
        return [(own.publish(draft("m", "v", CALIBRATOR, reason)).number, reason) for reason in reasons]

    with ThreadPoolExecutor(6) as pool:
        written = sorted(chain(*pool.map(write, range(6))), reverse=True)
    assert [(each.number, each.reason) for each in CalibratorStore(location).history("m", "v")] == written


def test_a_write_that_dies_leaves_no_version(tmp_path, monkeypatch):
    def die(*_):
        raise OSError("disk gone")

    store = CalibratorStore(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="disk gone"):
        patch.setattr(LocalFileSystem, "mv", die)
        publish(store)
    assert store.listing("m", "v").stamps == {}
    assert publish(store) == list(store.listing("m", "v").stamps)


def test_any_text_is_a_safe_name(tmp_path):
    names = ["", ".", "..", "../x", "/x", "a/b", "a\\b", "a-b", "A", "a", "é", "模型", "\0", "\ud800", "*", "x" * 999]
    store = CalibratorStore(tmp_path / "store")
    for name in names:
        store.publish(draft(name, name, CALIBRATOR, "test"))
    assert store.models() == sorted((name, name) for name in names)
    paths = {str(path.relative_to(tmp_path)).lower() for path in tmp_path.rglob("*.json")}
    assert len(paths) == len(names) and all(path.startswith("store/") and path.count("/") == 3 for path in paths)


def test_pin_roll_back_and_unpin(store):
    with pytest.raises(InputError, match="has no calibrator in"):
        store.roll_back("m", "v")
    publish(store, 3)
    assert store.pinned("m", "v") is None
    assert [store.roll_back("m", "v"), store.roll_back("m", "v"), store.pinned("m", "v")] == [2, 1, 1]
    with pytest.raises(InputError, match="no calibrator before 1"):
        store.roll_back("m", "v")
    with pytest.raises(InputError, match="no calibrator 9"):
        store.pin("m", "v", 9)
    store.pin("m", "v", 3)
    publish(store)
    assert store.pinned("m", "v") == 3
    assert [store.unpin("m", "v"), store.unpin("m", "v"), store.pinned("m", "v")] == [True, False, None]


def test_a_digest_belongs_to_the_version_that_had_it(store):
    publish(store, version="", digest="old")
    publish(store, version="", digest="other")
    publish(store, version="2", digest="new")
    assert [store.version_with_digest("m", digest) for digest in ("old", "new", "unknown")] == ["", "2", None]
    assert store.version_with_digest("another", "old") is None


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:500], "not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[]", "no format number"),
        (lambda text: text.replace('"coefficients": [', '"coefficients": [1, '), "checksum"),
        (lambda text: json.dumps({**json.loads(text), "format": 2}), "format 2 .* upgrade"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_and_passed_over(tmp_path, damage, cause):
    store = CalibratorStore(tmp_path)
    publish(store, 3)
    path = next(tmp_path.rglob("00000002.json"))
    path.write_text(damage(path.read_text()))
    with pytest.raises(UnusableFileError, match=cause):
        store.pin("m", "v", 2)
    assert store.roll_back("m", "v") == 1


def test_a_file_copied_from_another_version_is_refused(tmp_path):
    store = CalibratorStore(tmp_path)
    publish(store, version="a")
    publish(store, version="b")
    next(tmp_path.glob("*/a_*/*.json")).replace(next(tmp_path.glob("*/b_*/*.json")))
    with pytest.raises(UnusableFileError, match="misplaced"):
        store.load("m", "b", 1)


class Talkative(fsspec.AbstractFileSystem):
    def ls(self, path, **_):
        raise RuntimeError(f"no access to\n{path}")


@pytest.mark.parametrize("scheme", ["talkative", "unknown"])
@pytest.mark.parametrize("rest", ["me:hunter2@host/x", "me:a/b@hunter2@host/x", "host/x?token=hunter2"])
def test_credentials_never_show(scheme, rest):
    fsspec.register_implementation("talkative", Talkative, clobber=True)
    with pytest.raises(StoreError, match="host/x") as refusal:
        CalibratorStore(f"{scheme}://{rest}").models()
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_a_file_is_not_a_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Not a directory"):
        publish(CalibratorStore(tmp_path / "file"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(StoreError, match=r"cbpe-monitor\[s3\]"):
        CalibratorStore("s3://bucket/calibrators")


@pytest.mark.services
def test_s3_refuses_to_replace_a_calibrator(s3):
    files = StoreFiles(s3.new_location())
    files.write("00000001.json", b"first", may_replace=False)
    with pytest.raises(StoreError):
        files.write("00000001.json", b"second", may_replace=False)
    assert files.read("00000001.json") == b"first"


@pytest.mark.services
def test_a_misspelt_bucket_is_an_error_and_not_an_empty_store(s3):
    for use in publish, CalibratorStore.models:
        with pytest.raises(StoreError, match="bucket does not exist"):
            use(CalibratorStore("s3://misspelt/calibrators"))


@pytest.mark.services
def test_a_wrong_key_is_refused_and_not_shown(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(StoreError, match="signature") as refusal:
        CalibratorStore(s3.new_location()).models()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.services
def test_the_running_monitor_outlives_an_outage_of_s3(s3, tmp_path):
    def is_at(scrape, calibrator, store_up, predictions):
        names = "cbpe_calibrator_version", "cbpe_calibrator_store_up", "cbpe_window_predictions"
        return tuple(map(scrape.value, names)) == (calibrator, store_up, predictions)

    location = s3.new_location()
    publish(store := CalibratorStore(location), version="")
    models = {"m": {"windows": ["1h"], "predictions": {"topic": "scores"}}}
    records = [b'{"score": %f}' % (rank / 201) for rank in range(1, 201)]
    with (
        closing(EmbeddedBroker("scores")) as kafka,
        Monitor.from_config(tmp_path, kafka.address, models, calibrators=location) as monitor,
    ):
        monitor.start()
        kafka.send(records)
        monitor.scrape_when(lambda scrape: is_at(scrape, 1, True, 200))

        s3.network.drop()
        try:
            with pytest.raises(StoreError, match="connect"):
                publish(store, version="")
            kafka.send(records)
            during_outage = monitor.scrape_when(lambda scrape: is_at(scrape, 1, False, 400))
        finally:
            s3.network.mend()

        assert during_outage.value("cbpe_estimated_accuracy")
        assert publish(store, version="") == [2]
        monitor.scrape_when(lambda scrape: is_at(scrape, 2, True, 400))
