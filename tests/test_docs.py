"""The manual's examples work, and it names everything that can be set or scraped."""

import doctest
import re
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest

from consumers.records import Reason
from core.evaluation import Status
from core.labels.diagnosis import LabelStatus
from monitor import SplineCalibrator, config, estimate
from monitor.web import families

ROOT = Path(__file__).parent.parent
ROOT_PAGES = "README.md", "CONTRIBUTING.md", "CHANGELOG.md"
PAGES = {
    path.name: path.read_text("utf-8") for path in (*map(ROOT.joinpath, ROOT_PAGES), *sorted(ROOT.glob("docs/*.md")))
}
SOURCES = [path for package in ("core", "consumers", "monitor") for path in sorted((ROOT / package).rglob("*.py"))]


def examples(language):
    return [
        pytest.param(code, id=f"{page}-{number}")
        for page, text in PAGES.items()
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL), 1)
    ]


def unnamed(names, text):
    return [name for name in names if f"`{name}`" not in text]


@pytest.mark.parametrize("text", examples("toml"))
def test_toml_examples_load(text, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "example")
    monkeypatch.setenv("WEBHOOK_SECRET", "A" * 44)
    (path := tmp_path / "monitor.toml").write_text(text)
    assert config.load_config(path).models


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run(code):
    exec(code, {})


@pytest.mark.parametrize("path", [path for path in SOURCES if ">>> " in path.read_text("utf-8")], ids=lambda p: p.name)
def test_doctests_pass(path):
    results = doctest.testmod(import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)))
    assert results.attempted and not results.failed


@pytest.mark.parametrize(
    ("table", "pages"),
    [
        (config.Config, ["configuration.md"]),
        (config.Model, ["configuration.md"]),
        (config.Predictions, ["configuration.md", "inputs.md"]),
        (config.Labels, ["configuration.md", "inputs.md"]),
        (config.Check, ["checks.md"]),
        (config.CustomMetric, ["custom-metrics.md"]),
        (config.HistorySettings, ["history.md"]),
        (config.TriggerSettings, ["triggers.md"]),
    ],
)
def test_every_setting_is_named_on_its_page(table, pages):
    assert not unnamed(set(table.__struct_fields__) - {"predictions", "labels"}, "".join(map(PAGES.get, pages)))


def test_every_link_leads_somewhere():
    def anchors(text):
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)}

    broken = []
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            path = ROOT / ("" if page in ROOT_PAGES else "docs") / (target or page)
            if not path.exists() or (anchor and anchor not in anchors(path.read_text("utf-8"))):
                broken.append((page, target, anchor))
    assert not broken


def test_every_argument_is_named():
    assert not unnamed(signature(estimate).parameters, PAGES["python.md"])
    assert not unnamed(signature(SplineCalibrator).parameters, PAGES["calibration.md"])


def test_every_exported_family_is_named():
    pages = PAGES["metrics.md"] + re.sub(r"\{\w+\}", "", PAGES["workers.md"])
    any_metric = rf"^(estimated|realized)_({'|'.join(families._METRICS)})(_lower|_upper|)$"
    of_windows = {"cbpe_" + re.sub(any_metric, r"\1_<metric>\3", name) for name in families._OF_EVALUATIONS}
    assert not unnamed([*of_windows, *families._METRICS, *families.HELP], pages)


def test_every_status_and_reason_is_named():
    assert not unnamed([*Status, *(reason.name.lower() for reason in Reason if reason)], PAGES["metrics.md"])
    assert not unnamed(LabelStatus, PAGES["labels.md"])
