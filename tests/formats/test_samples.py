"""Every release opens the states of earlier ones. If this fails, the code must give way, and not the sample."""

import tarfile
from contextlib import closing

import pyarrow as pa
import pytest

from consumers.ids import hashed_ids
from core.labels.join import Labels
from core.rows import Rows, Values
from core.series import Series
from monitor.history.api import history_document
from monitor.storage import last_segments
from monitor.storage.state import FORMAT
from tests.core.streams import column
from tests.formats.sample import LABELLED, MODEL, ROWS, monitor_in, path_of, table
from tests.harness.process import free_address
from tests.monitor.test_saved import running
from tests.triggers.receiver import Receiver, wait_until


@pytest.fixture(params=range(1, FORMAT + 1))
def folder(request, tmp_path):
    with tarfile.open(path_of(request.param)) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_monitor_serves_what_the_sample_holds_and_sends_its_trigger(folder):
    rows = table()
    assert history_document(folder / "state", {})["evaluations"]  # before a monitor drops them for their age
    with closing(Receiver()) as receiver, monitor_in(folder, free_address(), receiver) as monitor:
        scrape = monitor.start().scrape_when(lambda scrape: scrape.samples("cbpe_estimated_accuracy"), every_s=0.2)
        wait_until(lambda: receiver.accepted)
    counts = {"predictions_total": ROWS, "rejected_total": 1, "labels_matched_total": LABELLED, "history_up": 1}
    counts |= {"held_predictions": ROWS, "held_labels": LABELLED, "calibrator_version": 1, "triggers_total": 1}
    assert {name: scrape.total(f"cbpe_{name}") for name in counts} == counts
    assert scrape.value("cbpe_window_predictions", window="24h") == ROWS
    assert scrape.value("cbpe_check_firing", check="low") == 1
    assert scrape.value("cbpe_feature_drift", window="24h") == pytest.approx(0, abs=1e-6)
    accuracy = ((rows.score >= 0.5) == rows.label).mean()
    assert scrape.value("cbpe_estimated_accuracy", window="24h") == pytest.approx(accuracy, abs=0.03)
    assert "afresh" not in monitor.log and "starts empty" not in monitor.log


def test_the_samples_predictions_meet_new_labels_and_their_own_repeats(folder):
    rows, model = table(), MODEL | {"reference": str(folder / "holdout.csv"), "assume_calibrated": False}
    ids = hashed_ids(pa.array(rows.id.tolist()))
    with running(folder / "state", **model) as live:
        assert {each.series.value for each in last_segments.unpacked("fraud", live.last_segments)} == {"de", "fr"}
        assert [feed.bookmark.held[0].offset for feed in live.feeds] == [ROWS + 1, LABELLED + 1]
        times_ms = live.feed.clock.newest_ms[0] - 60_000 * rows.index.to_numpy()[::-1]
        shops, amounts = (column(rows.shop.tolist()),), (Values(rows.amount.to_numpy(float)),)
        again = Rows(rows[["score"]].to_numpy(), times_ms, None, shops, ids=ids, features=amounts)
        live.joiner.add_predictions(again, live.engine.add(again))
        live.joiner.add_labels(Labels(ids, times_ms, rows.label.to_numpy("int8"))[LABELLED:])
    live.engine.advance(live.engine.now_ms)
    assert (live.joiner.joined.counts["repeated"], live.joiner.joined.counts["matched"]) == (ROWS, ROWS)
    for series, own in (Series(""), rows), (Series("", "shop", "de"), rows[rows.shop == "de"]):
        summary = live.engine.layout.rows_and_labels(live.engine.counts(series, "24h"))
        assert summary.tolist() == [len(own), *own.label.value_counts().sort_index()]
