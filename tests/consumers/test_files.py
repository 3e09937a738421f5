import bz2
import gzip
import io
import lzma
import os
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from consumers.files.reading import classes_in, read_labels, read_rows
from consumers.ids import hashed_ids
from consumers.records import Reason
from consumers.schema import BINARY, Fields, LabelFields, Schema
from core.errors import InputError
from core.labels.join import Labels
from core.rows import Rows


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def locked(archive):
    flags = archive.index(b"PK\x01\x02") + 8
    return archive[:flags] + b"\x01" + archive[flags + 1 :]


def as_parquet(table):
    parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


TABLE = pd.DataFrame({"timestamp": ["2026-01-01T00:00:00", "2026-01-01T00:00:01"], "score": [0.25, 1], "label": [0, 1]})
CSV = TABLE.to_csv(index=False)
JSON_LINES = TABLE.to_json(orient="records", lines=True)
SAVED = {
    "plain.csv": CSV.encode(),
    "windows.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "european.csv": TABLE.to_csv(sep=";", decimal=",").encode(),
    "headings.tsv": TABLE.rename(columns=str.title).to_csv(sep="\t").encode(),
    "booleans.csv": TABLE.astype({"label": bool}).to_csv().encode(),
    "unicode.txt": CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian.csv": f"\ufeff{CSV}".encode("utf-16-be"),
    "wide.csv": CSV.encode("utf-32"),
    "unmarked.csv": CSV.encode("utf-16-le"),
    "total.csv": f"{CSV}Total,0.5,1\n".encode(),
    "totals.csv": (TABLE.to_csv(sep=";", decimal=",") + ';;;\n;"Summe:";1,25;1\nAverage;;0,625;0,5\n;;;\n').encode(),
    "note.csv": TABLE.assign(note="ends in a line break\n").to_csv().encode(),
    "mac.csv": CSV.replace("\n", "\r").encode(),
    "mixed.csv": CSV.replace("\n", "\r\n", 1).replace("0\n", "0\r").encode(),
    "empty-rows.csv": ("\n" + CSV.replace("\n", "\n,,\n \n\n")).encode(),
    "title.csv": f'Scores, by day\nversion,3\n"Made\nby us",,\n\n{CSV}'.encode(),
    "hint.csv": f"sep=|\n{CSV.replace(',', '|')}".encode(),
    "padded.csv": CSV.replace(",", " , ").upper().encode(),
    "trailing.csv": CSV.replace("\n", ",\n").encode(),
    "trailing-in-header.csv": CSV.replace("\n", ",,\n", 1).encode(),
    "trailing-in-rows.csv": CSV.replace("\n", ",,\n").replace(",,", "", 1).encode(),
    "joined.csv": TABLE[:1].to_csv().encode("utf-8-sig") + TABLE[1:].to_csv().encode("utf-8-sig"),
    "formatted.csv": b"timestamp;score;label\n01.01.2026 00:00;25 %;FALSCH\n01.01.2026 00:00:01;100,0%;WAHR",
    "packed.csv.bz2": bz2.compress(CSV.encode("utf-16")),
    "packed.csv.xz": lzma.compress(CSV.encode()),
    "packed.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "packed.csv.zip": zipped(rows=CSV),
    "packed.parquet.gz": gzip.compress(TABLE.to_parquet()),
    "pages.parquet.gzip": TABLE.to_parquet(compression="gzip"),
    "000000_0": TABLE.to_parquet(),
    "powershell.json": JSON_LINES.encode("utf-16"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "plain.jsonl": JSON_LINES.encode(),
    "windows.jsonl": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "packed.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "plain.parquet": TABLE.to_parquet(),
    "typed.parquet": TABLE.astype(
        {"timestamp": "datetime64[ns]", "score": "float32", "label": "category"}
    ).to_parquet(),
}


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(path, needs=("timestamp",), **schema):
    found = read_rows(path, Schema(**{"fields": Fields()} | schema), needs)
    found.rows = Rows.joined(list(found.batches()))
    return found


def texts(column):
    return [column.names[code] for code in column.codes]


@pytest.mark.parametrize("name", SAVED)
def test_the_same_rows_however_they_are_saved(save, name):
    rows = (found := read(save(name, SAVED[name]))).rows
    assert not found.rejected
    assert rows.scores.tolist() == [[0.25], [1]]
    assert rows.times_ms.tolist() == [1_767_225_600_000, 1_767_225_601_000]
    assert rows.labels.tolist() == [0, 1]


def test_a_files_name_is_not_a_pattern(save):
    save("day1.csv", CSV.replace("0.25", "0.75"))
    assert read(save("day[1].csv", CSV)).rows.scores.tolist() == [[0.25], [1]]


def test_quotes_that_start_late_in_a_file_are_still_quotes(save):
    path = save("late.csv", "score,country\n" + "0.5,Chad\n" * 30_000 + '0.5,"Korea, South"\n')
    assert read(path, (), segments=("country",)).rows.segments[0].names == ["Chad", "Korea, South"]


def test_a_folders_name_is_not_a_column(save):
    assert read(save("score=0.5/rows.csv", CSV)).rows.scores.tolist() == [[0.25], [1]]


@pytest.mark.parametrize("name", ["nested.jsonl", "nested.parquet"])
def test_nested_fields(save, name):
    table = pd.DataFrame({"output": [{"p": 0.25}, None], "timestamp": "2026-01-01"})
    path = save(name, table.to_parquet() if "parquet" in name else table.to_json(orient="records", lines=True))
    found = read(path, (), fields=Fields(score="output.p"))
    assert (found.rows.scores.tolist(), list(found.rejected)) == ([[0.25]], [Reason.MISSING_SCORE])


def test_score_columns_name_the_classes(save):
    path = save("three.csv", "score_b,score_a,score_c,label\n0.1,0.2,0.7,a\n")
    rows = read(path, ("label",), classes=("a", "b", "c")).rows
    assert classes_in(path, Fields()) == ("b", "a", "c")
    assert (rows.scores.tolist(), rows.labels.tolist()) == ([[0.2, 0.1, 0.7]], [0])


def test_of_two_score_columns_the_positive_one_must_be_known(save):
    path = save("two.csv", "score_spam,score_ham,label\n0.1,0.9,ham\n")
    rows = read(path, ("label",), positive="spam").rows
    assert (classes_in(path, Fields()), rows.scores.tolist(), rows.labels.tolist()) == (BINARY, [[0.1]], [0])
    with pytest.raises(InputError, match="name the positive one"):
        read(path, ())


def test_score_columns_as_a_person_heads_them(save):
    path = save("three.csv", "timestamp,Score Cat,score-dog,SCORE_bird\n2026-01-01,0.1,0.2,0.7\n")
    assert classes_in(path, Fields()) == ("Cat", "dog", "bird")
    assert read(path, (), classes=("bird", "cat", "dog")).rows.scores.tolist() == [[0.7, 0.1, 0.2]]


@pytest.mark.parametrize("score", ["score", "score_{class}"])
def test_one_of_two_logits_is_not_taken_for_the_log_odds(save, score):
    with pytest.raises(InputError, match="a logit for each of two classes"):
        read(save("two.csv", "score_0,score_1\n1,3\n"), (), fields=Fields(score=score, scale="logit"))


def test_a_vector_as_pandas_saves_it(save):
    path = save("lists.csv", TABLE.assign(score=[[0.75, 0.25], [0.0, 1.0]]).to_csv())
    assert read(path).rows.scores.tolist() == [[0.25], [1]]


@pytest.mark.parametrize("column", ["id", "request"])
def test_an_ids_conversion_applies_to_a_flat_file(save, column):
    path = save("labels.csv", f"{column},label,timestamp\n00ff,1,2026-01-01\n0010,0,2026-01-01\n")
    (labels,) = read_labels(path, Schema(LabelFields(id=f"{column}.hex()"))).batches()
    np.testing.assert_array_equal(labels.ids, hashed_ids(pa.array([255, 16])))


def test_a_pipe_is_refused_with_what_to_do(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="save its content to a file"):
        read(tmp_path / "pipe")


def test_links_and_compressed_empty_parts_add_nothing_to_a_folder(save, tmp_path):
    save("out/2026/part-0.json.gz", SAVED["packed.jsonl.gz"])
    save("out/2026/part-1.json.gz", gzip.compress(b""))
    (tmp_path / "out/latest").symlink_to("2026")
    (tmp_path / "out/2026/up").symlink_to("..")
    assert read(tmp_path / "out").rows.scores.tolist() == [[0.25], [1]]


def test_bad_lines_are_counted_and_located(save):
    found = read(save("bad.csv", CSV + "2026-01-01,high,0\n2026-01-01,0.5,0,extra\n" + "2026-01-01,0.5,1\n" * 5))
    assert (len(found.rows), sorted(found.rejected)) == (7, [Reason.MALFORMED, Reason.BAD_SCORE])
    assert found.examples[Reason.BAD_SCORE].startswith("row 3: score is 'high'")
    assert found.examples[Reason.MALFORMED].startswith("line 5:")


def test_a_time_beyond_the_calendar_costs_only_its_row(tmp_path):
    times = pa.array([1_767_225_600_000, 2**62], pa.timestamp("ms"))
    parquet.write_table(pa.table({"timestamp": times, "score": [0.5, 0.5]}), tmp_path / "far.parquet")
    assert read(tmp_path / "far.parquet").rejected == {Reason.BAD_TIMESTAMP: 1}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.csv", "", "is empty"),
        ("header.csv", "timestamp,score\n", "has no rows"),
        ("other.csv", "timestamp,proba\n2026-01-01,0.5\n", "no column 'score'; its columns are 'timestamp', 'proba'"),
        ("timeless.csv", "score\n0.5\n", "no column 'timestamp'"),
        ("book.xlsx", zipped(sheet=""), "is a workbook"),
        ("cut.parquet", SAVED["plain.parquet"][:-20], "cannot read"),
        ("cut.jsonl.gz", SAVED["packed.jsonl.gz"][:-20], "cannot read"),
        (
            "quote.csv",
            CSV + "2026-01-01,0.5,1\n" * 30_000 + '2026-01-01,0.5,"1\n' + CSV,
            "row 30003: a quote is never closed",
        ),
        ("quotes.csv", CSV + '2026-01-01,0.5,"1\n' + CSV + '2026-01-01,0.5,"1"\n', "line 4: .* quote"),
        ("cut.csv.gz", SAVED["packed.csv.gz"][:-20], "cannot read"),
        ("cut-late.csv.gz", gzip.compress((CSV + "2026-01-01,0.5,1\n" * 150_000).encode())[:-20], "cannot read"),
        ("two.zip", zipped(a=CSV, b=CSV), "holds 2 files"),
        ("twice.csv", "timestamp,score,score\n2026-01-01,0.5,0.6\n", "more than one column 'score'"),
        (
            "twice.parquet",
            as_parquet(pa.table([[2e9], [0.5], [0.6]], ["timestamp", "score", "score"])),
            "more than one",
        ),
        ("cases.csv", "timestamp,Score,SCORE\n2026-01-01,0.5,0.6\n", "'Score' and 'SCORE', and either could be"),
        ("swapped.csv", CSV + "timestamp,label,score\n2026-01-01,0,1\n", "a second header"),
        ("locked.zip", locked(zipped(a=CSV)), "has a password"),
        ("unnamed.csv", SAVED["packed.csv.gz"], "end its name with .gz"),
        ("year.csv", "timestamp,score\n26-01-13 10:00,0.5\n26-01-14 10:00,0.5\n", "'26-01-13' could have the year"),
        ("digits.csv", "timestamp,score\n202601020304,0.5\n", "digits run together"),
        (
            "two-encodings.csv",
            (CSV + "2026-01-01,0.5,é\n" * 20_000).encode() + b"C\xf4te",
            r"C\\xf4te'; save it as UTF-8",
        ),
        ("comma.csv", "timestamp,score,note\n2026-01-01,0,81,\n2026-01-01,0,5,\n", "'0,81' could be one score"),
        ("comma-late.csv", CSV + "2026-01-01,0.5,\n" * 500 + "2026-01-01,0,1,\n", "'0,1' could be one score"),
        ("comma-unnamed.csv", "timestamp,score,\n2026-01-01,0,81\n2026-01-01,1\n", "'0,81' could be one score"),
        ("dots.csv", "timestamp,score\n13.01.2026,0.5\n01.13.2026,0.5\n", "day first, but '01.13.2026'"),
        ("versions.csv", "timestamp,score,version\n2026-01-01,0.5,1\n2026-01-01,0.5,1.00\n", "'1' and '1.00'"),
        ("list.json", TABLE.to_json(orient="records"), "not JSON Lines"),
        ("indented.json", TABLE.to_json(orient="records", indent=1), "not JSON Lines"),
        ("either.csv", "timestamp,score\n03/04/2026,0.5\n", "'03/04/2026' could have the day or the month first"),
        ("both.csv", "timestamp,score\n03/04/2026,0.5\n13/04/2026,0.5\n04/13/2026,0.5\n", "day first, but '04/13"),
        ("epoch.csv", "timestamp,score\n1.76723E+12,0.5\n", "rounded by a spreadsheet"),
        ("serial.csv", "timestamp,score\n46024.5,0.5\n", "count of days"),
        ("id.csv", "id,timestamp,score\n1.23457E+17,2026-01-01,0.5\n", "rounded by a spreadsheet"),
        ("id.parquet", TABLE.assign(id=[2.0**60, None]).to_parquet(), "lost digits"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_unusable_file_is_refused_in_one_line(save, name, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(save(name, content))
    assert "\n" not in str(refusal.value)


def test_one_unreadable_time_does_not_cost_a_reference_the_others(save):
    path = save("reference.csv", "score,label,timestamp\n0.1,0,2026-01-01\n0.2,1,soon\n0.3,1,2026-01-02\n")
    assert read(path, ("label",)).rows.times_ms.tolist() == [1767225600000, 1767225600000, 1767312000000]


def test_labels_as_numpy_saves_them(save):
    path = save("reference.csv", "score,label\n1.0e-01,0.000000000000000000e+00\n9.0e-01,1.000000000000000000e+00\n")
    assert read(path, ("label",)).rows.labels.tolist() == [0, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_names_keep_their_accents_when_they_come_late(save, caplog, encoding):
    text = "score,label,Home Country\n" + "0.5,1,Chad\n" * 120_000 + "0.5,1,Côte d\u2019Ivoire\n"
    rows = read(save("late.csv", text.encode(encoding)), ("label",), segments=("home_country",)).rows
    assert rows.segments[0].names == ["Chad", "Côte d\u2019Ivoire"]
    assert caplog.text.count("is read as Windows-1252") == (encoding == "cp1252")


def test_a_file_that_is_saved_again_in_another_encoding(save):
    for encoding in "cp1252", "utf-8":
        path = save("a.csv", "score,city\n0.5,Genève\n".encode(encoding))
        assert read(path, (), segments=("city",)).rows.segments[0].names == ["Genève"]


@pytest.mark.parametrize("shift", range(3))
def test_characters_that_straddle_the_detectors_blocks(save, shift):
    path = save("long.csv", "score,city" + " " * shift + f"\n0.5,{'東' * 100}" * 4000)
    assert read(path, (), segments=("city",)).rows.segments[0].names == ["東" * 100]


@pytest.mark.parametrize(
    ("other", "first"), [("01.03.2026", "02-01"), ("13.01.2026", "02-01"), ("01.13.2026", "01-02")]
)
def test_dates_with_dots_have_one_order_throughout(save, other, first):
    found = read(save("dots.csv", f"timestamp,score\n01.02.2026,0.5\n{other},0.5\n"))
    assert (pd.Timestamp(found.rows.times_ms[0], unit="ms").strftime("%m-%d"), found.accepted) == (first, 2)


@pytest.mark.parametrize("ending", ["\n", ",\n"])
def test_a_whole_score_before_its_label_is_not_a_decimal_comma(save, ending):
    path = save("whole.csv", "score,label\n" + ending.join(["0,1", "0.5,0", "1,1", ""]))
    assert read(path, ("label",)).rows.scores.tolist() == [[0], [0.5], [1]]


@pytest.mark.parametrize(("first", "kept"), [("Shell", ["Shell", "BP"]), ("Total", ["Total", "BP", "Total"])])
def test_a_references_total_is_left_out_unless_a_segment_has_that_name(save, caplog, first, kept):
    path = save("reference.csv", f"brand,score,label\n{first},0.1,0\nBP,0.7,1\nTotal,0.8,1")
    assert texts(read(path, ("label",), segments=("brand",)).rows.segments[0]) == kept
    assert ("left out the totals" in caplog.text) == (len(kept) == 2)


@pytest.mark.parametrize(
    ("first", "last"), [("Average", "Average,0.8,1,"), ("Poor", 'Poor,0.8,1,"Two lines\nTotal, or not"')]
)
def test_a_last_row_that_only_looks_like_a_total(save, first, last):
    path = save("a.csv", f"rating,score,label,note\n{first},0.1,0,\n" + "Good,0.7,1,\n" * 10_000 + last)
    assert read(path, ("label",)).accepted == 10_002


@pytest.mark.parametrize("name", ["csv", "jsonl", "parquet"])
def test_segments_and_categories_are_the_same_in_every_format(save, name):
    table = pd.DataFrame({"score": 0.5, "label": 1, "shop": [3, None, -1, 2.5], "new": [True, False, None, True]})
    saved = {"jsonl": table.to_json(orient="records", lines=True), "parquet": table.to_parquet(), "csv": table.to_csv()}
    fields = dict.fromkeys(("segments", "features", "categorical"), ("shop", "new"))
    rows = read(save(f"a.{name}", saved[name]), ("label",), **fields).rows
    expected = [["3", "", "-1", "2.5"], ["true", "false", "", "true"]]
    assert list(map(texts, rows.segments)) == [texts(each.texts) for each in rows.features] == expected


def test_a_feature_that_a_program_wrote_as_missing(save):
    path = save("a.csv", "score,label,x\n0.5,1,2\n0.5,1,#N/A\n0.5,1,<NA>\n0.5,1,\\N\n")
    (feature,) = read(path, ("label",), features=("x",)).rows.features
    assert (np.isnan(feature.numbers).tolist(), feature.texts) == ([False, True, True, True], None)


@pytest.mark.parametrize("name", ["csv", "jsonl", "parquet"])
def test_versions_stay_as_they_are_written(save, name):
    table = pd.DataFrame({"score": 0.5, "label": 1, "version": ["1.0", "1.1", "1.10", "2"]})
    saved = {"jsonl": table.to_json(orient="records", lines=True), "parquet": table.to_parquet(), "csv": table.to_csv()}
    assert texts(read(save(f"a.{name}", saved[name]), ("label",)).rows.versions) == table.version.tolist()


def test_one_float_version_in_two_formats_is_not_taken_for_two(save):
    save("out/a.csv", TABLE.assign(version=1.0).to_csv())
    with pytest.raises(InputError, match=r"the versions '1\.0' and '1', which may be one or two"):
        read(save("out/b.parquet", TABLE.assign(version=1.0).to_parquet()).parent)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"positive": "None"}, [0, 1, 1, -1, -1, -1]),
        ({"positive": "NA"}, [0, -1, -1, 1, -1, -1]),
        ({"positive": "Mild", "fields": Fields(score_classes=("None", "Mild"))}, [1, 0, 0, -1, -1, -1]),
        ({"classes": ("Mild", "None", "NA")}, [0, 1, 1, 2, -1, -1]),
    ],
)
def test_a_class_may_have_a_name_that_otherwise_means_no_label(save, schema, expected):
    scores = {"score_Mild": 0.2, "score_None": 0.3, "score_NA": 0.5} if "classes" in schema else {"score": 0.5}
    table = pd.DataFrame({**scores, "label": ["Mild", "None", "NONE", "NA", "#N/A", ""]})
    assert read(save("a.csv", table.to_csv()), ("label",), **schema).rows.labels.tolist() == expected


