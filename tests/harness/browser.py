"""Headless Chromium, with a record of all that a page should never do."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.harness.process import PATIENCE_S

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


class Tab:
    """`faults` gathers console errors, uncaught exceptions, dialogs, and requests to anywhere but `origin`."""

    def __init__(self, browser, origin, **options):
        self.page, self.faults = browser.new_page(**{"viewport": {"width": 1280, "height": 900}} | options), []
        self.page.set_default_timeout(PATIENCE_S * 1000)
        self.page.on("console", lambda said: said.type in ("error", "warning") and self.faults.append(said.text))
        self.page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        self.page.on("dialog", lambda dialog: self.faults.append(dialog.message) or dialog.dismiss())
        self.page.on("request", lambda asked: asked.url.startswith(origin) or self.faults.append(asked.url))


def plotted(page, name):
    """A chart's traces by name, once it is drawn."""
    page.wait_for_selector(f"[data-plot={name}] .cartesianlayer", state="attached")
    traces = page.locator(f"[data-plot={name}]").evaluate("frame => frame.data")
    return {trace["name"]: trace for trace in traces if "name" in trace}


def point_at(page, name, x, y):
    """Move the mouse to a place given in the chart's own units, and return its tooltip."""
    frame = page.locator(f"[data-plot={name}]")
    frame.scroll_into_view_if_needed()
    area, layout = frame.locator(".nsewdrag").bounding_box(), frame.evaluate("frame => frame.layout")
    (left, right), (bottom, top) = layout["xaxis"]["range"], layout["yaxis"]["range"]
    across, down = (x - left) / (right - left), (top - y) / (top - bottom)
    page.mouse.move(area["x"] + across * area["width"], area["y"] + down * area["height"])
    return frame.locator(".hovertext")
