import gzip

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from consumers.files import classes_in, read_rows
from consumers.schema import BINARY, Fields, Schema
from consumers.validation import Reason
from core.errors import InputError

TABLE = pd.DataFrame({"timestamp": ["2026-01-01T00:00:00", "2026-01-01T00:00:01"], "score": [0.25, 1], "label": [0, 1]})
CSV = TABLE.to_csv(index=False)
JSON_LINES = TABLE.to_json(orient="records", lines=True)
SAVED = {
    "plain.csv": CSV.encode(),
    "windows.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "european.csv": TABLE.to_csv(sep=";", decimal=",").encode(),
    "headings.tsv": TABLE.rename(columns=str.title).to_csv(sep="\t").encode(),
    "booleans.csv": TABLE.astype({"label": bool}).to_csv().encode(),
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
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(path, needs=("timestamp",), **schema):
    return read_rows(path, Schema(**{"fields": Fields()} | schema), needs)


@pytest.mark.parametrize("name", SAVED)
def test_the_same_rows_however_they_are_saved(save, name):
    rows = read(save(name, SAVED[name])).rows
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
    assert (found.rows.scores.tolist(), found.rejected_reasons.tolist()) == ([[0.25]], [Reason.MISSING_SCORE])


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


def test_bad_lines_are_counted_and_located(save):
    found = read(save("bad.csv", CSV + "2026-01-01,high,0\n2026-01-01,0.5,0,extra\n" + "2026-01-01,0.5,1\n" * 5))
    assert (len(found.rows), sorted(found.rejected_reasons)) == (7, [Reason.MALFORMED, Reason.BAD_SCORE])
    assert found.examples[Reason.BAD_SCORE].startswith("row 3: score is 'high'")
    assert found.examples[Reason.MALFORMED].startswith("line 5:")


def test_a_time_beyond_the_calendar_costs_only_its_row(tmp_path):
    times = pa.array([1_767_225_600_000, 2**62], pa.timestamp("ms"))
    parquet.write_table(pa.table({"timestamp": times, "score": [0.5, 0.5]}), tmp_path / "far.parquet")
    assert read(tmp_path / "far.parquet").rejected_reasons.tolist() == [Reason.BAD_TIMESTAMP]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.csv", "", "is empty"),
        ("header.csv", "timestamp,score\n", "has no rows"),
        ("other.csv", "timestamp,proba\n2026-01-01,0.5\n", "no column 'score'; its columns are 'timestamp', 'proba'"),
        ("timeless.csv", "score\n0.5\n", "no column 'timestamp'"),
        ("book.xlsx", "PK", "must end in"),
        ("cut.parquet", SAVED["plain.parquet"][:-20], "cannot read"),
        ("cut.jsonl.gz", SAVED["packed.jsonl.gz"][:-20], "cannot read"),
        ("quote.csv", CSV + "2026-01-01,0.5,1\n" * 30_000 + '2026-01-01,0.5,"1\n' + CSV, "line 30004: .* quote"),
        ("latin.csv", (CSV + "2026-01-01,0.5,né\n").encode("latin-1"), "line 4: .* not utf-8"),
        ("wide.csv", CSV.encode("utf-16"), "wide.csv"),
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
