"""What real producers send gives the right rows, or a message that names the cause."""

import base64
import gzip
import json
import re
import struct
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from cloudevents.core.bindings import kafka as binding
from cloudevents.core.v1.event import CloudEvent

from consumers.decoding.documents import Documents
from consumers.decoding.presets import presets
from consumers.ids import hashed_ids
from consumers.validation import check
from core.rows import NO_ID
from monitor.calibration.references import schema_of
from tests.messages import RECORD_MS, config_of, decoded, faults, message

NOON, NOON_MS = "2026-03-01T12:00:00Z", 1_772_366_400_000
PAIRS, TWO = [[0.75, 0.25], [0.125, 0.875]], [0.25, 0.875]
PROBA = {"name": "predict_proba", "datatype": "FP64", "shape": [2, 2], "data": [0.75, 0.25, 0.125, 0.875]}
PREDICT = {"name": "predict", "datatype": "INT64", "shape": [2, 1], "data": [0, 1]}
V2 = {"id": "body-55", "model_name": "churn", "model_version": None, "outputs": [PROBA | {"name": "output-0"}]}
NODE = {"filter": {"$headers.modelid | $headers.ce_modelid": "classifier"}}
SPAM = {"positive": "SPAM", "score_classes": ["HAM", "SPAM"]}
TYPED = (
    "0a07636875726e5f311201312a2d0a0d707265646963745f70726f626112"
    "04465033321a0202022a1232100000403f0000803e0000003e0000603f"
)
RAW = (
    "0a07636875726e5f311201312a190a0d707265646963745f70726f62611204465033321a02020232100000403f0000803e0000003e0000603f"
)


def b64(text):
    return base64.b64encode(text.encode() if type(text) is str else text).decode()


def kserve(data, form=binding.to_binary_event, kind="response", **attributes):
    known = {"id": "req", "source": "http://churn.example/", "time": datetime(2026, 3, 1, 12, tzinfo=UTC)}
    known |= {"type": f"org.kubeflow.serving.inference.{kind}", "datacontenttype": "application/json"}
    known |= {"inferenceservicename": "churn", "component": "predictor"}
    sent = form(CloudEvent(known | attributes, data))
    return message(sent.value, sent.headers)


def seldon(value, kind="inference.response", prefix="", **headers):
    known = {"type": f"io.seldon.serving.{kind}", "requestid": "req", "modelid": "classifier", "endpoint": "canary"}
    known |= {"inferenceservicename": "churn"} | headers
    return message(value, {prefix + name: text for name, text in known.items()} | {"ce_id": "random"})


def seldon2(value):
    return message(value, {"x-request-id": "req", "pipeline": "churn-pipe"}, b"3.churn-pipe.req")


def mlserver(*outputs, model="churn"):
    value = {"model_name": model, "model_version": "v4", "id": "req", "outputs": outputs}
    return message(value, {"Ce-Id": "req", "Ce-Modelid": model}, b"req")


def capture(data, encoding="CSV", **metadata):
    given = {"endpointInput": {"data": "3,41\n8,12", "encoding": "CSV"}}
    given["endpointOutput"] = {"mode": "OUTPUT", "data": data, "encoding": encoding}
    return {"captureData": given, "eventMetadata": {"eventId": "req", "inferenceTime": NOON} | metadata}


def connect(**payload):
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "4"}}
    return {"schema": {"type": "struct", "fields": [{"field": "id"}, decimal | {"field": "score"}]}, "payload": payload}


def change(op, after=None, before=None, wrap=lambda value: value, key=None):
    value = {"before": before, "after": after, "source": {"ts_ms": NOON_MS}, "op": op, "ts_ms": NOON_MS + 360}
    return message(wrap(value), key=wrap(key or {"case_id": 31}))


def wrapped(value):
    return {"schema": {"type": "struct", "fields": []}, "payload": value}


def scored(*pairs):
    return [{"label": label, "score": score} for label, score in pairs]


