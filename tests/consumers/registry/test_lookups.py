import logging
import random
import ssl
import subprocess
import sys

import pytest

from consumers.records import Reason
from consumers.registry.client import MOST_MISSES, Registry, RegistryUnavailable
from consumers.registry.payloads import Payloads
from core.errors import InputError
from tests.consumers.registry.protos import Prediction, Response
from tests.harness.registry import local_registry

SCHEMA = {"type": "record", "name": "Prediction", "fields": [{"name": "score", "type": "float"}]}
SECRET = "hunter2"


class Reading:
    """Plucks scores, on a clock that only the test moves."""

    def __init__(self, url, patience_s=20, **settings):
        self.now_s = 0.0
        self.registry = Registry(url and {"url": url} | settings, patience_s, lambda: self.now_s)
        self.pluck = Payloads([["score"]], self.registry).pluck


def framed(schema_id, payload=b"\0\0\0?"):
    return b"\0" + schema_id.to_bytes(4) + payload


@pytest.fixture
def body(server):
    written, _ = server.avro(SCHEMA)({"score": 0.7})
    server.requests.clear()
    return written


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error_code": 50001, "message": SECRET}),
        (403, {"error_code": 40301, "message": SECRET}),
        (429, ""),
        (404, {"error_code": 404, "message": "a wrong path"}),
        (404, f"<html>{SECRET}</html>"),
        (200, f"<html>{SECRET}</html>"),
        (200, {"status": "up"}),
    ],
)
def test_an_outage_rejects_nothing_and_is_retried_with_backoff(server, body, failure, caplog):
    reading, server.failure = Reading(server.url), failure
    for turn in range(600):
        reading.now_s = turn / 10
        with pytest.raises(RegistryUnavailable) as raised:
            reading.pluck([body])
    assert 5 < len(server.requests) < 12
    assert reading.registry.fault == str(raised.value) and len(caplog.records) == 1
    assert SECRET not in caplog.text
    server.failure, reading.now_s = None, 71
    assert reading.pluck([body]).columns == [[0.7]]
    assert not reading.registry.fault


def test_known_schemas_are_read_through_an_outage(server, body):
    reading = Reading(server.url)
    reading.pluck([body])
    server.failure, reading.now_s = (503, ""), 1e6
    with pytest.raises(RegistryUnavailable):
        reading.pluck([framed(2)])
    assert reading.pluck([body]).columns == [[0.7]]


def test_a_registry_that_hangs_does_not_hold_the_reader(server, body):
    server.answering.clear()
    with pytest.raises(RegistryUnavailable, match="not yet answered"):
        Reading(server.url, patience_s=0.01).pluck([body])
    with pytest.raises(RegistryUnavailable, match="did not answer in time"):
        Reading(server.url, timeout=0.02).pluck([body])


def test_a_registry_that_is_down_is_named():
    with local_registry() as stopped:
        pass
    with pytest.raises(RegistryUnavailable, match="cannot connect"):
        Reading(stopped.url).pluck([framed(1)])


def test_credentials_are_sent_and_never_shown(server, body, caplog):
    caplog.set_level(logging.INFO)
    bearer = {"bearer.auth.credentials.source": "STATIC_TOKEN", "bearer.auth.logical.cluster": "lsrc-1"}
    server.authorization = "Basic bWU6cmlnaHQ="
    assert Reading(server.url, **{"basic.auth.user.info": "me:right"}).pluck([body]).columns == [[0.7]]
    server.authorization = "Bearer right"
    assert Reading(server.url, **bearer, **{"bearer.auth.token": "right"}).pluck([body]).columns == [[0.7]]
    for wrong in SECRET, f"{SECRET}\n":
        with pytest.raises(RegistryUnavailable) as raised:
            Reading(server.url, **bearer, **{"bearer.auth.token": wrong}).pluck([body])
        assert SECRET not in str(raised.value) + caplog.text
    assert "check its credentials" in caplog.text


