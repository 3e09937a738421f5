"""The file, the API and the command, on evaluations that are made up."""

import csv
import io
import json
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import typer
from typer.testing import CliRunner

from core.checks.reading import CheckState, Firing, Reading
from core.errors import InputError
from core.estimation import Estimate
from core.evaluation import Evaluation, Findings
from core.labels.realized import Realized
from core.series import Series
from core.times import iso_time
from monitor.cli.history import history
from monitor.history import api, writer
from monitor.history.api import firings_document, history_document
from monitor.history.changes import NewEvaluation, NewFiring, Source, expire
from monitor.history.database import FILE_NAME, HistoryError, backup, open_to_write
from monitor.history.export import export as export_rows
from monitor.history.selection import select
from monitor.history.settings import HistorySettings
from monitor.history.writer import HistoryWriter
from tests.harness.monitor import COMMAND
from tests.triggers.receiver import wait_until

MINUTE, DAY = 60_000, 86_400_000
START = 1_767_225_600_000
NAMES = ["=1+1", "+x", "-x", "@x", 'a "b", c', "two\nlines", "[bold]<b>x</b>", "\x1b[2J", "'; drop table firings; --"]
FINDINGS = Findings({"accuracy": Estimate(0.9, 0.8, 0.95), "mcc": Estimate(-0.25, -0.5, 0.0)})


def made(minute, model="m", version="v1", segment=(), window="1m", tags=None, **fields):
    evaluation = Evaluation(model, Series(version, *segment), window, START + minute * MINUTE, 10, FINDINGS, **fields)
    return NewEvaluation(Source(model, tags or {}, 0), evaluation)


def changed(at_ms, has_fired, check="low", since_ms=None):
    state = CheckState.FIRING if has_fired else CheckState.OK
    reading = Reading("m", "v1", check, "estimated_accuracy", "critical", True, state, "why", has_fired, value=0.5)
    reading = replace(reading, since_ms=since_ms and START + since_ms)
    return NewFiring(Source("m", {}, 0), Firing(reading, START + at_ms, has_fired))


def store(folder, changes, **settings):
    with closing(HistoryWriter(folder, HistorySettings(**settings))) as written:
        written.add(list(changes))


def ask(folder, **query):
    return history_document(folder, {name: [each] if isinstance(each, str) else each for name, each in query.items()})


def ends(document):
    return [row["end"] for row in document["evaluations"]]


def at(*minutes):
    return [iso_time(START + minute * MINUTE) for minute in minutes]


def export(folder, name, *arguments):
    (app := typer.Typer()).command()(history)
    arguments = ["--state", str(folder), "--output", str(folder / name), *arguments]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    return folder / name


def test_a_row_is_the_evaluation_with_its_tags(tmp_path):
    new = made(1, tags={"team": "risk"}, calibrator=3, realized=Realized(0, 0.5, {"accuracy": 0.85}))
    store(tmp_path, [new])
    assert ask(tmp_path) == {"evaluations": [new.evaluation.to_json() | {"tags": {"team": "risk"}}], "next": None}


@pytest.mark.parametrize(
    ("query", "minutes"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"model": "n"}, [2]),
        ({"version": ""}, [3]),
        ({"version": ["", "v1"], "window": "1m", "model": "m"}, [1, 3, 5]),
        ({"tag": ["a=b=c", "d=e"]}, [5]),
        ({"tag": ["a=b=c", "d=f"]}, []),
        ({"segment": "country"}, [6, 7]),
        ({"segment": ["country=FR", "os"]}, [6, 8]),
        ({"segment": "*", "since": at(5), "until": "2026-01-01T01:07:00+01:00"}, [5, 6, 7]),
        ({"since": "1h"}, []),
        ({"limit": "2"}, [4, 5]),
    ],
)
def test_filters(tmp_path, query, minutes):
    whole = [made(1), made(2, "n"), made(3, version=""), made(4, window="1h"), made(5, tags={"a": "b=c", "d": "e"})]
    segments = [("country", "FR"), ("country", "DE"), ("os", "FR")]
    store(tmp_path, whole + [made(n, segment=each) for n, each in enumerate(segments, 6)])
    assert ends(ask(tmp_path, **query)) == at(*minutes)


@pytest.mark.parametrize(
    "query",
    [
        *({"limit": each} for each in ("0", "2001", "-1", "²", "9" * 5000, ["1", "2"])),
        *({"since": each} for each in ("yesterday", "", "2026-13-01")),
        {"since": "1h", "until": "2h"},
        {"cursor": "9" * 30 + "_1"},
        {"points": "5", "limit": "5"},
        {"tag": "team"},
        {"modle": "m"},
        {"model": ["m"] * 101},
        {"model": "\ud800"},
    ],
)
def test_a_bad_parameter_is_named(tmp_path, query):
    with pytest.raises(InputError, match=next(iter(query))) as caught:
        ask(tmp_path, **query)
    assert not isinstance(caught.value, HistoryError)


