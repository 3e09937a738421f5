"""What a report holds."""

import json
import re
from dataclasses import replace

import pytest

from core.evaluation import Findings, Status, Withheld
from core.labels.backtest import Backtest
from core.series import Series
from core.times import iso_time
from monitor.page.report import Report
from tests.monitor.page.scenes import AWKWARD, replayed

HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("scene"), [3] * 2, name=AWKWARD, labels=False, windows=("1h",))


def embedded(html):
    (text,) = re.findall(r'<script id="report" type="application/json">([^<]*)</script>', html)
    return text


def reported(evaluations, latest):
    report = Report()
    for each in evaluations:
        report.add(each)
    return embedded(report.html(latest, (), (), None, Backtest()))


def test_it_is_one_file_whose_names_cannot_end_a_script(scene):
    html = scene.html()
    assert json.loads(embedded(html))["overview"]["models"][0]["model"] == AWKWARD
    assert len(re.findall("</script", html, re.IGNORECASE)) == 3
    assert "<script defer src" not in html


def test_a_version_that_ended_early_shows_its_last_estimate_with_its_segments(scene):
    empty = Withheld(Status.NO_DATA, "the window holds no predictions")
    last = [each for each in scene.evaluations if each.end_ms == scene.evaluations[-1].end_ms]
    after = [replace(e, end_ms=e.end_ms + HOUR_MS, predictions=0, findings=Findings(), withheld=empty) for e in last]
    found = json.loads(reported(scene.evaluations + after, scene.replay.latest))
    detail = found["views"][0]["detail"]
    assert found["overview"]["models"][0]["health"] == "no_data"
    assert detail["evaluation"]["end"] == iso_time(last[0].end_ms)
    assert sum(each["predictions"] for each in detail["segments"]) == detail["evaluation"]["predictions"] == 1500


def test_many_versions_share_one_allowance_of_points(scene):
    first = scene.evaluations[0]
    accuracy = first.findings.estimated["accuracy"]

    def points(hours):
        made = (
            replace(
                first,
                series=Series(str(hour % 10)),
                end_ms=hour // 10 * HOUR_MS,
                findings=Findings({"accuracy": accuracy._replace(value=0.1 if hour == 7777 else 0.8 + hour % 7 / 100)}),
            )
            for hour in range(hours)
        )
        views = json.loads(reported(made, {}))["views"]
        return [value for view in views for value in view["timeline"]["metrics"]["accuracy"]["estimated"]["value"]]

    assert len(points(1000)) == 1000
    assert len(thinned := points(20_000)) < 2500
    assert thinned.count(0.1) == 1