def read(preset, messages, positive=None, classes=None, kind="predictions", **settings):
    model = {name: value for name, value in {"positive": positive, "classes": classes}.items() if value is not None}
    return decoded(messages, **model, **{kind: {"preset": preset} | settings})


def id_of(text):
    return hashed_ids(pa.array([text]))[0]


DUMPED = {"name": "predict_proba", "datatype": "FP32", "shape": ["2", "2"]}
RAW_JSON = {
    "outputs": [DUMPED | {"name": "other", "shape": ["0"]}, DUMPED],
    "rawOutputContents": ["", b64(struct.pack("<4f", *PROBA["data"]))],
}
COLUMNS = [{"name": name, "shape": [2], "data": data} for name, data in (("stay", [0.75, 0.125]), ("leave", TWO))]
NAMED = {"names": ["leave", "stay"], "tensor": {"shape": [2, 2], "values": [0.25, 0.75, 0.875, 0.125]}}
NDARRAY = {"data": {"names": ["t:0", "t:1"], "ndarray": PAIRS}, "meta": {}}
FEEDBACK = {"response": NDARRAY, "truth": {"data": {"ndarray": [[0, 1], [1, 0]]}}, "reward": 1.0}
V1, STRUCTURED = {"predictions": PAIRS}, binding.to_structured_event
BENTO = {"p_fraud": 0.25, "timestamp": "2026-03-01T13:00:00.000000", "request_id": "1311768467463790320"}
SPARK = {"txn": 9001, "at": "2026-03-01T13:00:00.000+01:00", "rawPrediction": {"type": 1, "values": [4.0, 16.0]}}
TOP_FIVE = {"boot": 0.5, "sandal": 0.2, "loafer": 0.1, "clog": 0.08, "slipper": 0.06}

