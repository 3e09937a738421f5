"""Prometheus accepts what the monitor exports, and the dashboards read it: names as text, and a pair once."""

from contextlib import ExitStack

import pytest

from tests.deploy.grafana import DASHBOARDS, filled, options, queries
from tests.harness.monitor import Monitor
from tests.harness.prometheus import Prometheus
from tests.kafka.events import assert_promtool_accepts, draw_scores, expected_metrics, messages, model

pytestmark = pytest.mark.kafka

MODEL = '=fraud "<b>" \\ (a|b)+'
OFFERED = 'naïve "β"\\\n2', "=1.0", "=1x0", ".*", "<i>'a'</i>/[$x]", '"} or vector(1) #'
VERSIONS = (*OFFERED, "`} or vector(1) #", "")
SCORES = {version: draw_scores(200, seed) for seed, version in enumerate(VERSIONS)}
COUNTRY = 'Côte "d\'Ivoire"\\\n'


@pytest.fixture(scope="module")
def pair(broker, tmp_path_factory):
    topic = broker.create_topic()
    rows = [row for version, scores in SCORES.items() for row in messages(scores, version=version, country=COUNTRY)]
    broker.send(topic, [b"bad", *rows])
    models = {MODEL: model(topic, segments=["country"])}
    primary = {"calibrators": str(tmp_path_factory.mktemp("store"))}
    with ExitStack() as running:
        monitors = [
            running.enter_context(Monitor.from_config(tmp_path_factory.mktemp("pair"), broker.address, models, **role))
            for role in (primary, primary | {"standby": True})
        ]
        for monitor in [monitor.launch() for monitor in monitors]:
            monitor.wait_until_ready()
            monitor.scrape_when(lambda scrape: scrape.total("cbpe_segment_window_predictions") == len(rows))
        yield monitors


@pytest.fixture(scope="module")
def prometheus(pair, tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), [monitor.address for monitor in pair]) as server:
        server.start().wait_for(lambda: len(server.query("cbpe_series")) == len(pair), every_s=0.25)
        yield server


def shown(prometheus, dashboard, title, target="A", **chosen):
    board = DASHBOARDS[dashboard]
    return prometheus.query(filled(queries(board)[title, target], board, {"model": MODEL, "window": "1h"} | chosen))


def test_promtool_finds_no_fault_and_no_series_repeats(pair):
    assert_promtool_accepts(pair[0].scrape().text)


def test_the_pickers_offer_every_name_that_a_query_can_hold(prometheus):
    assert options(prometheus, DASHBOARDS["model"], "model", {}) == [MODEL]
    assert options(prometheus, DASHBOARDS["model"], "version", {"model": MODEL}) == sorted(OFFERED)


@pytest.mark.parametrize("version", OFFERED)
def test_a_chosen_version_shows_its_own_estimate_and_segment_once(prometheus, version):
    (estimate,) = shown(prometheus, "model", "Estimated and realized $metric", version=version)
    (segment,) = shown(prometheus, "model", "Largest segments", version=version, segment="country")

    assert estimate["metric"]["version"] == version
    assert float(estimate["value"][1]) == pytest.approx(expected_metrics(SCORES[version])["accuracy"], abs=0.001)
    assert (segment["metric"]["value"], segment["value"][1]) == (COUNTRY, "200")


def test_all_shows_every_version_and_the_fleet_counts_the_pair_once(prometheus):
    rows = shown(prometheus, "model", "Rows")
    assert sorted((row["metric"].get("version", ""), row["value"][1]) for row in rows) == [
        (v, "200") for v in sorted(VERSIONS)
    ]
    assert [series["value"][1] for series in shown(prometheus, "fleet", "Models")] == ["1"]
    assert len(shown(prometheus, "fleet", "Model versions")) == len(VERSIONS)
