import pytest

from consumers.registry.client import Registry
from consumers.registry.payloads import Payloads
from tests.harness.registry import local_registry


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))  # each client would take 30 ms to load the public authorities
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with local_registry() as running:
        yield running


@pytest.fixture
def pluck(server):
    """From (body, headers) pairs and dotted paths."""
    registry = Registry({"url": server.url}, patience_s=20)

    def pluck(records, *paths):
        steps = [[int(step) if step.isdigit() else step for step in path.split(".") if step] for path in paths]
        headers = [dict(headers).get("__value_schema_id") for _, headers in records]
        return Payloads(steps, registry).pluck([body for body, _ in records], headers)

    return pluck
