"""Pointed at a producer's topic with no settings, `check` suggests some that then work."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.consumers.registry import protos
from tests.harness.registry import local_registry

SELDON2 = bytes.fromhex(
    "0a07636875726e5f311201312a190a0d707265646963745f70726f62611204465033321a02020232100000403f0000803e0000003e0000603f"
)
KSERVE = {"ce_type": "org.kubeflow.serving.inference.response", "ce_inferenceservicename": "churn-prod"}
SELDON1 = {"type": "io.seldon.serving.inference.response", "modelid": "classifier", "inferenceservicename": "churn"}
NODE = "$headers.modelid | $headers.ce_modelid"
DECIMAL = {"field": "p", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "4"}}


def p(n):
    return (n * 37 % 97 + 1) / 100


def tensors(n, name="predict_proba"):
    classes = {"name": "predict", "shape": [1, 1], "datatype": "INT64", "data": [n % 2]}
    return [classes, {"name": name, "shape": [1, 2], "datatype": "FP64", "data": [1 - p(n), p(n)]}]


def capture(n):
    output = {"mode": "OUTPUT", "encoding": "CSV", "data": f"{p(n)}\n"}
    return {"captureData": {"endpointOutput": output}, "eventMetadata": {"eventId": f"e{n}"}, "eventVersion": "0"}


SHAPES = {
    "nested": (lambda n: {"amount": n, "discount": 0.1, "out": {"proba": p(n)}}, {"score": "out.proba"}),
    "vector": (lambda n: {"probs": [1 - p(n), p(n)]}, {"score": "probs"}),
    "json in text": (lambda n: {"body": json.dumps({"p": p(n)})}, {"score": "body.json().p"}),
    "percent": (lambda n: {"score": p(n) * 100, "discount": 0.1}, {"scale": "percent"}),
    "logit": (lambda n: {"score": p(n) * 8 - 4}, {"scale": "logit"}),
    "shared": (
        lambda n: {"kind": "view"} if n % 3 else {"kind": "scored", "score": p(n)},
        {"filter": {"kind": "scored"}},
    ),
    "kserve": (
        lambda n: ({"predictions": [[1 - p(n), p(n)]]}, KSERVE | {"ce_id": f"r{n}"}),
        {"preset": "kserve", "served_as": "churn-prod"},
    ),
    "kserve tensor": (
        lambda n: ({"outputs": tensors(n, "dense")}, KSERVE | {"ce_inferenceservicename": "churn"}),
        {"preset": "kserve", "score": "output(dense)[*]"},
    ),
    "seldon1": (
        lambda n: (
            {"data": {"names": ["t:0", "t:1"], "ndarray": [[1 - p(n), p(n)]]}},
            SELDON1 | {"requestid": f"r{n}"},
        ),
        {"preset": "seldon1", "filter": {NODE: "classifier"}},
    ),
    "seldon2": (lambda n: (SELDON2, {"x-request-id": f"r{n}"}), {"preset": "seldon2"}),
    "mlserver": (lambda n: {"model_name": "churn", "id": f"r{n}", "outputs": tensors(n)}, {"preset": "mlserver"}),
    "sagemaker": (capture, {"preset": "sagemaker"}),
    "tensorflow": (
        lambda n: {"predictions": [{"probs": [1 - p(n), p(n)], "logits": [-p(n), 3 * p(n)]}]},
        {"score": "predictions[*].probs"},
    ),
    "spark": (
        lambda n: {
            "rawPrediction": {"type": 1, "values": [4.0, n + 0.5]},
            "probability": {"type": 1, "values": [1 - p(n), p(n)]},
            "prediction": 1.0,
        },
        {"score": "probability"},
    ),
    "connect": (
        lambda n: {"schema": {"fields": [DECIMAL]}, "payload": {"p": base64.b64encode((n + 300).to_bytes(2)).decode()}},
        {"preset": "connect", "score": "p"},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_suggested_settings_work(bench, shape):
    make, settings = SHAPES[shape]
    bench.send("scores", map(make, range(60)))
    first = bench.check()
    assert not first.works
    assert first.suggested == {"predictions": {"topic": "scores", **settings}}
    second = bench.check(**first.suggested)
    assert second.works and ", 0 rejected" in second.text and not second.suggested


@pytest.mark.parametrize(
    ("make", "classes"),
    [
        (lambda n: {"probs": [p(n) / 2, p(n) / 2, 1 - p(n)]}, ["0", "1", "2"]),
        (lambda n: {"boot": p(n) / 2, "clog": p(n) / 2, "sandal": 1 - p(n)}, ["boot", "clog", "sandal"]),
        (lambda n: {"p_cat": p(n) / 2, "p_dog": p(n) / 2, "p_fox": 1 - p(n)}, ["cat", "dog", "fox"]),
    ],
)
def test_classes_are_suggested(bench, make, classes):
    bench.send("scores", map(make, range(40)))
    suggested = bench.check().suggested
    assert suggested["classes"] == classes
    assert "40 rows read, 0 rejected" in bench.check(**suggested).text


def test_a_vector_for_named_classes_is_found_and_its_order_doubted(bench):
    bench.send("scores", ({"probs": [p(n) / 2, p(n) / 2, 1 - p(n)]} for n in range(40)))
    classes = ["cat", "dog", "fox"]
    outcome = bench.check(classes=classes)
    assert outcome.suggested["predictions"] == {"topic": "scores", "score": "probs", "score_classes": classes}
    assert "the order of `score_classes` is a guess" in outcome.text
    assert bench.check(classes=classes, **outcome.suggested).works


def test_the_positive_class_is_asked_for_and_never_chosen(bench):
    bench.send("scores", ([{"label": ["HAM", "SPAM"][n % 2], "score": 0.5 + p(n) / 2}] for n in range(40)))
    outcome = bench.check()
    assert "the positive class is ambiguous" in outcome.text and '# positive = "SPAM"' in outcome.text
    assert "positive" not in outcome.suggested
    assert outcome.suggested["predictions"]["score_classes"] == ["HAM", "SPAM"]
    assert bench.check(positive="SPAM", **outcome.suggested).works


def test_time_version_id_and_zone_are_found(bench):
    local = (datetime.now(UTC) + timedelta(hours=2)).replace(tzinfo=None).isoformat()
    fields = {"scored_at": local, "meta": {"modelVersion": "v7", "schema_version": 2}}
    bench.send("scores", ({"score": p(n), "request_id": f"r{n}", **fields} for n in range(40)))
    bench.send("truth", ({"request": f"r{n}", "is_fraud": n % 2 == 0} for n in range(40)))
    suggested = bench.check(labels={}).suggested
    assert suggested["labels"] == {"topic": "truth", "id": "request", "label": "is_fraud"}
    assert suggested["predictions"] == {
        "topic": "scores",
        "id": "request_id",
        "timestamp": "scored_at",
        "timezone": "Etc/GMT-2",
        "version": "meta.modelVersion",
    }
    assert "0 problems, 0 warnings" in bench.check(**suggested).text


def test_debezium_labels_get_the_column_that_joins(bench):
    bench.send("scores", ({"id": 9000 + n, "score": p(n)} for n in range(40)))
    rows = ({"case_id": n, "txn": 9000 + n, "is_fraud": n % 2 == 0} for n in range(40))
    bench.send("truth", ({"before": None, "after": row, "source": {"ts_ms": bench.now_ms}, "op": "u"} for row in rows))
    suggested = bench.check(labels={}).suggested
    assert suggested == {"labels": {"topic": "truth", "preset": "debezium", "id": "txn", "label": "is_fraud"}}
    assert "40 of 40 labels (100%)" in bench.check(**suggested).text


def test_sagemaker_truth(bench):
    bench.send("scores", map(capture, range(40)))
    truth = {"data": "1", "encoding": "CSV"}
    bench.send("truth", ({"groundTruthData": truth, "eventMetadata": {"eventId": f"e{n}"}} for n in range(40)))
    outcome = bench.check(labels={})
    assert outcome.suggested["labels"] == {"topic": "truth", "preset": "sagemaker"}
    assert "40 of 40 labels" in outcome.text


def test_avro_needs_a_registry_and_then_gets_a_path(bench):
    schema = {"type": "record", "name": "Scored", "fields": [{"name": "p_churn", "type": "float"}]}
    with local_registry(credentials=None) as registry:
        write, top = registry.avro(schema), {"registry": {"url": registry.url}}
        bench.send("scores", (write({"p_churn": p(n)}) for n in range(20)))
        assert "set `url` under [registry]" in bench.check().text
        assert bench.check(top).suggested["predictions"]["score"] == "p_churn"
        registry.authorization = "Basic other"
        refused = bench.check({"registry": {"url": registry.url, "basic.auth.user.info": "me:hunter2"}})
        assert not refused.works and "HTTP 401" in refused.text and "hunter2" not in refused.text


def test_protobuf_gets_a_path(bench):
    with local_registry() as registry:
        write = registry.protobuf(protos.Prediction)
        bench.send("scores", (write(protos.Prediction(output={"probability": p(n)})) for n in range(20)))
        outcome = bench.check({"registry": {"url": registry.url}}, predictions={"score": "proba"})
    assert outcome.suggested["predictions"]["score"] == "output.probability"


def test_seldon_feedback_on_the_predictions_topic(bench):
    feedback = SELDON1 | {"type": "io.seldon.serving.feedback"}
    bench.send("scores", map(SHAPES["seldon1"][0], range(30)))
    bench.send(
        "scores", (({"truth": {"data": {"ndarray": [[0, 1]]}}}, feedback | {"requestid": f"r{n}"}) for n in range(9))
    )
    outcome = bench.check(predictions=SHAPES["seldon1"][1], labels={"topic": "scores", "filter": {"type": "feedback"}})
    assert outcome.suggested["labels"] == {"topic": "scores", "preset": "seldon1-feedback"}
    assert "9 of 9 labels" in outcome.text


def test_a_wrong_preset_or_name_is_mended(bench):
    bench.send("scores", map(SHAPES["kserve"][0], range(30)))
    for preset in "kserve", "sagemaker":
        suggested = bench.check(predictions={"preset": preset}).suggested
        assert suggested["predictions"] == {"topic": "scores", **SHAPES["kserve"][1]}


@pytest.mark.parametrize("values", [[b"\xff\xfe junk", b"", b"[[[", b"7", b"null"], [{"amount": 41.5, "a|b ": [[{}]]}]])
def test_nothing_is_made_up_where_there_is_no_score(bench, values):
    for topic in "scores", "truth":
        bench.send(topic, values * 8)
    outcome = bench.check(labels={})
    assert not outcome.works and not outcome.suggested and "No preset or path gives a score" in outcome.text
