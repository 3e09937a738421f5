"""The page in Chromium, live and as a report. Any console error or outside request fails a test."""

import re
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from monitor.running.health import Sample
from tests.harness.browser import Tab, chromium, plotted, point_at
from tests.harness.monitor import COMMAND
from tests.monitor.page.scenes import AWKWARD, multiclass, rare, replayed, served, snapshot_of

pytestmark = pytest.mark.services

CHARTS = "timeline", "roc", "precision", "scores", "reliability"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """With a clock that the test can move on."""
    tabs = []

    def visit(url, **options):
        tabs.append(Tab(browser, url.partition("#")[0], **options))
        tabs[-1].page.clock.install()
        tabs[-1].page.goto(url)
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture(scope="module")
def falling(tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("falling"), [3, 3, None, 3, 3, 1, 1, 1], refit=False)


@pytest.fixture(scope="module")
def well(tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("well"), [3] * 3, labels=False)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    draw, names = multiclass(["cat", "__proto__", AWKWARD]), dict.fromkeys(["name", "version", "country"], AWKWARD)
    return replayed(tmp_path_factory.mktemp("awkward"), [3] * 3, draw, windows=("1h",), refit=False, **names)


def refresh(page):
    page.clock.fast_forward(6000)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_one_model_opens_on_its_health_with_every_chart(visit, falling, tmp_path):
    with served(tmp_path, {"fraud": falling}) as site:
        page = visit(site.url + "#window=1h").page
        expect(region(page, "Health")).to_contain_text(re.compile("Critical.*below its floor"))
        charts = {name: plotted(page, name) for name in CHARTS}
        hours = [each for each in falling.evaluations if each.window == "1h" and not each.series.segment]
        values = [None if each.withheld else each.findings.estimated["accuracy"].value for each in hours]
        assert charts["timeline"]["Estimated"]["y"] == pytest.approx(values, abs=1e-4)
        assert {"95% interval", "Realized", "estimated_accuracy floor"} <= charts["timeline"].keys()
        expect(page.locator("[data-plot=timeline] .legend")).to_contain_text(re.compile("No data.*Incident"))
        assert "Reference" in charts["scores"]
        assert charts["reliability"].keys() == {"Calibrator", "Reference", "Labels, with 95% intervals"}

        for name in "roc", "precision":
            curve = charts[name]["Expected"]
            tip = point_at(page, name, curve["x"][60], curve["y"][60])
            expect(tip).to_contain_text(re.compile(r"Threshold 0\.\d+"))
            threshold, recall = map(float, re.findall(r"0\.\d+", tip.text_content())[:2])
            assert recall == pytest.approx(falling.expected_recall("1h", threshold), abs=0.01)

        page.mouse.move(0, 0)
        page.locator("[data-plot=scores]").press("ArrowRight")
        expect(page.locator("[data-plot=scores] .hovertext")).to_contain_text("Scores 0.000 to 0.025")
        page.get_by_label("Metric", exact=True).select_option("roc_auc")
        expect(page.locator("[data-plot=timeline] .ytitle")).to_have_text("ROC AUC")
        assert "metric=roc_auc" in page.url


def test_a_hundred_models_come_worst_first_and_a_refresh_keeps_the_place(visit, falling, well, tmp_path):
    scenes = {f"model-{number:02}": well for number in range(99)} | {"worst": falling}
    with served(tmp_path, scenes) as site:
        page = visit(site.url).page
        rows = region(page, "Models").locator("tbody tr")
        expect(rows).to_have_count(100)
        expect(page.locator("h1")).to_have_text("1 of 100 models has a check firing")
        expect(rows.first).to_contain_text(re.compile("Critical.*worst.*below its floor"))

        page.keyboard.press("/")
        page.keyboard.type("L-4")
        expect(rows).to_have_count(10)
        link = page.get_by_role("link", name="model-47")
        link.focus()
        site.snapshot = snapshot_of(scenes | {"model-47": falling})
        refresh(page)
        expect(rows.first).to_contain_text("Criticalmodel-47")
        expect(link).to_be_focused()

        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("model-47")
        page.get_by_role("link", name="All models").click()
        expect(rows).to_have_count(10)