# The preset, further settings, the messages, and then what is expected: scores, and the first row's id, time, version.
OF_KSERVE, OF_SELDON = ("req", NOON_MS, ""), ("req", RECORD_MS, "canary")
OF_RECORD, BARE = ("req", RECORD_MS, ""), (None, RECORD_MS, "")
PREDICTIONS = {
    "kserve v1": ("kserve", {}, [kserve(V1)], TWO, OF_KSERVE),
    "kserve v1 flat": ("kserve", {}, [kserve({"predictions": TWO})], TWO, OF_KSERVE),
    "kserve v1 objects": (
        "kserve",
        {"score": "predictions[*].p"},
        [kserve({"predictions": [{"p": 1}]})],
        [1],
        OF_KSERVE,
    ),
    "kserve v2": ("kserve", {}, [kserve(V2)], TWO, OF_KSERVE),
    "kserve v2 body id": ("kserve", {"id": "id"}, [kserve(V2, STRUCTURED)], TWO, ("body-55", NOON_MS, "")),
    "kserve v2 columns": ("kserve", {"score": "output(leave)[*]"}, [kserve({"outputs": COLUMNS})], TWO, OF_KSERVE),
    "kserve structured": (
        "kserve",
        {},
        [kserve(V1, STRUCTURED), kserve(V2, STRUCTURED), kserve(V1)],
        TWO * 3,
        OF_KSERVE,
    ),
    "kserve base64": ("kserve", {}, [kserve(json.dumps(V1).encode(), STRUCTURED)], TWO, OF_KSERVE),
    "kserve gzip": ("kserve", {}, [kserve(gzip.compress(json.dumps(V1).encode()))], TWO, OF_KSERVE),
    "kserve metadata": (
        "kserve",
        {"id": "$headers.ce_metadata.X-Order[0]"},
        [kserve(V1, metadata='{"X-Order":["o-17"]}')],
        TWO,
        ("o-17", NOON_MS, ""),
    ),
    "kserve shared topic": (
        "kserve",
        {},
        [
            *(kserve({"instances": [[1]]}, form, "request") for form in (STRUCTURED, binding.to_binary_event)),
            kserve(b"\xff\xd8 an image", kind="request"),
            kserve(V1, component="transformer"),
            kserve(V1, inferenceservicename="other"),
            kserve(V1),
        ],
        TWO,
        OF_KSERVE,
    ),
    "seldon1 ndarray": ("seldon1", NODE, [seldon(NDARRAY)], TWO, OF_SELDON),
    "seldon1 named tensor": ("seldon1", NODE | {"positive": "leave"}, [seldon({"data": NAMED})], TWO, OF_SELDON),
    "seldon1 knative": ("seldon1", NODE, [seldon(NDARRAY, prefix="ce_")], TWO, OF_SELDON),
    "seldon1 v2 protocol": ("seldon1", NODE, [seldon({"outputs": [PROBA]})], TWO, OF_SELDON),
    "seldon1 jsonData": (
        "seldon1",
        NODE | {"score": "jsonData.p[*]"},
        [seldon({"jsonData": {"p": TWO}})],
        TWO,
        OF_SELDON,
    ),
    "seldon1 strData": ("seldon1", NODE | {"score": "strData"}, [seldon({"strData": "0.25"})], [0.25], OF_SELDON),
    "seldon1 shared topic": (
        "seldon1",
        NODE,
        [
            seldon(NDARRAY, "inference.request"),
            seldon(NDARRAY, modelid="scaler"),
            seldon(FEEDBACK, "feedback"),
            seldon(NDARRAY),
        ],
        TWO,
        OF_SELDON,
    ),
    "seldon1 feedback": ("seldon1-feedback", NODE, [seldon(NDARRAY), seldon(FEEDBACK, "feedback")], TWO, OF_SELDON),
    "seldon1 kafka": ("seldon1-kafka", {}, [message(NDARRAY, key=b"req")], TWO, OF_RECORD),
    "seldon2 mixed": (
        "seldon2",
        {},
        [seldon2(each) for each in (bytes.fromhex(TYPED), bytes.fromhex(RAW), {"outputs": [PROBA]}, RAW_JSON)],
        TWO * 4,
        OF_RECORD,
    ),
    "seldon2 framed": ("seldon2", {}, [seldon2(bytes.fromhex("000000000300" + RAW))], TWO, OF_RECORD),
    "dumped typed": (
        "kserve",
        {},
        [kserve({"outputs": [DUMPED | {"contents": {"fp32Contents": PROBA["data"]}}]})],
        TWO,
        OF_KSERVE,
    ),
    "dumped raw": ("kserve", {}, [kserve(RAW_JSON)], TWO, OF_KSERVE),
    "mlserver": (
        "mlserver",
        {},
        [mlserver(PROBA, model="other"), mlserver(PREDICT, PROBA)],
        TWO,
        ("req", RECORD_MS, "v4"),
    ),
    "sagemaker csv": ("sagemaker", {}, [capture("0.25\n0.875\n", inferenceId="order")], TWO, ("order", NOON_MS, "")),
    "sagemaker json": (
        "sagemaker",
        {},
        [capture('{"predictions":[{"score":0.25,"predicted_label":0}]}', "JSON")],
        [0.25],
        OF_KSERVE,
    ),
    "sagemaker base64": (
        "sagemaker",
        {},
        [capture(b64(each), "BASE64") for each in ("0.25\n0.875\n", json.dumps(V1))],
        TWO * 2,
        OF_KSERVE,
    ),
    "sagemaker classes": ("sagemaker", {"score": "csv()[*]"}, [capture("0.75,0.25")], [0.25], OF_KSERVE),
    "sagemaker rows": ("sagemaker", {"score": "csv()[0][*]"}, [capture("0.25,0.875")], TWO, OF_KSERVE),
    "sagemaker label, score": ("sagemaker", {"score": "csv()[*][1]"}, [capture("0,0.25\n1,0.875")], TWO, OF_KSERVE),
    "bentoml": (
        "bentoml",
        {"score": "p_fraud", "timezone": "Europe/Paris"},
        [BENTO, BENTO],
        [0.25] * 2,
        (None, NOON_MS, ""),
    ),
    "tensorflow": ("tensorflow", {}, [{"predictions": [[0.25], [0.875]]}, {"outputs": PAIRS}], TWO * 2, BARE),
    "tensorflow named": (
        "tensorflow",
        {"score": "predictions[*].probs"},
        [{"predictions": [{"probs": PAIRS[0]}]}],
        [0.25],
        BARE,
    ),
    "tensorflow logits": (
        "tensorflow",
        {"score": "predictions[*].logits", "scale": "logit"},
        [{"predictions": [{"logits": [2 + np.log(3), 2.0]}]}],
        [0.25],
        BARE,
    ),
    "tensorflow columnar": ("tensorflow", {"score": "outputs.probs[*]"}, [{"outputs": {"probs": PAIRS}}], TWO, BARE),
    "tensorflow classify": (
        "tensorflow",
        {"positive": "fraud"},
        [{"results": [[["fraud", 0.25], ["ok", 0.75]]]}],
        [0.25],
        BARE,
    ),
    "tensorflow wrapped": (
        "tensorflow",
        {"within": ["log.body"]},
        [{"id": "req", "log": {"body": V1}}],
        TWO,
        OF_RECORD,
    ),
    "torchserve": ("torchserve", {}, [{"1": 0.25, "0": 0.75}, {"predictions": [{"0": 0.125, "1": 0.875}]}], TWO, BARE),
    "torchserve top five": (
        "torchserve",
        {"classes": ["mule", *sorted(TOP_FIVE), "wader"]},
        [TOP_FIVE],
        [0.03, 0.5, 0.08, 0.1, 0.2, 0.06, 0.03],
        BARE,
    ),
    "huggingface winners": ("huggingface", SPAM, [scored(("HAM", 0.75), ("SPAM", 0.875))], TWO, BARE),
    "huggingface unnamed": ("huggingface", {}, [scored(("LABEL_0", 0.75), ("LABEL_1", 0.875))], TWO, BARE),
    "huggingface all": (
        "huggingface",
        {"positive": "spam"},
        [[scored(("HAM", 0.75), ("SPAM", 0.25)), scored(("SPAM", 0.875), ("HAM", 0.125))]],
        TWO,
        BARE,
    ),
    "huggingface one input": (
        "huggingface",
        SPAM | {"score": "$value"},
        [scored(("HAM", 0.75), ("SPAM", 0.25))],
        [0.25],
        BARE,
    ),
    "huggingface multi-label": (
        "huggingface",
        {"score": "[*][label=toxic].score"},
        [[scored(("rude", 0.9), ("toxic", 0.875))]],
        [0.875],
        BARE,
    ),
    "spark": (
        "spark",
        {"id": "txn", "timestamp": "at", "prediction": "prediction"},
        [SPARK | {"probability": {"type": 1, "values": PAIRS[0]}, "prediction": 1.0}],
        [0.25],
        ("9001", NOON_MS, ""),
    ),
    "spark sparse": (
        "spark",
        {"classes": [0, 1, 2]},
        [{"probability": {"type": 0, "size": 3, "indices": [2], "values": [1.0]}}],
        [0, 0, 1],
        BARE,
    ),
    "connect": (
        "connect",
        {"timestamp": "at"},
        [connect(id=9001, score="H70=", at=NOON_MS), {"score": 1}],
        [0.8125, 1],
        ("9001", NOON_MS, ""),
    ),
    "connect with no schema": ("connect", {"score": "score.decimal(4)"}, [{"score": "H70="}], [0.8125], BARE),
}

