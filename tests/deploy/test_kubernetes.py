"""No cluster runs in the tests, so the example is held against the command line and the configuration's rules."""

from pathlib import Path

import pytest
import typer
import yaml

from monitor.cli.app import app
from monitor.config import load_config

CONFIG_MAP, _, *WORKLOADS = yaml.safe_load_all((Path(__file__).parents[2] / "deploy/kubernetes.yaml").read_text())


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda each: each["metadata"]["name"])
def test_each_workload_has_a_command_that_parses_and_a_port_that_it_serves(workload, tmp_path, monkeypatch):
    template = workload["spec"]["template"]
    (container,) = template["spec"]["containers"]
    name, *arguments = container["args"]
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    mounts = {each["name"]: Path(each["mountPath"]) for each in container["volumeMounts"]}

    monkeypatch.setenv("KAFKA_PASSWORD", "example")
    (path := tmp_path / "monitor.toml").write_text(
        CONFIG_MAP["data"][str(Path(given["config"]).relative_to(mounts["config"]))]
    )
    assert load_config(path, {"standby": given.get("standby", False)}).workers
    assert name == "worker" or Path(given["state"]) == mounts["state"]
    (port,) = container["ports"]
    assert given["listen"] == f"0.0.0.0:{port['containerPort']}"
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("readiness", "liveness")]
    assert probes == [{"path": each, "port": port["name"]} for each in ("/readyz", "/healthz")]
    assert workload["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