def test_negatives_that_were_all_taken_for_no_label_are_told_of(save, caplog):
    path = save("a.csv", "score,label\n0.9,Mild\n0.1,None\n")
    assert read(path, ("label",), positive="Mild").rows.labels.tolist() == [1, -1]
    assert "'None' means no label; if it is a class, name both in `score_classes`" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "fields"),
    [
        ("a.csv", "id,label\n7,1\n", {}),
        ("a.jsonl", '{"id": 7, "label": 1}', {}),
        ("a.jsonl", '{"id": 7, "truth": [1]}', {"label": "truth[*]"}),
        ("a.jsonl", '{"id": 7, "label": 1, "kind": "a"}', {"filter": {"kind": "a"}}),
    ],
)
def test_labels_with_no_times_are_refused_with_what_to_do(save, name, content, fields):
    with pytest.raises(InputError, match=r"no column 'timestamp'.*models.NAME.labels.*the time that it arrived"):
        list(read_labels(save(name, content), Schema(LabelFields(**fields))).batches())


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M",
        "%-m/%-d/%y %-I:%M %p",
        "%m-%d-%Y %H:%M:%S",
        "%Y/%m/%d %-H:%M",
        "%d-%b-%y %H:%M",
        "%s",
        "%d.%m.%Y %H:%M",
        "%B %-d, %Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%d %I:%M %p +00:00",
    ],
)
def test_times_as_spreadsheets_write_them_where_only_a_later_file_shows_the_order(save, form):
    times = pd.date_range("2026-03-04", "2026-03-13 23:00", freq="5h", tz="UTC")
    written = times.as_unit("s").astype("int64") if form == "%s" else times.strftime(form)
    table = pd.DataFrame({"timestamp": written, "score": 0.5})
    save("days/a.csv", table[:10].to_csv())
    rows = read(save("days/b.csv", table[10:].to_csv()).parent).rows
    assert rows.times_ms.tolist() == times.as_unit("ms").astype("int64").tolist()


