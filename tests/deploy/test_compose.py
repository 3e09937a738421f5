import json
import re
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from confluent_kafka.admin import AdminClient

from monitor.demo.traffic import TOPICS
from tests.deploy.compose import DOCKERFILE, Stack, services
from tests.harness.monitor import Monitor, http_get
from tests.harness.process import PATIENCE_S
from tests.harness.prometheus import shipped

pytestmark = pytest.mark.services


def on_host(service, path):
    (mount,) = (volume for volume in services()[service]["volumes"] if Path(path).is_relative_to(volume["target"]))
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def test_ports_are_on_loopback_and_mounts_exist_and_are_read_only():
    for service in services().values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        binds = [volume for volume in service["volumes"] if volume["type"] == "bind"]
        assert all(Path(volume["source"]).is_dir() and volume["read_only"] for volume in binds)


def test_services_call_each_other_by_their_names_and_ports():
    prometheus = shipped("prometheus/prometheus.yml")
    (datasource,) = shipped("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    called = [
        job["static_configs"][0]["targets"][0]
        for job in prometheus["scrape_configs"] + prometheus["alerting"]["alertmanagers"]
    ]
    for name, port in (address.split(":") for address in (*called, urlsplit(datasource["url"]).netloc)):
        assert [each["target"] for each in services()[name]["ports"]] == [int(port)]
        assert any(word.endswith(f"0.0.0.0:{port}") for word in services()[name]["command"])


def test_grafana_finds_its_provisioning_and_dashboards():
    (provider,) = shipped("grafana/provisioning/dashboards/cbpe.yml")["providers"]
    assert len(list(on_host("grafana", provider["options"]["path"]).glob("*.json"))) == 3
    assert on_host(
        "grafana", services()["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    ).is_file()
    for kind in "datasources", "dashboards":
        assert any(on_host("grafana", f"/etc/grafana/provisioning/{kind}").glob("*.yml"))


def test_the_image_runs_as_a_user_who_owns_its_volumes():
    uid = re.search(r"useradd --uid (\d+)", DOCKERFILE)[1]
    assert int(uid) and re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE) == [uid]
    owned = re.search(r"install --directory --owner cbpe --group cbpe (.*)", DOCKERFILE)[1].split()
    assert {volume["target"] for name in ("traffic", "monitor") for volume in services()[name]["volumes"]} == set(owned)


@pytest.mark.kafka
def test_the_services_come_up_healthy_and_prometheus_gets_the_demos_estimates(tmp_path):
    def found(path, key):
        return json.loads(http_get(stack.addresses[9090], f"/api/v1/{path}")[1])["data"][key]

    with ExitStack() as running:
        stack = Stack(tmp_path, running)
        up = {name: stack.up(name) for name in ("kafka", "traffic", "alertmanager", "prometheus", "monitor")}
        up["monitor"].wait_for(lambda: found("query?query=job_check:cbpe_check_firing:max", "result"), every_s=0.5)
        estimates = up["monitor"].wait_for(lambda: found("query?query=cbpe_estimated_accuracy", "result"), every_s=0.5)
        assert found("alertmanagers", "activeAlertmanagers")

        from_host = AdminClient({"bootstrap.servers": stack.addresses[9092]})
        assert set(TOPICS) <= set(from_host.list_topics(timeout=PATIENCE_S).topics)
        assert up["traffic"].stop() == 0 and up["monitor"].stop() == 0
        again = ["demo", "--brokers", stack.addresses[9092], "--duration", "0.2"]  # its topics are there now
        with Monitor(tmp_path, None, again).launch() as traffic:
            assert traffic.exit_code() == 0, traffic.log

    assert all(0.75 < float(series["value"][1]) < 0.95 for series in estimates)
    assert (tmp_path / "volume" / "state" / "state.duckdb").is_file()
