"""What a scraper or a probe reads."""

import json
import socket
import struct
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from core.errors import InputError
from core.evaluation import Evaluation, Status, Withheld
from core.series import Series
from monitor import estimate
from monitor.running.health import Sample
from monitor.running.snapshot import Snapshot
from monitor.web.server import serving
from tests.harness.monitor import Scrape, http_get

FINDINGS = estimate([0.9, 0.6, 0.2], assume_calibrated=True, best_threshold_for="f1")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    latest = [Snapshot()]
    with serving("127.0.0.1:0", lambda: latest[-1], tmp_path_factory.mktemp("state")) as address:
        yield address, latest


@pytest.fixture
def get(server):
    def get(path, *evaluations, **snapshot):
        address, latest = server
        latest.append(Snapshot(evaluations, **snapshot))
        return http_get(address, path)

    return get


def evaluated(series, model="fraud"):
    return Evaluation(model, series, "1h", 0, 3, FINDINGS)


def samples_in(text):
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    return [sample for family in families for sample in family.samples if sample.name.startswith("cbpe_")]


@pytest.mark.parametrize(
    "text", ['"} 1\ncbpe_forged{a="', "ends in \\", "\\n", "Côte d'Ivoire 🙂", "a,b={c} # d", "\r\t"]
)
def test_any_label_text_is_read_back_as_it_was(get, text):
    counter = Sample("cbpe_predictions_total", {"model": text}, 3)
    evaluations = evaluated(Series(text), text), evaluated(Series(text, text, text), text)
    samples = samples_in(get("/metrics", *evaluations, samples=(counter,))[1])
    own = {"model", "version", "segment", "value"}
    assert {value for sample in samples for name, value in sample.labels.items() if name in own} == {text}
    assert len({(sample.name, *sample.labels.items()) for sample in samples}) == len(samples) > 50


def test_numbers_are_exact_and_segments_have_their_own_families(get):
    scrape = Scrape(get("/metrics", evaluated(Series("v1")), evaluated(Series("v1", "country", "de")))[1])
    for name, expected in FINDINGS.estimated.items():
        assert tuple(scrape.value(f"cbpe_estimated_{name}{end}") for end in ("", "_lower", "_upper")) == expected
    assert scrape.value("cbpe_best_threshold", metric="f1") == FINDINGS.best_thresholds["f1"].threshold
    assert scrape.value("cbpe_estimated_confusion", actual="1", predicted="0") == pytest.approx(0.2, abs=0.001)
    assert scrape.total("cbpe_window_predictions") == scrape.value("cbpe_segment_window_predictions", value="de") == 3


def test_a_withheld_estimate_leaves_no_stale_number(get):
    withheld = Evaluation("fraud", Series(""), "1h", 0, 3, withheld=Withheld(Status.NO_CALIBRATOR, "why"))
    assert "cbpe_estimated" in get("/metrics", evaluated(Series("")))[1]
    text = get("/metrics", withheld)[1]
    assert "cbpe_estimated" not in text
    assert Scrape(text).value("cbpe_status", status="no_calibrator") == 1
    assert json.loads(get("/api/status", withheld)[1])["evaluations"][0]["reason"] == "why"


def test_probes(get):
    assert (get("/healthz")[0], get("/readyz")[0]) == (200, 503)
    assert get("/readyz?verbose", is_ready=True)[0] == 200
    assert get("/healthz", is_ready=True, taken_s=time.monotonic() - 600)[0] == 503
    assert get("/elsewhere")[0] == 404


def test_a_probe_that_resets_its_connection_leaves_no_traceback(server, get, capsys):
    host, port = server[0].split(":")
    with socket.create_connection((host, int(port))) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    time.sleep(0.1)
    assert get("/healthz")[0] == 200
    assert capsys.readouterr().err == ""


def test_a_port_in_use_is_refused(server, tmp_path):
    with pytest.raises(InputError, match="already in use"), serving(server[0], Snapshot, tmp_path):
        pass
