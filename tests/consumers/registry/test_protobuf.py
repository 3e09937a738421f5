import json
import struct

import numpy as np
import pytest
from google.protobuf import json_format

from consumers.records import Reason
from consumers.registry.client import Registry
from consumers.registry.payloads import Payloads
from tests.consumers.registry.protos import Appeal, Outcome, Prediction, Response

both_framings = pytest.mark.parametrize("in_header", [False, True])


@both_framings
def test_zeros_are_values_and_only_what_can_be_unset_is_missing(server, pluck, in_header):
    paths = "score", "label", "verdict", "id", "truth", "wrapped", "at", "output.probability", "vector", "unknown"
    write = server.protobuf(Prediction, in_header=in_header)
    plucked = pluck([write(Prediction()), write(Prediction(truth=False, wrapped={}, output={}))], *paths)
    assert list(zip(*plucked.columns, strict=True)) == [
        (0.0, 0, "FINE", "", None, None, None, None, [], None),
        (0.0, 0, "FINE", "", False, 0.0, None, 0.0, [], None),
    ]


def test_each_type_is_read_as_the_plain_value_that_was_meant(server, pluck):
    message = Prediction(
        id="a1",
        score=0.7,
        account_id=2**62 + 1,
        verdict="FRAUD",
        at={"seconds": 1772971200, "nanos": 123456789},
        wrapped={"value": 0.7},
        outputs=[{"probability": 0.3}, {"inner": {"probability": 0.7}}],
        vector=[0.3, 0.7],
        by_class={0: 0.3, 1: 0.7},
        **{"class": b"cat"},
    )
    message.extra.update(extra := {"country": "DE", "tags": [1.5, None, {"new": True}]})
    expected = {
        "id": "a1",
        "score": 0.7,
        "account_id": 2**62 + 1,
        "accountId": 2**62 + 1,
        "verdict": "FRAUD",
        "at": 1772971200123,
        "wrapped": 0.7,
        "outputs.0": {"probability": 0.3, "inner": None},
        "outputs.1.inner.probability": 0.7,
        "outputs.2.probability": None,
        "vector": [0.3, 0.7],
        "vector.1": 0.7,
        "by_class": {"0": 0.3, "1": 0.7},
        "extra": extra,
        "extra.tags.2.new": True,
        "extra.absent": None,
        "class": "cat",
        "score.deeper": None,
    }
    plucked = pluck([server.protobuf(Prediction)(message)], *expected)
    assert {path: column[0] for path, column in zip(expected, plucked.columns, strict=True)} == expected


@both_framings
def test_message_indexes_choose_the_type(server, pluck, in_header):
    messages = [Outcome(label=1), Prediction(label=2), Appeal(label="upheld"), Outcome(label=0)]
    records = [server.protobuf(type(each), in_header=in_header)(each) for each in messages]
    assert pluck(records, "label").columns == [[1, 2, "upheld", 0]]


@pytest.mark.parametrize(
    "payload", [b"", b"\1", b"\2\x7e", b"\xfe" * 1000, b"\0\x0a\xff\xff\xff\xff\x07", b"\0\x18\1\x0a\1\xff"]
)
def test_a_hostile_body_costs_only_itself(server, pluck, payload):
    good = server.protobuf(Prediction)(Prediction(label=3))
    plucked = pluck([good, (good[0][:5] + payload, []), good], "label")
    assert plucked.columns == [[3, None, 3]]
    assert [(index, reason) for index, (reason, _) in plucked.faults.items()] == [(1, Reason.MALFORMED)]


def test_nesting_is_read_as_far_as_protobuf_allows_and_no_further(server, pluck):
    write, records = server.protobuf(Prediction), []
    for depth in 98, 150:
        message = Prediction()
        output = message.output
        for _ in range(depth):
            output = output.inner
        output.probability = 0.5
        records.append(write(message))
    plucked = pluck(records, "")
    assert json.dumps(plucked.columns[0][0]).count("inner") == 99
    assert list(plucked.faults) == [1]