def test_a_folder_of_any_formats_with_partitions(save, tmp_path):
    save("out/version=7/country=C%C3%B4te/part-0.snappy.parquet", SAVED["plain.parquet"])
    save("out/version=8/country=__HIVE_DEFAULT_PARTITION__/deeper/part-0.csv", SAVED["european.csv"])
    save("out/version=9/country=de/part-0.json.gz", SAVED["packed.jsonl.gz"])
    for name in "_SUCCESS", ".part-0.csv.crc", "_temporary/part-0.csv", "notes.md":
        save(f"out/{name}", "not rows")
    save("out/version=9/part-1.csv", "")
    rows = read(tmp_path / "out", segments=("country",)).rows
    assert (texts(rows.versions), texts(rows.segments[0])[::2]) == (list("778899"), ["Côte", "", "de"])
    assert rows.scores.tolist() == [[0.25], [1]] * 3


def test_a_fault_in_a_folder_names_its_file(save):
    save("out/a.csv", CSV)
    folder = save("out/b.csv", CSV.replace("0.25", "high")).parent
    assert read(folder).examples[Reason.BAD_SCORE].startswith("b.csv, row 1:")
    save("out/_delta_log/0.json", "{}")
    with pytest.raises(InputError, match="Delta"):
        read(folder)