@pytest.mark.parametrize("most_characters", [api.MOST_CHARACTERS, 1000])
def test_pages_hold_every_row_once(tmp_path, monkeypatch, most_characters):
    monkeypatch.setattr(api, "MOST_CHARACTERS", most_characters)
    store(tmp_path, [made(minute, version=str(version)) for minute in range(10) for version in range(5)])
    pages = [ask(tmp_path, limit="7")]
    while pages[0]["next"]:
        pages.insert(0, ask(tmp_path, limit="7", cursor=pages[0]["next"]))

    found = [(row["end"], row["version"]) for page in pages for row in page["evaluations"]]
    assert found == [(end, str(version)) for end in at(*range(10)) for version in range(5)]
    assert (len(pages[-1]["evaluations"]) == 7) == (most_characters > 1000)


def test_points_are_spread_evenly_up_to_the_newest(tmp_path):
    store(tmp_path, map(made, range(100)))
    assert ends(ask(tmp_path, points="4")) == at(24, 49, 74, 99)
    assert ends(ask(tmp_path, points="100")) == at(*range(100))
    assert ask(tmp_path, points="1", metric="mcc")["evaluations"][0]["estimated"].keys() == {"mcc"}


def test_firings_that_are_found_again_are_stored_once(tmp_path):
    store(tmp_path, [changed(10, True), changed(20, False), changed(15, True, "other")])
    store(tmp_path, [changed(11, True), changed(21, False), changed(30, True)])

    found = firings_document(tmp_path, {"check": ["low"]})["firings"]
    assert [(row["at"], row["fired"]) for row in found] == [(iso_time(START + n), n != 20) for n in (10, 20, 30)]
    assert export(tmp_path, "out.csv", "--firings").read_text().count("why") == 4


def test_a_new_incident_is_stored_though_the_last_was_never_cleared(tmp_path):
    store(tmp_path, [changed(at_ms, True, since_ms=since_ms) for at_ms, since_ms in ((10, 5), (11, 6), (90, 80))])

    assert [row["at"] for row in firings_document(tmp_path, {})["firings"]] == [iso_time(START + n) for n in (10, 90)]


def test_missing_rows_and_metrics_are_pointed_out(tmp_path, capsys):
    store(tmp_path, [made(1, gap="Kafka deleted some")])

    assert pq.read_table(export(tmp_path, "out.parquet"))["gap"].to_pylist() == ["Kafka deleted some"]
    export_rows(tmp_path, select("evaluations", {"metric": ["mcc", "acuracy"]}), None, "table", tmp_path / "out.txt")
    assert "Kafka deleted some" in (tmp_path / "out.txt").read_text()
    assert capsys.readouterr().err == "None of these rows has a value for 'acuracy'.\n"


def test_names_stay_text_in_every_format(tmp_path):
    store(tmp_path, [made(n, name, name, (name, name), tags={"t": name}) for n, name in enumerate(NAMES)])
    columns, every = ("model", "version", "segment", "segment_value", "tag_t"), ("--segment", "*")

    lines = export(tmp_path, "out.jsonl", *every).read_text().splitlines()
    assert [json.loads(line) for line in lines] == ask(tmp_path, segment="*")["evaluations"]
    assert [len(ask(tmp_path, model=name, segment=f"{name}={name}")["evaluations"]) for name in NAMES] == [1] * 9

    table = pq.read_table(export(tmp_path, "out.parquet", *every))
    assert [table[column].to_pylist() for column in columns] == [NAMES] * 5
    assert table["end"][1].as_py().timestamp() * 1000 == START + MINUTE

    rows = list(csv.DictReader(io.StringIO(export(tmp_path, "out.csv", *every).read_bytes().decode(), newline="")))
    guarded = ["'" + name for name in NAMES[:4]] + NAMES[4:]
    assert [[row[column] for row in rows] for column in columns] == [guarded] * 5
    assert (rows[0]["estimated_mcc"], rows[0]["estimated_mcc_lower"]) == ("-0.25", "-0.5")

    shown = export(tmp_path, "out.txt", *every, "--format", "table").read_text()
    assert len(shown.splitlines()) == 1 + len(NAMES) and "\x1b" not in shown
    assert all(text in shown for text in (r"two\nlines", "[bold]<b>x</b>", "0.900 (0.800-0.950)"))


