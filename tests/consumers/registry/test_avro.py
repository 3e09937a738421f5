import json
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from consumers.records import Reason

NOON = datetime(2026, 3, 8, 12, 0, 0, 123456, UTC)
NOON_MS = 1772971200123
AN_ID = UUID(int=7)


def record(name="Prediction", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def logical(kind, meaning, **more):
    return {"type": kind, "logicalType": meaning, **more}


def long(number):
    fastavro.schemaless_writer(stream := BytesIO(), "long", number)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("kind", "written", "read"),
    [
        ("float", 0.7, 0.7),
        ("double", 0.699999988079071, 0.699999988079071),
        (["null", "float"], 0.7, 0.7),
        (["null", "float"], None, None),
        (["string", "float"], "0,81", "0,81"),
        (["double", "float"], 0.123456789012, 0.123456789012),
        ("long", 2**62 + 1, 2**62 + 1),
        ("boolean", False, False),
        ("bytes", b"a1", "a1"),
        ("bytes", b"\xff\x00", "ff00"),
        ({"type": "enum", "name": "Verdict", "symbols": ["FINE", "FRAUD"]}, "FRAUD", "FRAUD"),
        (logical("long", "timestamp-millis"), NOON, NOON_MS),
        (["null", logical("long", "timestamp-micros")], NOON, NOON_MS),
        (logical("long", "timestamp-nanos"), NOON_MS * 10**6 + 5, NOON_MS),
        (logical("long", "local-timestamp-micros"), NOON.replace(tzinfo=None), "2026-03-08T12:00:00.123000"),
        (logical("long", "local-timestamp-millis"), 2**62, "a time that is out of range"),
        (logical("int", "date"), date(1970, 1, 3), 2 * 86_400_000),
        (logical("bytes", "decimal", precision=5, scale=4), Decimal("0.7000"), 0.7),
        (logical("bytes", "decimal", precision=30, scale=2), Decimal(-(10**25) - 1), -(10**25) - 1),
        (logical("string", "uuid"), AN_ID, str(AN_ID)),
        (logical("fixed", "uuid", name="Id", size=16), AN_ID.bytes, str(AN_ID)),
        ({"type": "array", "items": ["null", "float"]}, [0.3, None, 0.7], [0.3, None, 0.7]),
        ({"type": "array", "items": "null"}, [], []),
        ({"type": "map", "values": "float"}, {"cat": 0.3, "dog": 0.7}, {"cat": 0.3, "dog": 0.7}),
        ({"type": "array", "items": record("Item", a="string", b="float")}, *[[{"a": "x", "b": 0.7}]] * 2),
        ([record("A", p="float"), record("B", q="float")], {"q": 0.7}, {"q": 0.7}),
    ],
)
def test_each_type_is_read_as_the_plain_value_that_was_meant(server, pluck, kind, written, read):
    plucked = pluck([server.avro(record(value=kind))({"value": written})], "value", "")
    assert (plucked.columns, plucked.faults) == ([[read], [{"value": read}]], {})
    assert type(plucked.columns[0][0]) is type(read)


def test_a_batch_may_mix_framings_schemas_and_json(server, pluck):
    first = server.avro(record(id="string", score="float"))
    second = server.avro(record(score="double", country=["null", "string"], id="long"), in_header=True)
    records = [
        first({"id": "a", "score": 0.7}),
        second({"id": 2, "score": 0.2, "country": "DE"}),
        (b'{"score": 0.5}', []),
        (None, []),
        first({"id": "b", "score": 0.1}),
    ]
    plucked = pluck(records, "id", "score", "country")
    assert plucked.columns == [["a", 2, None, None, "b"], [0.7, 0.2, None, None, 0.1], [None, "DE", None, None, None]]
    assert (plucked.json, plucked.faults) == ({2: b'{"score": 0.5}', 3: None}, {})


def test_paths_go_through_records_lists_and_named_types(server, pluck):
    schema = record(first=record("shop.Output", p="float"), rest={"type": "array", "items": ["null", "shop.Output"]})
    write = server.avro(schema)
    records = [write({"first": {"p": 0.1}, "rest": rest}) for rest in ([None, {"p": 0.7}], [])]
    plucked = pluck(records, "first.p", "rest.1.p", "rest.0.p", "first.p.q", "first.0")
    assert plucked.columns == [[0.1, 0.1], [0.7, None], [None, None], [None, None], [None, None]]


def test_references_are_followed(server, pluck):
    server.register("output", {"schema": json.dumps(record("shop.Output", p="float"))})
    output = SchemaReference("shop.Output", "output", 1)
    pair = {"schema": json.dumps(record("shop.Pair", left="shop.Output")), "references": [output.to_dict()]}
    server.register("pair", pair)
    text = json.dumps(record(pair="shop.Pair", output="shop.Output"))
    write = server.avro(Schema(text, "AVRO", [SchemaReference("shop.Pair", "pair", 1), output]))
    value = {"pair": {"left": {"p": 0.7}}, "output": {"p": 0.3}}
    assert pluck([write(value)], "").columns == [[value]]


def test_a_schema_need_not_be_a_record(server, pluck):
    records = [server.avro('"string"')("a1"), server.avro([record("A", p="float"), record("B", q="int")])({"p": 0.7})]
    assert pluck(records, "", "p").columns == [["a1", {"p": 0.7}], [None, 0.7]]


def test_a_union_of_references_is_read(server, pluck):
    server.register("output", {"schema": json.dumps(record("shop.Output", p="double"))})
    references = [SchemaReference("shop.Output", "output", 1).to_dict()]
    server.register("events", {"schema": '["null", "shop.Output"]', "references": references})
    assert pluck([(b"\0\0\0\0\2" + long(1) + bytes(8), [])], "p").columns == [[0.0]]


def test_a_body_that_opens_with_a_brace_by_chance_is_avro(server, pluck):
    body, headers = server.avro(record(offset="long", score="float"))({"offset": -62, "score": 0.7})
    assert body[5:6] == b"{"
    assert pluck([(body, headers)], "score").columns == [[0.7]]


@pytest.mark.parametrize(
    ("kind", "good", "payload"),
    [
        ("string", "a", long(2**60)),
        ("string", "a", long(1) + b"\xff"),
        ("float", 0.5, b"\1"),
        ("float", 0.5, bytes(5)),
        ({"type": "array", "items": "int"}, [1], long(2**60)),
        ({"type": "array", "items": "null"}, [], long(2**23) + b"\0"),
        ({"type": "array", "items": record("Empty")}, [], long(2**20) * 1000 + b"\0"),
        ({"type": "map", "values": "null"}, {}, long(2**60)),
        (["null", "Prediction"], None, b"\2" * 100_000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_hostile_body_costs_only_itself(server, pluck, kind, good, payload):
    neighbour = server.avro(record(value=kind))({"value": good})
    plucked = pluck([neighbour, (neighbour[0][:5] + payload, []), neighbour], "value")
    assert plucked.columns == [[good, None, good]]
    assert [(index, reason) for index, (reason, _) in plucked.faults.items()] == [(1, Reason.MALFORMED)]