def test_a_reject_with_no_time_takes_its_neighbours_even_from_another_file(save):
    for name, rows in {"a": "x,0.5", "b": "2026-01-01,0.5\n2026-01-02,0.5", "c": "x,0.5"}.items():
        folder = save(f"out/{name}.csv", f"timestamp,score\n{rows}").parent
    times_ms = []
    list(read_rows(folder, Schema(Fields()), ()).batches(on_rejects=lambda times, _: times_ms.extend(times)))
    assert times_ms == [1767225600000, 1767312000000]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", "id;timestamp;label\n7;{t};1\n1234567;{t};0\n9007199254740993;{t};\n"),
        ("sheet.csv", "id;timestamp;label\n7,0;{t};TRUE\n1,234,567;{t};0,0\n9007199254740993.0;{t};#N/A\n"),
        ("short.csv", "id;timestamp;label\n7.00;{t};yes\n 1234567 ;{t};false\n9007199254740993;{t}\n"),
        (
            "mixed.jsonl",
            '{"id":7.0,"timestamp":"{t}","label":true}\n{"id":"1234567","timestamp":"{t}","label":0.0}\n'
            '{"id":9007199254740993,"timestamp":"{t}","label":null}',
        ),
    ],
)
def test_ids_and_labels_however_they_are_spelled(save, name, content):
    path = save(name, content.replace("{t}", "2026-01-01"))
    labels = Labels.joined(list(read_labels(path, Schema(LabelFields())).batches()))
    assert labels.values.tolist() == [1, 0, -1]
    np.testing.assert_array_equal(labels.ids, hashed_ids(pa.array([7, 1234567, 2**53 + 1])))
    assert hashed_ids(pa.array([2**53]))[0] not in labels.ids