def test_an_export_has_every_row_and_every_metric_that_any_row_has(tmp_path):
    last = made(999, realized=Realized(0, 1.0, {"own": 2.0}))
    store(tmp_path, [*(made(n // 3, version=str(n)) for n in range(700)), last])

    table = pq.read_table(export(tmp_path, "out.parquet"))
    assert table["version"].to_pylist() == [*map(str, range(700)), "v1"]
    assert table["realized_own"].to_pylist() == [None] * 700 + [2.0]
    assert pq.read_table(export(tmp_path, "out.parquet", "--limit", "2"))["version"].to_pylist() == ["699", "v1"]
    assert pq.read_table(export(tmp_path, "out.parquet", "--model", "none")).num_rows == 0
    with pytest.raises(InputError, match="own files"):
        export(tmp_path, FILE_NAME, "--format", "csv")


def test_the_command_reads_while_the_monitor_writes(tmp_path):
    with closing(HistoryWriter(tmp_path / "state", HistorySettings())) as written:
        written.add([made(1), made(2)])
        written.flush(30)
        with closing(sqlite3.connect(tmp_path / "state" / FILE_NAME)) as other:
            other.execute("begin immediate")
            ran = subprocess.run([COMMAND, "history", "--format", "jsonl"], cwd=tmp_path, capture_output=True)
        assert [json.loads(line)["end"] for line in ran.stdout.splitlines()] == at(1, 2), ran.stderr

        (tmp_path / "copy").mkdir()
        assert backup(tmp_path / "state", tmp_path / "copy" / FILE_NAME)
        assert ends(ask(tmp_path / "copy")) == at(1, 2)


def test_no_history_is_empty_to_the_api_and_an_error_to_the_command(tmp_path):
    assert ask(tmp_path) == {"evaluations": [], "next": None}
    with pytest.raises(InputError, match="there is no history"):
        export(tmp_path, "out.csv")
    assert not backup(tmp_path, tmp_path / "copy") and not list(tmp_path.iterdir())


def run_sql(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.execute(sql)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: run_sql(path, "pragma user_version = 2"), "format 2, from a newer"),
        (lambda path: run_sql(path, "pragma application_id = 7"), "some other database"),
        (lambda path: path.write_bytes(b"junk" * 2000), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_alone(tmp_path, spoil, said):
    store(tmp_path, map(made, range(100)))
    spoil(tmp_path / FILE_NAME)
    before = (tmp_path / FILE_NAME).read_bytes()

    for use in (lambda: store(tmp_path, [made(200)])), (lambda: ask(tmp_path)):
        with pytest.raises(HistoryError, match=f"{said}.*move it away"):
            use()
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_changes_wait_out_a_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_RETRY_S", 0.01)
    monkeypatch.setattr(writer, "MOST_WAITING", 3)
    with closing(open_to_write(tmp_path)) as other, closing(HistoryWriter(tmp_path, HistorySettings())) as written:
        other.execute("begin immediate")
        written.add([made(minute) for minute in range(5)])
        wait_until(lambda: not written.is_up)
        other.rollback()
        wait_until(lambda: written.is_up)
        assert (ends(ask(tmp_path)), written.dropped) == (at(0, 1, 2), 2)


def test_changes_wait_out_a_full_disk(tmp_path, monkeypatch, caplog):
    def with_no_room(folder):
        (database := open_to_write(folder)).execute("pragma max_page_count = 1")
        return database

    monkeypatch.setattr(writer, "_RETRY_S", 0.01)
    monkeypatch.setattr(writer, "open_to_write", with_no_room)
    with closing(HistoryWriter(tmp_path, HistorySettings())) as written:
        written.add([made(minute) for minute in range(100)])
        wait_until(lambda: not written.is_up)
        monkeypatch.setattr(writer, "open_to_write", open_to_write)
    assert ends(ask(tmp_path)) == at(*range(100))
    assert caplog.text.count("disk is full") == 1


def test_a_row_that_cannot_be_stored_costs_only_itself(tmp_path):
    store(tmp_path, [made(1), made(10**10, "far"), made(2, version="\ud800"), made(3)])
    assert ends(ask(tmp_path)) == at(1, 3)


def test_the_file_levels_off(tmp_path):
    sizes = []
    for day in range(12):
        store(tmp_path, (made(day * 1440 + n * 5, version=str(day)) for n in range(288)), retention="3d")
        sizes.append((tmp_path / FILE_NAME).stat().st_size)
    assert sizes[-1] <= 1.05 * sizes[4] and sizes[2] > 2 * sizes[0]


def test_the_rows_of_a_model_that_is_gone_expire_by_the_wall_clock(tmp_path):
    store(tmp_path, [made(1), changed(1, True), made(2, "other")])
    with closing(open_to_write(tmp_path)) as database:
        for days, left in (89, 2), (91, 0):
            with database:
                expire(database, HistorySettings(), {}, int(time.time() * 1000) + days * DAY)
            assert (len(ends(ask(tmp_path))), len(firings_document(tmp_path, {})["firings"])) == (left, left // 2)
