import re
import time

import pytest

from tests.deploy.grafana import DASHBOARDS, filled, options, panels, queries, variables
from tests.harness.monitor import Monitor
from tests.harness.prometheus import Prometheus
from tests.kafka.events import assert_promtool_accepts

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # files are provisioned in the older form
def test_the_committed_dashboards_are_current():
    from deploy.dashboards import FOLDER, rendered

    assert {path: path.read_text("utf-8") for path in FOLDER.iterdir()} == rendered(), "run `make dashboards`"


@each_dashboard
def test_panels_and_variables_are_as_grafanas_linter_asks(dashboard):
    assert not dashboard["editable"] and variables(dashboard)["datasource"]["query"] == "prometheus"
    for name in "job", "instance":
        assert variables(dashboard)[name].items() >= {"label": name.title(), "multi": True, "allValue": ".+"}.items()
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
    assert len(queries(dashboard)) == sum(len(panel["targets"]) for panel in panels(dashboard))
    for panel in panels(dashboard):
        assert panel["title"] and panel["description"] and panel["fieldConfig"]["defaults"]["unit"] and panel["targets"]
        assert panel["datasource"]["uid"] == "${datasource}"


@each_dashboard
def test_queries_are_as_grafanas_linter_asks(dashboard):
    for query in queries(dashboard).values():
        plain = query.replace("${metric}", "accuracy")
        assert not re.findall(r'\b(?:cbpe|process)_\w++(?!\{job=~"\$job", instance=~"\$instance")', plain)
        assert not re.findall(r"(?<!rate\()(?<!increase\()\b\w+_total\b", plain)
        assert set(re.findall(r"\[(.*?)\]", plain)) <= {"$__rate_interval"}


@pytest.mark.services
def test_every_query_and_variable_has_data_from_the_demo(tmp_path):
    chosen = {"window": "10s"}
    with Monitor.from_flags(tmp_path, "demo").start() as demo, Prometheus(tmp_path, [demo.address]) as prometheus:
        prometheus.start()
        demo.wait_for(lambda: prometheus.query("cbpe_realized_accuracy"), every_s=0.5)
        (chosen["model"],) = options(prometheus, DASHBOARDS["model"], "model", {})
        empty = {filled(query, each, chosen) for each in DASHBOARDS.values() for query in queries(each).values()}
        deadline_s = time.monotonic() + 20  # a rate needs two scrapes, and a gap needs labels
        while (empty := {query for query in empty if not prometheus.query(query)}) and time.monotonic() < deadline_s:
            time.sleep(1)

        assert not empty
        for dashboard in DASHBOARDS.values():
            listed = [name for name, variable in variables(dashboard).items() if variable["type"] == "query"]
            assert all(options(prometheus, dashboard, name, chosen) for name in listed)
        assert_promtool_accepts(demo.scrape().text)