def test_the_zone_is_for_times_with_no_offset_and_a_doubtful_hour_is_told(save, caplog):
    path = save("local.csv", "timestamp,score\n25.10.2026 02:30,0.5\n2026-10-25T02:30Z,0.5\n")
    times = pd.to_datetime(read(path, fields=Fields(timezone="Europe/Berlin")).rows.times_ms, unit="ms")
    assert times.strftime("%H:%M").tolist() == ["00:30", "02:30"]
    assert "1 times are in an hour that clocks in Europe/Berlin show twice" in caplog.text


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("fields", "column"),
    [
        ({}, {"score": [[0.75, 0.25], [0.0, 1.0]]}),
        ({}, {"score": [{"1": 0.25, "0": 0.75}, {"1": 1.0, "0": 0.0}]}),
        ({"score": "out.p[1]"}, {"out": [{"p": [0.75, 0.25]}, {"p": [0.0, 1.0]}]}),
        ({"preset": "spark"}, {"probability": [{"type": 1, "values": [1 - p, p]} for p in (0.25, 1.0)]}),
        ({"preset": "kserve"}, {"score": [0.25, 1.0]}),
    ],
)
def test_scores_in_any_form(save, suffix, fields, column):
    table = TABLE.drop(columns="score").assign(**column)
    path = save(
        f"a.{suffix}", table.to_parquet() if suffix == "parquet" else table.to_json(orient="records", lines=True)
    )
    assert read(path, fields=Fields(**fields)).rows.scores.tolist() == [[0.25], [1]]


