"""JSON messages to checked rows."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from consumers.json_decoder import JsonDecoder
from consumers.schema import Fields, Schema
from consumers.validation import Envelope, Reason, check
from core.errors import InputError

NOW_MS = 1_800_000_000_000
SCHEMA = Schema(Fields(weight="weight", prediction="decision"), segments=("country",))
GOOD = {"score": 0.25, "weight": 2}
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 0.5, 1.0, 2**63, 10**400, float("nan"), float("inf"), [], {}),
    *("", " ", "1", "0.5", " 0,5", "1e999", "nan", "true", "x", "\ud800", "\0", "x" * 300),
    *(NOW_MS, NOW_MS / 1000 - 0.877, NOW_MS * 10**6 - 1, str(NOW_MS), "2026-01-01", "2026-01-01T10:00:00.9999+02:00"),
]
FIELDS = ["score", "timestamp", "version", "weight", "decision", "label", "country"]


def message(**fields):
    return json.dumps(GOOD | fields).encode()


def decode(messages, schema=SCHEMA, typed_scores=True):
    records = JsonDecoder(schema.paths, schema.score_paths if typed_scores else ()).decode(messages)
    envelope = Envelope(lambda: np.full(len(messages), NOW_MS), lambda: [None] * len(messages), NOW_MS + 1000)
    return check(records, schema, envelope)


def fates(messages, **options):
    """For each record, its reason or all that was read from it."""
    checked = decode(messages, **options)
    rows, absent = checked.rows, len(checked.rows)
    texts = [[""] * absent if c is None else [c.names[n] for n in c.codes] for c in (rows.versions, *rows.segments)]
    classes = [[-1] * absent if column is None else column for column in (rows.predicted, rows.labels)]
    good = zip(rows.scores[:, 0], rows.times_ms, rows.weights, *texts, *classes, strict=True)
    return [Reason(reason) or next(good) for reason in checked.reasons]


def test_nested_paths_lists_and_dotted_names():
    schema = Schema(Fields(score="out.p[1]", version=r"meta.app\.build"), segments=("meta.tags[0].name",))
    whole = {"out": {"p": [0.3, 0.7, "unused"]}, "meta": {"app.build": 12, "tags": [{"name": "é"}]}}
    checked = decode([json.dumps(each).encode() for each in (whole, {"out": {"p": [1, 0]}}, {"out": None})], schema)
    assert checked.reasons.tolist() == [Reason.NONE, Reason.NONE, Reason.MISSING_SCORE]
    assert checked.rows.scores.tolist() == [[0.7], [0]]
    for column, expected in (checked.rows.versions, ["12", ""]), (checked.rows.segments[0], ["é", ""]):
        assert [column.names[code] for code in column.codes] == expected


def test_multiclass_scores_follow_the_classes_and_must_sum_to_one():
    schema = Schema(Fields(score="p.{class}"), ("b", "a", "c.d"))
    checked = decode([message(p={"a": a, "b": 0.2, "c.d": 0.7}) for a in (0.1, 0.9)], schema)
    assert checked.rows.scores.tolist() == [[0.2, 0.1, 0.7]]
    assert checked.reasons.tolist() == [Reason.NONE, Reason.BAD_SCORE]


@pytest.mark.parametrize("paths", [["a", "a.b"], ["a.b", "a"], ["a[0]", "a.b"], ["a..b"], ["a[x]"]])
def test_impossible_paths_are_refused(paths):
    with pytest.raises(InputError, match="path"):
        JsonDecoder(paths)


def test_a_bare_nan_in_an_unused_field_does_no_harm():
    assert fates([message(features=[float("nan"), float("-inf")])]) == [(0.25, NOW_MS, 2, "", "", -1, -1)]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (None, Reason.EMPTY),
        (b"", Reason.EMPTY),
        (b'{"score": 0.', Reason.MALFORMED),
        (b"\x00\x00\x00\x00\x07\xff\xfe", Reason.MALFORMED),
        (message() + message(), Reason.MALFORMED),
        pytest.param(b'{"deep":' + b"[" * 100_000, Reason.MALFORMED, id="deep"),
        (b"[0.5]", Reason.WRONG_TYPE),
        (message(score=[0.5]), Reason.WRONG_TYPE),
        (message(score=True), Reason.WRONG_TYPE),
        (b"{}", Reason.MISSING_SCORE),
        (message(score=None), Reason.MISSING_SCORE),
        (message(score=1.01), Reason.BAD_SCORE),
        (message(score=float("nan")), Reason.BAD_SCORE),
        (message(score="high"), Reason.BAD_SCORE),
        (message(timestamp="yesterday"), Reason.BAD_TIMESTAMP),
        (message(timestamp=NOW_MS + 1001), Reason.FUTURE_TIMESTAMP),
        (message(weight=-1), Reason.BAD_WEIGHT),
        (message(weight=None), Reason.BAD_WEIGHT),
        (message(decision="maybe"), Reason.BAD_PREDICTION),
    ],
)
def test_a_bad_record_gets_its_reason_and_costs_no_neighbour(bad, reason):
    checked = decode([bad, message(score=0.1), bad, bad, message(score=0.9), bad])
    assert checked.reasons.tolist() == [reason, 0, reason, reason, 0, reason]
    assert checked.rows.scores.tolist() == [[0.1], [0.9]]
    assert checked.examples[reason][0] == 0


def test_an_unreadable_label_is_counted_and_its_prediction_kept():
    checked = decode([message(label=2), message(label=1)])
    assert (checked.reasons.tolist(), checked.rows.labels.tolist()) == ([0, 0], [-1, 1])
    assert checked.bad_labels[0] == 1
    assert "label is 2" in checked.bad_labels[1]


@settings(max_examples=settings().max_examples * 5)
@given(st.sampled_from(FIELDS), st.lists(st.sampled_from(ODD_VALUES), min_size=2, max_size=4), st.booleans())
@example("weight", [0.5, True], True)
@example("score", [0.5, True], False)
@example("version", [0.5, True], True)
@example("version", ["x", float("nan")], True)
@example("timestamp", ["2026-01-01", float("nan")], True)
@example("timestamp", [NOW_MS, "nan"], True)
def test_a_records_fate_never_depends_on_its_batch(field, values, typed_scores):
    messages = [message(**{field: value}) for value in values]
    alone = [fate for each in messages for fate in fates([each], typed_scores=typed_scores)]
    assert fates(messages, typed_scores=typed_scores) == alone