def test_a_certificate_must_be_trusted(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with local_registry(tls=tls) as server:
        server.register("scores", {"schema": '{"type": "map", "values": "int"}'})
        body = framed(1, b"\2\x0ascore\2\0")
        with pytest.raises(RegistryUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            Reading(server.url).pluck([body])
        assert Reading(server.url, **{"ssl.ca.location": str(certificate)}).pluck([body]).columns == [[1]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": f"https://me:{SECRET}@registry"}, "basic.auth.user.info"),
        ({"url": "registry:8081"}, "starts with https://"),
        ({"url": "https://registry", "password": SECRET}, "Unrecognized properties: password"),
        ({"url": "https://registry", "basic.auth.user.info": SECRET}, "must be in the form"),
        ({"url": "https://registry", "ssl.ca.location": "absent.pem"}, "No such file"),
        ({"url": "https://registry", "timeout": "5"}, "Invalid timeout"),
        ({"url": "https://registry", "proxy": f"me:{SECRET}@proxy"}, "proxy"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause) as raised:
        Registry(settings)
    assert SECRET not in str(raised.value)


def test_an_id_that_the_registry_lacks_is_rejected_until_it_has_it(server, body):
    reading = Reading(server.url)
    for _ in range(3):
        plucked = reading.pluck([body, framed(2), framed(2**31)])
        assert plucked.faults[1] == (Reason.UNKNOWN_SCHEMA, "schema 2 is not in the registry")
        assert (plucked.faults[2][0], plucked.columns) == (Reason.MALFORMED, [[0.7, None, None]])
    assert len(server.requests) == 2
    server.avro(SCHEMA | {"name": "Renamed"})({"score": 0.5})
    reading.now_s = 6
    assert reading.pluck([framed(2)]).columns == [[0.5]]


def test_a_flood_of_unknown_ids_neither_hammers_the_registry_nor_hides_a_new_schema(server, body):
    reading, chance = Reading(server.url), random.Random(0)
    for turn in range(20):
        reading.now_s = turn / 2
        garbage = [framed(chance.randrange(10**6, 2**31)) for _ in range(500)]
        plucked = reading.pluck([*garbage, body] if turn == 19 else garbage)
        assert len(plucked.faults) == 500
    assert plucked.columns[0][-1] == 0.7
    assert len(server.requests) <= MOST_MISSES + 11


@pytest.mark.parametrize("in_header", [False, True])
def test_json_schema_needs_no_registry(server, in_header):
    body, headers = server.json_schema({"title": "Prediction", "type": "object"}, in_header=in_header)({"score": 0.75})
    plucked = Reading(None).pluck([body[:-1], body], [dict(headers).get("__value_schema_id")] * 2)
    assert (plucked.json, plucked.faults) == ({0: b'{"score":0.75', 1: b'{"score":0.75}'}, {})


def test_avro_with_no_registry_names_the_setting(body):
    [(reason, fault)] = Reading(None).pluck([body]).faults.values()
    assert reason == Reason.UNKNOWN_SCHEMA and "set `url` under [registry]" in fault


def test_a_missing_extra_is_named(server, body, monkeypatch):
    for module in "avro", "inference":
        monkeypatch.setitem(sys.modules, f"consumers.registry.{module}", None)
    with pytest.raises(RegistryUnavailable, match=r"cbpe-monitor\[avro\]"):
        Reading(server.url).pluck([body])
    with pytest.raises(InputError, match=r"cbpe-monitor\[protobuf\]"):
        Payloads([], Registry(None), inference=True)
    monkeypatch.setitem(sys.modules, "confluent_kafka.schema_registry", None)
    with pytest.raises(InputError, match=r"cbpe-monitor\[avro\]"):
        Reading(server.url)


def test_a_registry_that_gives_only_protobuf_source_is_named(server):
    body, _ = server.protobuf(Prediction)(Prediction())
    server.serializes = False
    with pytest.raises(RegistryUnavailable, match="format=serialized"):
        Reading(server.url).pluck([body])


@pytest.mark.parametrize("inference", [False, True])
def test_mutated_messages_cost_no_neighbour(server, body, inference):
    output = {"name": "p", "datatype": "FP32", "shape": [1], "contents": {"fp32_contents": [0.7]}}
    prediction = Prediction(id="a", outputs=[{"probability": 0.7}], by_class={1: 0.5}, at={"seconds": 9})
    good = [server.protobuf(type(each))(each)[0] for each in (Response(id="a", outputs=[output]), prediction)]
    good = good[:1] if inference else [*good, body]
    payloads = Payloads([[]], Registry({"url": server.url}, patience_s=20), inference)
    expected, chance, batch = payloads.pluck(good).columns[0], random.Random(0), []
    for _ in range(2000):
        mutated = bytearray(chance.choice(good))
        start = chance.randrange(4, len(mutated))
        mutated[start : start + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        batch += [bytes(mutated), *good]
    plucked = payloads.pluck(batch)
    assert len(plucked.faults) > 500
    for place, value in enumerate(expected, 1):
        assert value is not None and plucked.columns[0][place :: len(good) + 1] == [value] * 2000