def test_a_filter_applies_to_a_file_that_has_its_column(save):
    fields = Fields(filter={"kind": "live"})
    assert read(save("a.csv", TABLE.assign(kind=["test", "live"]).to_csv()), fields=fields).rows.scores.tolist() == [
        [1]
    ]
    assert len(read(save("b.csv", CSV), fields=fields).rows) == 2
    with pytest.raises(InputError, match="kind is 'test', and not 'live'"):
        read(save("c.csv", TABLE.assign(kind="test").to_csv()), fields=fields)


def test_a_filter_chooses_among_partitions(save):
    save("out/model=a/0.jsonl", JSON_LINES.replace("0.25", "0.75"))
    folder = save("out/model=b/0.jsonl", JSON_LINES).parents[1]
    assert read(folder, fields=Fields(filter={"model": "b"})).rows.scores.tolist() == [[0.25], [1]]


@pytest.mark.parametrize("name", ["jsonl", "parquet", "csv"])
def test_one_vector_for_many_classes(save, name):
    table = TABLE.assign(score=[[0.1, 0.2, 0.7], [1.0, 0.0, 0.0]])
    saved = {"jsonl": table.to_json(orient="records", lines=True), "parquet": table.to_parquet(), "csv": table.to_csv()}
    path = save(f"three.{name}", saved[name])
    assert read(path, classes=("0", "1", "2")).rows.scores.tolist() == table.score.tolist()