BINARY_TENSOR = (
    json.dumps({"outputs": [{"name": "output-0", "parameters": {"binary_data_size": 4}}]}).encode() + b"\0\0\x80>"
)
REFUSED = {
    "kserve binary tensor": ("kserve", {}, kserve(BINARY_TENSOR), "binary data"),
    "kserve other tensor": ("kserve", {}, kserve({"outputs": COLUMNS}), "name the tensor"),
    "kserve wrong shape": ("kserve", {}, kserve({"outputs": [PROBA | {"shape": [3, 2]}]}), "shape does not fit"),
    "vector of named classes": ("kserve", {"positive": "leave"}, kserve(V1), "`score_classes`"),
    "seldon1 two words": ("seldon1", NODE, seldon({"data": NAMED}), "set `positive`"),
    "seldon1 tftensor": ("seldon1", NODE, seldon({"data": {"tftensor": {}}}), "give the path"),
    "mlserver labels only": ("mlserver", {}, mlserver(PREDICT), "ask the server for predict_proba"),
    "sagemaker two values": ("sagemaker", {}, capture("0.2,0.8"), "say what they are"),
    "sagemaker flat list": ("sagemaker", {}, capture("[0.2,0.8]", "JSON"), "say what they are"),
    "tensorflow outputs": ("tensorflow", {}, {"predictions": [{"probs": [0, 1], "logits": [0, 9]}]}, "several outputs"),
    "tensorflow columnar": ("tensorflow", {}, {"outputs": {"probs": PAIRS}}, "name the output"),
    "tensorflow error": ("tensorflow", {}, {"error": "no such model"}, "is missing"),
    "tensorflow nan": ("tensorflow", {}, b'{"predictions": [[NaN]]}', r"\[nan\], not a probability"),
    "undeclared logits": ("tensorflow", {}, {"predictions": [[-0.7, 0.75]]}, "set `scale`"),
    "torchserve no positive": ("torchserve", {"positive": "mule"}, TOP_FIVE, "lacks the positive class"),
    "huggingface winner of how many": ("huggingface", {"positive": "SPAM"}, scored(("HAM", 0.9)), "`score_classes`"),
    "huggingface third class": ("huggingface", SPAM, scored(("EGGS", 0.9)), "not one of the classes"),
    "huggingface classes as rows": ("huggingface", SPAM, scored(("HAM", 0.9), ("SPAM", 0.1)), r"leave out \[\*\]"),
    "huggingface rows as classes": (
        "huggingface",
        SPAM | {"score": "$value"},
        scored(("HAM", 0.9), ("SPAM", 0.8)),
        "each item is a row",
    ),
    "spark raw": ("spark", {}, SPARK, "rawPrediction is not a probability"),
    "spark nan": ("spark", {}, {"probability": {"type": 1, "values": ["NaN", "NaN"]}}, "not all numbers"),
    "connect lost scale": ("connect", {}, {"score": "H70="}, "'H70=', not a probability"),
}