def responses(bodies, *paths):
    return Payloads(paths or [["outputs"]], Registry(None), inference=True).pluck(bodies)


def tensor(datatype, shape, **contents):
    return {"name": "out", "datatype": datatype, "shape": shape, "contents": contents or None}


def test_a_response_reads_alike_however_it_is_sent(server):
    typed = Response(model_name="churn", id="7", outputs=[tensor("FP32", [2, 1], fp32_contents=[0.7, 0])])
    raw = Response(model_name="churn", id="7", outputs=[tensor("FP32", [2, 1])])
    raw.raw_output_contents.append(struct.pack("<2f", 0.7, 0))
    bodies = []
    for message in typed, raw:
        message.parameters["country"].string_param = "DE"
        dumped = json_format.MessageToJson(message).encode()
        bodies += [message.SerializeToString(), server.protobuf(Response)(message)[0], dumped]
    plucked = responses([*bodies, b'{"outputs": []}', None], [], ["outputs", 0, "data", 0])
    outputs = [{"name": "out", "datatype": "FP32", "shape": [2, 1], "data": [0.7, 0.0]}]
    whole = {"model_name": "churn", "model_version": "", "id": "7", "parameters": {"country": "DE"}, "outputs": outputs}
    assert plucked.columns == [[whole] * 6 + [None] * 2, [0.7] * 6 + [None] * 2]
    assert (plucked.json, plucked.faults) == ({6: b'{"outputs": []}', 7: None}, {})


@pytest.mark.parametrize(
    ("datatype", "raw", "typed", "data"),
    [
        ("FP64", struct.pack("<2d", 0.1, 0.9), {"fp64_contents": [0.1, 0.9]}, [0.1, 0.9]),
        ("FP16", np.array([0.25, 0.75], "<f2").tobytes(), {"fp32_contents": [0.25, 0.75]}, [0.25, 0.75]),
        ("BF16", b"\x80\x3e\x40\x3f", {"fp32_contents": [0.25, 0.75]}, [0.25, 0.75]),
        ("INT64", struct.pack("<2q", 0, -(2**60)), {"int64_contents": [0, -(2**60)]}, [0, -(2**60)]),
        ("BYTES", b"\3\0\0\0cat\0\0\0\0", {"bytes_contents": [b"cat", b""]}, ["cat", ""]),
    ],
)
def test_raw_contents_belong_to_outputs_by_position(datatype, raw, typed, data):
    messages = [
        Response(outputs=[tensor("BOOL", [1]), tensor(datatype, [2])], raw_output_contents=[b"\1", raw]),
        Response(outputs=[tensor("FP32", [0]), tensor(datatype, [2], **typed)]),
    ]
    plucked = responses([each.SerializeToString() for each in messages], *(["outputs", n, "data"] for n in (0, 1)))
    assert plucked.columns == [[[True], []], [data, data]]


@pytest.mark.parametrize(
    ("output", "raw"),
    [
        (tensor("FP32", [2]), bytes(7)),
        (tensor("FP32", [2**60, 2**60]), bytes(8)),
        (tensor("FP32", [1] * 10_000), bytes(4)),
        (tensor("FP128", [1]), bytes(16)),
        (tensor("BYTES", [1]), b"\xff\xff\xff\xffa"),
    ],
)
def test_a_tensor_that_does_not_add_up_costs_only_its_response(output, raw):
    good = Response(outputs=[tensor("FP32", [1])], raw_output_contents=[struct.pack("<f", 0.7)]).SerializeToString()
    bad = Response(outputs=[output], raw_output_contents=[raw]).SerializeToString()
    plucked = responses([good, bad, good], ["outputs", 0, "data"])
    assert plucked.columns == [[[0.7], None, [0.7]]]
    assert plucked.faults == {1: (Reason.MALFORMED, "the contents of output 'out' do not fit its datatype and shape")}