def test_sagemakers_folders_of_captures_and_of_ground_truth(save, tmp_path):
    output = '"captureData": {"endpointOutput": {"encoding": "CSV", "data": "0.81\\n0.07"}}'
    about = '"eventMetadata": {"eventId": "order-17", "inferenceTime": "2026-01-01T00:00:00Z"}'
    save("capture/AllTraffic/2026/01/01/00/00-00-a.jsonl", f"{{{output}, {about}}}\n" * 2 + "oops")
    save("truth/2026/01/02/03/a.jsonl", f'{{"groundTruthData": {{"encoding": "CSV", "data": "1\\n0"}}, {about}}}')
    found = read(tmp_path / "capture", ("timestamp", "id"), fields=Fields(preset="sagemaker"))
    (labels,) = read_labels(tmp_path / "truth", Schema(LabelFields(preset="sagemaker"))).batches()
    assert found.rows.scores.tolist() == [[0.81], [0.07]] * 2
    assert "00-00-a.jsonl, row 3" in found.examples[Reason.MALFORMED]
    assert (labels.ids.tolist(), labels.values.tolist()) == (found.rows.ids[:2].tolist(), [1, 0])
    assert pd.Timestamp(labels.times_ms[0], unit="ms") == pd.Timestamp("2026-01-02 03:59:59.999")


def test_segments_that_look_the_same_are_one(save):
    table = pd.DataFrame({"score": 0.5, "city": ["São Paulo", " São\xa0Paulo ", "Sa\u0303o Paulo"]})
    rows = read(save("a.jsonl", table.to_json(orient="records", lines=True)), (), segments=("city",)).rows
    assert rows.segments[0].names == ["São Paulo"]
