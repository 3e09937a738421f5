"""JSON messages to checked rows."""

import json

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from consumers import values
from consumers.decoding.paths import escaped
from consumers.decoding.topic import Reader, TopicDecoder
from consumers.records import Reason
from consumers.registry.client import Registry
from consumers.schema import Fields, Schema
from core.errors import InputError
from tests.messages import RECORD_MS, batch, decoded, faults
from tests.messages import message as kafka_message

FAR_MS = 4_000_000_000_000
MODEL = {"predictions": {"weight": "weight", "prediction": "decision", "label": "label"}, "segments": ["country"]}
GOOD = {"score": 0.25, "weight": 2}
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 0.5, 1.0, 2**63, 10**400, float("nan"), float("inf"), [], {}),
    *("", " ", "1", "0.5", " 0,5", "1e999", "nan", "true", "x", "\ud800", "\0", "x" * 300),
    *(RECORD_MS, RECORD_MS / 1000 - 0.877, RECORD_MS * 10**6 - 1, str(RECORD_MS), FAR_MS),
    *("2026-01-01", "2026-01-01T10:00:00.9999+02:00"),
    *(
        [0.5],
        [0.25, 0.75],
        [0, 1],
        ["0.5", 0.5],
        [True, False],
        [[0.5]],
        {"1": 0.75, "0": 0.25},
        {"label": 1, "score": 1},
    ),
]
FIELDS = ["score", "timestamp", "version", "weight", "decision", "label", "country", "id"]


def message(**fields):
    return json.dumps(GOOD | fields).encode()


def decode(messages, **model):
    return decoded([kafka_message(each) for each in messages], **(model or MODEL)).checked


def fates(messages):
    """For each record, its reason or all that was read from it."""
    checked = decode(messages)
    rows, absent = checked.rows, len(checked.rows)
    texts = [[""] * absent if c is None else [c.names[n] for n in c.codes] for c in (rows.versions, *rows.segments)]
    classes = [[-1] * absent if column is None else column for column in (rows.predicted, rows.labels)]
    good = zip(rows.scores[:, 0], rows.times_ms, rows.weights, *texts, *classes, rows.ids, strict=True)
    return [Reason(reason) or next(good) for reason in checked.reasons]


def test_nested_paths_lists_and_dotted_names():
    model = {"predictions": {"score": "out.p[1]", "version": r"meta.app\.build"}, "segments": ["meta.tags[0].name"]}
    whole = {"out": {"p": [0.3, 0.7, "unused"]}, "meta": {"app.build": 12, "tags": [{"name": "é"}]}}
    checked = decode([whole, {"out": {"p": [1, 0]}, "meta": "none"}, {"out": None}], **model)
    assert checked.reasons.tolist() == [Reason.NONE, Reason.NONE, Reason.MISSING_SCORE]
    assert checked.rows.scores.tolist() == [[0.7], [0]]
    for column, expected in (checked.rows.versions, ["12", ""]), (checked.rows.segments[0], ["é", ""]):
        assert [column.names[code] for code in column.codes] == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("$headers.X-Model", "from header"),
        ("$headers.meta.tags[1]", "b"),
        ("$key", '{"of": "key"}'),
        ("$key.of", "key"),
        ("absent | list[9] | list[0].name", "first"),
        ("list[name=second].size", "2"),
        ("text.json().inner", "embedded"),
        ("packed.base64()", "unpacked"),
        ("hex.hex()", "255"),
        ("money.decimal(4)", "0.8125"),
        (r"\$key", "a field"),
        (r"P(a\|b)", "odd name"),
    ],
)
def test_a_path_leads_into_the_value_the_key_or_a_header(path, expected):
    value = {"score": 1, "list": [{"name": "first"}, {"name": "second", "size": 2}], "text": '{"inner": "embedded"}'}
    value |= {"packed": "dW5wYWNrZWQ=", "hex": "00ff", "money": "H70=", "$key": "a field", "P(a|b)": "odd name"}
    headers = {"x-model": "from header", "meta": '{"tags": ["a", "b"]}', "binary": b"\xff\x00"}
    rows = decoded([kafka_message(value, headers, {"of": "key"})], predictions={"version": path}).checked.rows
    assert rows.versions.names == [expected]


@pytest.mark.parametrize("path", ["a..b", "a[x]", "a |", "a[*].b[*]", "$headers", "a.decimal()", "a.json(1)"])
def test_impossible_paths_are_refused(path):
    with pytest.raises(InputError, match="path"):
        Fields(score=path)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"preset": "kserv"}, "choose from .*kserve"),
        ({"timezone": "Paris"}, "IANA"),
        ({"preset": "bentoml"}, "needs `timezone`"),
        ({"preset": "seldon1"}, "needs `filter`"),
        ({"filter": {"rows[*].kind": "a"}}, "whole message"),
        ({"score_classes": ["ok", "fraud"]}, "unless `positive` is set"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, said):
    with pytest.raises(InputError, match=said):
        decoded([], predictions=settings)