CASE, FRAUD = {"case_id": 31, "txn": 9001}, {"id": "txn", "label": "is_fraud"}
LIFE = [CASE | {"is_fraud": value} for value in (None, False, True)]
TOMBSTONE = message(None, key={"case_id": 31})
# The preset, further settings, the messages, and then what is expected: labels, and the first one's id and time.
LABELS = {
    "seldon1": ("seldon1-feedback", {}, [seldon(NDARRAY), seldon(FEEDBACK, "feedback")], [1, 0], ("req", RECORD_MS)),
    "sagemaker": (
        "sagemaker",
        {},
        [{"groundTruthData": {"data": "1", "encoding": "CSV"}, "eventMetadata": {"eventId": "order"}}],
        [1],
        ("order", RECORD_MS),
    ),
    "bentoml": (
        None,
        {"id": "request.hex()"},
        [{"request": "123456789abcdef0", "label": 1}],
        [1],
        (BENTO["request_id"], RECORD_MS),
    ),
    "connect": (
        "connect",
        {},
        [connect(id=7, label=True), message(None, key=wrapped({"id": 7}))],
        [1, -1],
        ("7", RECORD_MS),
    ),
    "debezium": (
        "debezium",
        FRAUD,
        [*map(change, "cur", LIFE), change("u", LIFE[0], LIFE[2]), change("t"), change("d", None, LIFE[2]), TOMBSTONE],
        [-1, 0, 1, -1, -1],
        ("9001", NOON_MS),
    ),
    "debezium wrapped": (
        "debezium",
        FRAUD,
        [change("r", LIFE[2], wrap=wrapped), change("d", wrap=wrapped, key={"txn": 9001})],
        [1, -1],
        ("9001", NOON_MS),
    ),
    "debezium flat": (
        "debezium-flat",
        FRAUD | {"id": "case_id"},
        [LIFE[2] | {"__op": "u", "__deleted": "false"}, LIFE[2] | {"__deleted": "true"}, TOMBSTONE],
        [1, -1, -1],
        ("31", RECORD_MS),
    ),
}


