"""Generated messages in each format, with the settings that read them and their library's bare decode."""

import base64
import io
import json
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import fastavro
import msgspec
from confluent_kafka import Message

from tests.consumers.registry.protos import Prediction, Response

START_MS = 1_772_366_400_000
BATCH_ROWS = 32
_AVRO_FIELDS = {"id": "string", "score": "float", "timestamp": {"type": "long", "logicalType": "timestamp-millis"}}
AVRO = {"type": "record", "name": "P", "fields": [{"name": name, "type": kind} for name, kind in _AVRO_FIELDS.items()]}
_DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "4"}}
_CONNECT_FIELDS = {"id": {"type": "int64"}, "score": _DECIMAL, "timestamp": {"type": "int64"}}
_CONNECT = {
    "type": "struct",
    "fields": [{"field": name, "optional": False} | kind for name, kind in _CONNECT_FIELDS.items()],
}

Sent = tuple[Any, Any]  # a value, which is sent as JSON unless it is bytes, and headers


class Format(NamedTuple):
    name: str
    model: dict[str, Any]  # the settings of a model named churn
    make: Callable[[int, float], Sent]  # from a number and a score
    parse: Callable[[bytes], Any] = msgspec.json.decode
    needs_headers: bool = False  # some of the fields that are read are there

    def sent(self, number: int, score: float) -> tuple[bytes, list[tuple[str, bytes]]]:
        value, headers = self.make(number, score)
        pairs = [(name, text.encode() if type(text) is str else text) for name, text in dict(headers or {}).items()]
        return value if type(value) is bytes else json.dumps(value).encode(), pairs

    def bare(self, messages: list[Message]) -> object:
        """Every value parsed, and the headers in hand only if they are needed."""
        headers = list(map(Message.headers, messages)) if self.needs_headers else None
        return list(map(self.parse, map(Message.value, messages))), headers  # type: ignore[arg-type]

    def bare_loop(self, messages: list[Message]) -> None:
        deque(map(self.parse, map(Message.value, messages)), maxlen=0)  # type: ignore[arg-type]
        deque(map(Message.headers, messages if self.needs_headers else ()), maxlen=0)


def formats(registry: Any) -> list[Format]:
    """`registry` is a local one, from the tests' harness."""
    avro, avro_by_header, protobuf = (
        registry.avro(AVRO),
        registry.avro(AVRO, in_header=True),
        registry.protobuf(Prediction),
    )
    json_schema, schema = registry.json_schema({"title": "P", "type": "object"}), fastavro.parse_schema(AVRO)
    node = {"filter": {"$headers.modelid": "classifier"}}
    with_headers = partial(Format, needs_headers=True)
    labels = {"labels": {"preset": "debezium", "id": "txn", "label": "is_fraud"}}
    return [
        Format("flat JSON", _reading(), lambda n, p: (_flat(n, p), None)),
        with_headers("KServe v1", _reading("kserve"), lambda n, p: ({"predictions": [[1 - p, p]]}, _binary(n))),
        with_headers(
            f"KServe v1, {BATCH_ROWS} rows",
            _reading("kserve"),
            lambda n, p: ({"predictions": [[1 - p, p]] * BATCH_ROWS}, _binary(n)),
        ),
        with_headers("KServe v2", _reading("kserve"), lambda n, p: (_v2(n, p), _binary(n))),
        with_headers(
            f"KServe v2, {BATCH_ROWS} rows", _reading("kserve"), lambda n, p: (_v2(n, p, BATCH_ROWS), _binary(n))
        ),
        Format("KServe structured", _reading("kserve"), lambda n, p: (_event(n) | {"data": _v2(n, p)}, None)),
        with_headers("Seldon 1", _reading("seldon1", **node), _seldon1),
        with_headers("Seldon 2", _reading("seldon2"), _seldon2, Response.FromString),
        Format("MLServer", _reading("mlserver"), lambda n, p: (_v2(n, p), {"Ce-Id": f"r{n}", "Ce-Modelid": "churn"})),
        Format("SageMaker", _reading("sagemaker"), _capture),
        Format("Hugging Face", _reading("huggingface") | {"positive": "SPAM"}, _scored),
        Format("TorchServe", _reading("torchserve"), lambda n, p: ({"0": 1 - p, "1": p}, None)),
        Format("Spark", _reading("spark"), _spark),
        Format("Connect", _reading("connect"), _connect),
        Format("Debezium", labels, _change),
        Format(
            "Avro",
            _reading(),
            lambda n, p: avro(_record(n, p)),
            lambda body: fastavro.schemaless_reader(io.BytesIO(body[5:]), schema),
        ),
        with_headers(
            "Avro, id in a header",
            _reading(),
            lambda n, p: avro_by_header(_record(n, p)),
            lambda body: fastavro.schemaless_reader(io.BytesIO(body), schema),
        ),
        Format(
            "Protobuf",
            _reading(),
            lambda n, p: protobuf(Prediction(id=f"r{n}", score=p)),
            lambda body: Prediction.FromString(body[6:]),
        ),
        Format(
            "JSON Schema", _reading(), lambda n, p: json_schema(_flat(n, p)), lambda body: msgspec.json.decode(body[5:])
        ),
    ]