def test_a_bare_nan_in_an_unused_field_does_no_harm():
    assert fates([message(features=[float("nan"), float("-inf")])]) == [(0.25, RECORD_MS, 2, "", "", -1, -1, 0)]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (None, Reason.EMPTY),
        (b"", Reason.EMPTY),
        (b'{"score": 0.', Reason.MALFORMED),
        (b"\x07\xff\xfe", Reason.MALFORMED),
        (message() + message(), Reason.MALFORMED),
        (b"[0.5]", Reason.WRONG_TYPE),
        (message(version=["a"]), Reason.WRONG_TYPE),
        (b"{}", Reason.MISSING_SCORE),
        (message(score=None), Reason.MISSING_SCORE),
        (message(score=True), Reason.BAD_SCORE),
        (message(score=1.01), Reason.BAD_SCORE),
        (message(score=float("nan")), Reason.BAD_SCORE),
        (message(score="high"), Reason.BAD_SCORE),
        (message(timestamp="yesterday"), Reason.BAD_TIMESTAMP),
        (message(timestamp=FAR_MS), Reason.FUTURE_TIMESTAMP),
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


def test_every_rejected_message_has_its_own_fault_and_a_bad_row_costs_no_other():
    messages = [{"p": [0.1, 7, 8, 0.2]}, {"p": []}, {"p": [0.3]}, {"p": ["high"]}, {"p": 0.5}]
    result = decoded(messages, predictions={"score": "p[*]"})
    assert result.checked.rows.scores.ravel().tolist() == [0.1, 0.2, 0.3]
    assert [(place, fault.split(",")[0]) for place, _, fault in result.rejects()] == [
        (0, "p[*] is 7"),
        (3, "p[*] is 'high'"),
        (4, "p[*] is missing"),
    ]


def test_rows_take_fields_from_their_own_item_or_from_their_message():
    model = {"predictions": {"score": "p[*]", "weight": "items[*].w"}, "segments": ["shop", "items[*].kind"]}
    good = {"p": [0.1, 0.2], "shop": "a", "items": [{"w": 1, "kind": "x"}, {"w": 2}]}
    result = decoded([good, good | {"p": [0.5]}, {"p": [0.3], "shop": "b", "items": [{"w": 3}]}], **model)
    rows = result.checked.rows
    assert (rows.scores.ravel().tolist(), rows.weights.tolist()) == ([0.1, 0.2, 0.3], [1, 2, 3])
    assert [[each.names[code] for code in each.codes] for each in rows.segments] == [["a", "a", "b"], ["x", "", ""]]
    assert faults(result) == [("wrong_type", "p[*] is [0.5], with fewer rows than another field")]


def test_an_unreadable_label_is_counted_and_its_prediction_kept():
    checked = decode([message(label=2), message(label=1), message(label={"a": "b"})])
    assert (checked.reasons.tolist(), checked.rows.labels.tolist()) == ([0, 0, 0], [-1, 1, -1])
    assert checked.bad_labels[0] == 2
    assert "label is 2" in checked.bad_labels[1]


@settings(max_examples=settings().max_examples * 3)
@given(st.sampled_from(FIELDS), st.lists(st.sampled_from(ODD_VALUES), min_size=2, max_size=4))
@example("weight", [0.5, True])
@example("score", [0.5, True])
@example("score", [[0.25, 0.75], [True, False], 1, "x"])
@example("version", [0.5, True])
@example("version", ["x", float("nan")])
@example("timestamp", ["2026-01-01", float("nan")])
@example("timestamp", [RECORD_MS, "nan"])
def test_a_records_fate_never_depends_on_its_batch(field, values):
    messages = [message(**{field: value}) for value in values]
    assert fates(messages) == [fate for each in messages for fate in fates([each])]


@pytest.mark.parametrize("name", ['a"b', "a\\b", "a\tb"])
def test_a_name_may_hold_any_character(name):
    messages = [{name: 0.25, "in": {name: "v1"}}, {"in": 3}, [0.5]]
    result = decoded(messages, predictions={"score": escaped(name), "version": f"in.{escaped(name)}"})
    assert (result.checked.rows.scores.tolist(), result.checked.rows.versions.present()) == ([[0.25]], ["v1"])
    assert len(faults(result)) == 2


def test_a_whole_message_may_be_text_that_holds_the_json():
    messages = [{"p": 0.25}, json.dumps({"p": 0.5}), {"q": 1}, [0.5], "x"]
    result = decoded(messages, predictions={"score": "p | json().p"})
    assert result.checked.rows.scores.tolist() == [[0.25], [0.5]]
    assert [reason for reason, _ in faults(result)] == ["missing_score"] * 3


def test_bytes_that_are_not_utf8_reject_a_message_only_outside_its_features():
    messages = [b'{"score": 0.25, "city": "K\xf6ln"}', b'{"score": 0.5, "version": "\xf6"}', b'{"score": 0.5, "city"']
    reader = Reader("churn", Schema(Fields(), features=("city",)))
    result = TopicDecoder([reader], Registry(None)).decode(batch(*messages), FAR_MS)[reader]
    assert result.checked.rows.features[0].texts.present() == ["K\ufffdln"]
    assert [reason for reason, _ in faults(result)] == ["malformed"] * 2


def test_a_name_that_is_a_narrow_float_reads_as_it_was_written():
    assert values.categories(pa.array([1.1, 2, None], pa.float32())).names == ["1.1", "2", ""]