@pytest.mark.parametrize("case", PREDICTIONS)
def test_predictions(case):
    preset, settings, messages, scores, (id_, time_ms, version) = PREDICTIONS[case]
    result = read(preset, messages, **settings)
    rows = result.checked.rows
    assert faults(result) == []
    assert rows.scores.ravel() == pytest.approx(scores)
    assert (rows.ids[0], rows.times_ms[0]) == (id_of(id_) if id_ else NO_ID, time_ms)
    assert (rows.versions.names[rows.versions.codes[0]] if rows.versions else "") == version


@pytest.mark.parametrize("case", REFUSED)
def test_a_shape_that_cannot_be_read_names_its_cause(case):
    preset, settings, sent, cause = REFUSED[case]
    ((_, fault),) = faults(read(preset, [sent], **settings))
    assert re.search(cause, fault), fault


@pytest.mark.parametrize("case", LABELS)
def test_labels(case):
    preset, settings, messages, labels, (id_, time_ms) = LABELS[case]
    result = read(preset, messages, kind="labels", **settings)
    rows = result.checked.rows
    assert (faults(result), rows.values.tolist()) == ([], labels)
    assert (rows.ids[0], rows.times_ms[0]) == (id_of(id_), time_ms)
    assert len(set(rows.ids)) == (2 if case == "seldon1" else 1)


@pytest.mark.parametrize(
    ("preset", "settings", "sent", "expected"),
    [
        ("seldon1-feedback", {}, seldon({"reward": 1}, "feedback"), "`reward` is not a label"),
        ("seldon1-feedback", {"positive": "leave"}, seldon(FEEDBACK, "feedback"), "`score_classes`"),
        ("debezium", FRAUD, change("d", None, {"case_id": 31}), "txn is missing"),
    ],
)
def test_a_label_that_cannot_be_read_names_its_cause(preset, settings, sent, expected):
    ((_, fault),) = faults(read(preset, [sent], kind="labels", **settings))
    assert expected in fault


def test_feedback_that_holds_its_response_needs_no_join():
    rows = read("seldon1-feedback", [seldon(FEEDBACK, "feedback")], label="truth.data.frame()[*]", **NODE).checked.rows
    assert rows.labels.tolist() == [1, 0]


def test_every_preset_is_tried():
    tried = {"predictions": PREDICTIONS, "labels": LABELS}
    assert {kind: set(of_kind) for kind, of_kind in presets().items()} == {
        kind: {case[0] for case in cases.values() if case[0]} for kind, cases in tried.items()
    }


@pytest.mark.parametrize("form", ["json", "table"])
def test_a_preset_reads_a_files_lines_or_rows(form):
    schema = schema_of(config_of(churn={"predictions": {"preset": "sagemaker"}}).models["churn"])
    captures, documents = [capture("0.25\n0.875"), capture("oops"), capture(b64("1"), "BASE64")], Documents(schema)
    lines = [json.dumps(each).encode() for each in captures]
    checked = check(
        documents.of_json(lines) if form == "json" else documents.of_table(pa.Table.from_pylist(captures)), schema
    )
    assert (checked.rows.scores.ravel().tolist(), checked.rows.times_ms.tolist()) == ([*TWO, 1], [NOON_MS] * 3)
    assert [each.message for each in checked.rejects()] == [1]