def _reading(preset: str | None = None, **settings: Any) -> dict[str, Any]:
    return {"predictions": ({"preset": preset} if preset else {}) | settings}


def _time(number: int) -> str:
    return datetime.fromtimestamp((START_MS + number) / 1000, UTC).isoformat(timespec="milliseconds")


def _flat(number: int, score: float) -> dict[str, Any]:
    return {"id": f"r{number}", "timestamp": _time(number), "version": "v7", "score": score, "country": "DE", "ms": 12}


def _record(number: int, score: float) -> dict[str, Any]:
    return {"id": f"r{number}", "score": score, "timestamp": START_MS + number}


def _event(number: int) -> dict[str, str]:
    kind = {"specversion": "1.0", "type": "org.kubeflow.serving.inference.response", "source": "http://churn.example/"}
    where = {"inferenceservicename": "churn", "namespace": "risk", "component": "predictor", "endpoint": "default"}
    return kind | {"id": f"r{number}", "time": _time(number)} | where


def _binary(number: int) -> dict[str, str]:
    return {f"ce_{name}": text for name, text in _event(number).items()} | {"content-type": "application/json"}


def _v2(number: int, score: float, rows: int = 1) -> dict[str, Any]:
    tensor = {"name": "predict_proba", "datatype": "FP64", "shape": [rows, 2], "data": [1 - score, score] * rows}
    return {"id": f"r{number}", "model_name": "churn", "model_version": "v7", "outputs": [tensor]}


def _seldon1(number: int, score: float) -> Sent:
    headers = {"type": "io.seldon.serving.inference.response", "requestid": f"r{number}", "modelid": "classifier"}
    headers |= {"inferenceservicename": "churn", "namespace": "risk", "endpoint": "main", "protocol": "seldon"}
    return {"data": {"names": ["t:0", "t:1"], "ndarray": [[1 - score, score]]}, "meta": {}}, headers


def _seldon2(number: int, score: float) -> Sent:
    tensor = {"name": "predict_proba", "datatype": "FP32", "shape": [1, 2]}
    response = Response(model_name="churn_1", outputs=[tensor | {"contents": {"fp32_contents": [1 - score, score]}}])
    return response.SerializeToString(), {"x-request-id": f"r{number}", "pipeline": "churn-pipe"}


def _capture(number: int, score: float) -> Sent:
    def part(mode: str, data: str) -> dict[str, str]:
        return {"observedContentType": "text/csv", "mode": mode, "data": data, "encoding": "CSV"}

    given = {"endpointInput": part("INPUT", "3,41"), "endpointOutput": part("OUTPUT", f"{score}\n")}
    metadata = {"eventId": f"r{number}", "inferenceTime": _time(number)}
    return {"captureData": given, "eventMetadata": metadata, "eventVersion": "0"}, None


def _scored(_: int, score: float) -> Sent:
    return [[{"label": "HAM", "score": 1 - score}, {"label": "SPAM", "score": score}]], None


def _spark(number: int, score: float) -> Sent:
    vectors = {
        "rawPrediction": {"type": 1, "values": [4.0, 16.0]},
        "probability": {"type": 1, "values": [1 - score, score]},
    }
    return {"id": number, "timestamp": _time(number), "prediction": float(score > 0.5)} | vectors, None


def _connect(number: int, score: float) -> Sent:
    decimal = base64.b64encode(round(score * 10_000).to_bytes(2)).decode()
    return {"schema": _CONNECT, "payload": {"id": number, "score": decimal, "timestamp": START_MS + number}}, None


def _change(number: int, score: float) -> Sent:
    source = {"connector": "postgresql", "table": "cases", "ts_ms": START_MS + number, "snapshot": "false"}
    after = {"case_id": number, "txn": number, "is_fraud": score > 0.5}
    return {"before": None, "after": after, "source": source, "op": "u", "ts_ms": START_MS + number}, None
