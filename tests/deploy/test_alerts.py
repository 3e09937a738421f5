"""The alert rules, their runbook, and what Alertmanager makes of them."""

import re
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

import msgspec
import pytest

from monitor.web.families import HELP
from tests.harness.prometheus import DEPLOY, Alertmanager, shipped, webhook_receiver

RULES = [rule for group in shipped("prometheus/rules.yml")["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}


def test_each_alert_links_to_its_own_runbook_entry():
    entries = re.findall(r"^### (.*)", (DEPLOY.parent / "docs" / "runbook.md").read_text("utf-8"), re.MULTILINE)
    assert entries == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"
        assert rule["annotations"]["description"] and "{{" not in rule["annotations"]["summary"]
        assert rule["labels"]["severity"]


def test_each_alert_fires_in_a_unit_test():
    fired = re.findall(
        r"""labels: '\w*{alertname="(\w+)"|- alertname: (\w+)""", (DEPLOY / "prometheus" / "rules.test.yml").read_text()
    )
    assert {"".join(names) for names in fired} == set(ALERTS)


def test_rules_name_only_what_the_monitor_exports():
    assert {name for rule in RULES for name in re.findall(r"(?<!:)cbpe_\w+", rule["expr"])} <= set(HELP)


def test_alertmanager_names_only_alerts_that_exist_and_sends_nothing_out():
    named = re.findall(r"Cbpe\w+", (DEPLOY / "alertmanager" / "alertmanager.yml").read_text())
    assert set(named) <= set(ALERTS)
    assert all(list(receiver) == ["name"] for receiver in shipped("alertmanager/alertmanager.yml")["receivers"])


@pytest.mark.services
@pytest.mark.parametrize(
    "command",
    [
        "promtool check config --lint-fatal prometheus/prometheus.yml",
        "promtool test rules prometheus/rules.test.yml",
        "amtool check-config alertmanager/alertmanager.yml",
    ],
)
def test_the_tools_accept_the_files(command):
    done = subprocess.run(command.split(), cwd=DEPLOY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def alert(name, job, **labels):
    return {"labels": {"alertname": name, "job": job, "severity": ALERTS[name]["labels"]["severity"]} | labels}


def check(job, name, severity="critical", model="m"):
    return alert("CbpeCheckFiring", job, model=model, version="1", check=name, severity=severity)


@pytest.mark.services
def test_one_incident_is_one_notification(tmp_path):
    """Each job has a different incident. Causes come first, as Prometheus would have sent them earlier."""
    alerts = [
        *(check("fall", name) for name in ("estimated_accuracy", "estimated_roc_auc")),
        check("fall", "concept_drift", "warning"),
        check("fall", "concept_drift", "warning", model="other"),
        alert("CbpeMonitorDown", "down"),
        check("down", "estimated_accuracy"),
        alert("CbpeKafkaUnreachable", "cut"),
        *(alert(name, "cut", model=model) for name in ("CbpeMonitorLagging", "CbpeCheckHasNoData") for model in "ab"),
        *(alert("CbpeMonitorLagging", "slow", model=model) for model in "ab"),
        alert("CbpeEventTimeBehind", "slow", model="a"),
        alert("CbpeNoPrimary", "standby"),
        alert("CbpeReplicaDown", "standby", instance="a"),
        alert("CbpeLabelsAwaited", "young", model="m"),
    ]
    expected = [
        ("cut", "page", ["CbpeKafkaUnreachable"]),
        ("down", "page", ["CbpeMonitorDown"]),
        ("fall", "page", ["CbpeCheckFiring"] * 2),
        ("fall", "ticket", ["CbpeCheckFiring"]),
        ("slow", "page", ["CbpeMonitorLagging"] * 2),
        ("standby", "ticket", ["CbpeNoPrimary"]),
    ]
    with webhook_receiver() as (url, received), Alertmanager(tmp_path, url) as server:
        post(server.start(), alerts)
        server.wait_for(lambda: len(received) >= len(expected))
        post(server, [alert("CbpeMonitorStuck", "the end")])  # whatever else was coming has come before this
        server.wait_for(lambda: received[-1]["groupLabels"]["job"] == "the end")

    assert sorted(map(gist, received[:-1])) == expected


def post(server, alerts):
    request = Request(
        f"http://{server.address}/api/v2/alerts", msgspec.json.encode(alerts), {"Content-Type": "application/json"}
    )
    build_opener(ProxyHandler({})).open(request).close()


def gist(notification):
    names = [each["labels"]["alertname"] for each in notification["alerts"]]
    return notification["groupLabels"]["job"], notification["receiver"], names