def test_zoom_and_scroll_outlive_a_refresh_and_a_lost_monitor_is_not_healthy(visit, well, tmp_path):
    with ExitStack() as running:
        site = running.enter_context(served(tmp_path, {"fraud": well}))
        tab = visit(site.url)
        page, frame = tab.page, tab.page.locator("[data-plot=timeline]")
        expect(region(page, "Health")).to_contain_text("Healthy")
        assert "Realized" not in plotted(page, "timeline")
        expect(region(page, "Over time")).to_contain_text("They need labels")
        whole, area = frame.evaluate("frame => frame.layout.xaxis.range"), frame.locator(".nsewdrag").bounding_box()
        page.mouse.move(area["x"] + 200, area["y"] + 50)
        page.mouse.down()
        page.mouse.move(area["x"] + 600, area["y"] + 50, steps=3)
        page.mouse.up()
        page.mouse.move(0, 0)
        expect(frame.locator(".zoombox")).to_have_count(0)
        zoomed = frame.evaluate("frame => (scrollTo(0, 300), frame.layout.xaxis.range)")

        later = tuple(replace(each, end_ms=each.end_ms + 3_600_000) for each in site.snapshot.evaluations)
        site.snapshot = replace(site.snapshot, evaluations=later)
        refresh(page)
        page.wait_for_function("frame => frame.data[0].x.length === 4", arg=frame.element_handle())
        assert frame.evaluate("frame => [frame.layout.xaxis.range, scrollY]") == [zoomed, 300] != [whole, 300]

        site.snapshot = replace(site.snapshot, samples=(Sample("cbpe_kafka_up", {}, 0),))
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("Kafka")
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(region(page, "Health")).to_contain_text("Out of date")
    with served(tmp_path, {"fraud": well}, site.address):
        refresh(page)
        expect(region(page, "Health")).to_contain_text("Healthy")
        page.close()
    tab.faults[:] = [fault for fault in tab.faults if "net::ERR_" not in fault]  # Chromium logs each failed request


@pytest.mark.parametrize("is_live", [True, False])
def test_awkward_names_stay_text(visit, awkward, well, tmp_path, is_live):
    place = "#" + urlencode({"model": AWKWARD, "version": AWKWARD, "class": AWKWARD})
    awkward.readings = [replace(each, check=AWKWARD + each.check) for each in awkward.replay.model.watch.readings]
    (tmp_path / "report.html").write_text(awkward.html(), encoding="utf-8")
    with served(tmp_path, {AWKWARD: awkward, "plain": well}) as site:
        page = visit((site.url if is_live else (tmp_path / "report.html").as_uri()) + place).page
        assert all(plotted(page, name) for name in CHARTS)
        assert page.locator("h1").text_content() == AWKWARD
        for label in "Version", "One class against the rest":
            assert page.get_by_label(label).input_value() == AWKWARD
        for name in "Segments", "Confusion matrix":
            assert AWKWARD in region(page, name).locator("tbody th").all_text_contents()
        expect(page.locator("[data-plot=timeline] .legend")).to_contain_text("<b>b</b> &amp; %{x} $y$")
        expect(page.locator("main img, main b, main script")).to_have_count(0)
        expect(page.get_by_role("alert")).to_be_empty()


def test_the_commands_report_shows_rare_scores_on_a_dark_phone(visit, tmp_path):
    replayed(tmp_path, [3], rare, rows=20_000, labels=False, windows=("1h",))
    options = "--reference", "reference.parquet", "--threshold", "0.0001", "--report", "report.html"
    subprocess.run([COMMAND, "replay", "predictions.parquet", *options], cwd=tmp_path, check=True)
    page = visit((tmp_path / "report.html").as_uri(), color_scheme="dark", viewport={"width": 360, "height": 700}).page
    assert all(plotted(page, name) for name in CHARTS)
    assert max(plotted(page, "scores")["This window"]["y"]) < 0.15
    expect(page.locator("[data-plot=scores] .xaxislayer-above")).to_contain_text("1e-5")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_what_is_absent_says_why(visit, tmp_path):
    scene = replayed(tmp_path, [3, 3], labels=False, reference=None, windows=("1h",))
    with served(tmp_path, {"fraud": scene}) as site:
        page = visit(site.url + "#model=fraud&version=6").page
        for name in "Health", "Over time", "Curves, confusion matrix and scores", "Segments":
            expect(region(page, name)).to_contain_text(re.compile("no calibrator", re.IGNORECASE))
        expect(page.get_by_role("alert")).to_contain_text("Version “6” is not in any window")
        page.goto(site.url + "#model=gone")
        expect(page.get_by_role("alert")).to_contain_text("There is no model “gone”")
