"""What the page costs in headless Chromium."""

from benchmarks.running import timed
from benchmarks.sizes.costs import Cost
from tests.harness.browser import Tab, chromium
from tests.harness.monitor import Monitor

CHART = "[data-plot=timeline] .cartesianlayer"


def cost_of_page(monitor: Monitor, place: str, drawn: str) -> Cost:
    """Until the selector `drawn` matches. CPU time and memory are of the tab's tasks and its scripts' heap."""
    with chromium() as browser:
        page = (tab := Tab(browser, origin := f"http://{monitor.address}")).page
        (tools := page.context.new_cdp_session(page)).send("Performance.enable", {"timeDomain": "threadTicks"})
        loading_s, _ = timed(page.goto, f"{origin}/#{place}", wait_until="commit")
        drawing_s, _ = timed(page.wait_for_selector, drawn, state="attached")
        used = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
    if tab.faults:
        raise RuntimeError(f"the page failed: {tab.faults}")
    return Cost(loading_s + drawing_s, used["TaskDuration"], used["JSHeapTotalSize"] / 1e6)
