"""The page's paths and the JSON API, on a real server with a real history."""

import gzip
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode

import pytest

from monitor.running.snapshot import Snapshot
from monitor.web import api, site
from monitor.web.server import serving
from tests.monitor.page.scenes import AWKWARD, replayed, served

SERIES = {"model": AWKWARD, "version": AWKWARD, "window": "1h"}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("scene"), [3, 3, 3, 1, 1, 1], version=AWKWARD, windows=("1h",), refit=False)


@pytest.fixture(scope="module")
def address(scene, tmp_path_factory):
    with served(tmp_path_factory.mktemp("state"), {AWKWARD: scene, "other": scene}) as running:
        yield running.address


def ask(address, path, method="GET", **headers):
    connection = HTTPConnection(address)
    connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.headers, response.read()


def document(address, path, **query):
    status, _, body = ask(address, f"/api/{path}?{urlencode(query)}")
    assert status == 200, body
    return json.loads(body)


def test_status_has_evaluations_and_checks(address, scene):
    assert len(document(address, "status")["evaluations"]) == 2
    found = document(address, "status", model=AWKWARD)
    assert [(each["model"], each["version"]) for each in found["evaluations"]] == [(AWKWARD, AWKWARD)]
    assert found["checks"] == [each.to_json() | {"model": AWKWARD} for each in scene.readings]


def test_the_curve_has_the_estimated_area(address):
    found = document(address, "model", **SERIES)
    curve = found["classes"][0]["curves"]
    points = list(zip([0, *curve["false_positive_rate"]], [0, *curve["recall"]], strict=True))
    area = sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in pairwise(points))
    assert area == pytest.approx(found["evaluation"]["estimated"]["roc_auc"]["value"], abs=0.001)
    assert sum(each["predictions"] for each in found["segments"]) == found["evaluation"]["predictions"]


def test_the_timeline_is_the_history(address):
    past = document(address, "history", **SERIES)["evaluations"]
    found = document(address, "timeline", **SERIES, metric="f1")
    estimated, realized = (found["metrics"]["f1"][kind]["value"] for kind in ("estimated", "realized"))
    assert estimated == pytest.approx([each["estimated"]["f1"]["value"] for each in past], abs=1e-5)
    assert realized == pytest.approx([each["realized"]["f1"] for each in past if "realized" in each], abs=1e-5)
    assert (len(estimated), len(realized)) == (6, 4)
    fired = {each["check"] for each in document(address, "firings", model=AWKWARD)["firings"]}
    assert {each["check"] for each in found["incidents"]["shown"]} == fired >= {"estimated_accuracy"}


@pytest.mark.parametrize(("page", "count", "is_cut"), [(2, 6, False), (1, 5, True)])
def test_a_long_timeline_is_read_in_pages_and_says_when_it_is_cut(address, monkeypatch, page, count, is_cut):
    monkeypatch.setattr(api, "_PAGE", page)
    found = document(address, "timeline", **SERIES, metric="f1", since="2020-01-01T00:00:00Z")
    assert (found["evaluations"], found["cut"]) == (count, is_cut)


@pytest.mark.parametrize(
    ("method", "path", "status", "said"),
    [
        ("GET", "/api/model?model=other", 400, "`version`"),
        ("GET", "/api/status?modle=other", 400, "'modle'"),
        ("GET", "/api/status?model=a&model=b", 400, "once"),
        ("GET", "/api/history?limit=none", 400, "`limit`"),
        ("GET", "/api/status?model=%ff", 404, "no evaluation"),
        ("GET", "/api/model?model=other&version=&window=1h", 404, "no version"),
        ("GET", "/static/absent.js", 404, "/api/status"),
        ("POST", "/api/status", 405, "read-only"),
        ("DELETE", "/metrics", 405, "read-only"),
    ],
)
def test_errors_are_json_and_name_the_cause(address, method, path, status, said):
    found, headers, body = ask(address, path, method)
    assert (found, headers["Content-Type"]) == (status, "application/json")
    assert said in json.loads(body)["error"]


def test_a_damaged_history_fails_only_its_own_paths(tmp_path):
    (tmp_path / "history.sqlite").write_text("not a database, " * 100)
    with serving("127.0.0.1:0", Snapshot, tmp_path) as address:
        assert [ask(address, path)[0] for path in ("/api/history", "/api/overview")] == [503, 200]


def test_scripts_are_compressed_and_cacheable(address):
    _, headers, page = ask(address, "/")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    path = "/" + re.findall(r'src="(static/plotly[^"]+)"', page.decode())[0]
    _, headers, packed = ask(address, path, Accept_Encoding="br, gzip;q=0.5")
    assert gzip.decompress(packed) == ask(address, path, Accept_Encoding="gzip;q=0")[2]
    assert "immutable" in headers["Cache-Control"]
    assert ask(address, path, "HEAD", Accept_Encoding="gzip")[1]["Content-Length"] == str(len(packed))


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:9", "LOCALHOST", "127.0.0.2", "[::1]:8490", "app.localhost")),
        *((host, 403) for host in ("other.example", "localhost.example", "127.0.0.1.example", "[", "")),
    ],
)
def test_on_loopback_only_a_loopback_name_gets_the_page(address, host, status):
    assert [ask(address, path, Host=host)[0] for path in ("/", "/api/overview")] == [status] * 2
    assert [ask(address, path, Host=host)[0] for path in ("/metrics", "/healthz", "/readyz")] == [200] * 3


def test_on_other_interfaces_any_name_does():
    assert site.Site(Snapshot, Path(), is_private=False).get("/api/overview", "other.example").status == 200


def test_a_slow_search_holds_up_neither_scrapes_nor_health(address, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setattr(api, "history_document", lambda *_: entered.set() or {"done": release.wait(60)})
    with ThreadPoolExecutor() as pool:
        search = pool.submit(document, address, "history")
        assert entered.wait(60)
        assert [ask(address, path)[0] for path in ("/metrics", "/healthz", "/", "/api/overview")] == [200] * 4
        release.set()
    assert search.result() == {"done": True}


def test_the_plotly_package_is_never_imported():
    script = "import sys; from monitor.page.assets import live_page; live_page(); print('plotly' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
