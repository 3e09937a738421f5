"""Prometheus's own programs accept what the monitor exports."""

import json

import pytest

from tests.harness.monitor import http_get
from tests.harness.process import Process, accepts_connections, free_address
from tests.kafka.events import assert_promtool_accepts, draw_scores, expected_metrics, messages, model

pytestmark = pytest.mark.kafka

SCORES = draw_scores(500)
AWKWARD_VERSION = 'naïve "β"\\\n2'


@pytest.fixture
def monitor(broker, topic, start_monitor):
    broker.send(topic, [b"bad", *messages(SCORES, version=AWKWARD_VERSION, country="Côte d'Ivoire")])
    monitor = start_monitor(fraud=model(topic, segments=["country"]))
    monitor.scrape_when(lambda scrape: scrape.total("cbpe_segment_window_predictions") == len(SCORES))
    return monitor


def test_promtool_finds_no_fault_and_no_series_repeats(monitor):
    assert_promtool_accepts(monitor.scrape().text)


def query(address, expression):
    if not accepts_connections(address):
        return []
    status, body = http_get(address, f"/api/v1/query?query={expression}")
    return json.loads(body)["data"]["result"] if status == 200 else []


def test_prometheus_scrapes_the_estimates(monitor, tmp_path):
    job = {"job_name": "cbpe", "scrape_interval": "1s", "static_configs": [{"targets": [monitor.address]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = free_address()
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    with Process([*command, f"--web.listen-address={address}"], tmp_path / "prometheus.log", cwd=tmp_path) as server:
        (series,) = server.launch().wait_for(lambda: query(address, "cbpe_estimated_accuracy"))

    assert series["metric"].items() >= {"model": "fraud", "version": AWKWARD_VERSION, "window": "1h"}.items()
    assert float(series["value"][1]) == pytest.approx(expected_metrics(SCORES)["accuracy"], abs=0.001)
