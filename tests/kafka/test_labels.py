"""Labels on their own topic, through the real command."""

import random
import time

import pytest

from monitor.calibration.store import CalibratorStore
from tests.harness.broker import deliver
from tests.kafka.events import MINUTE, assert_estimates, assert_promtool_accepts, in_window, model
from tests.oracles import binary_metrics
from tests.simulation import draw_stream

pytestmark = pytest.mark.kafka

PARTITIONS = 3
EXACT = ("accuracy", "roc_auc", "average_precision", "f1", "true_positives", "false_positives", "false_negatives")


def recent_stream(rows, minutes=20, **options):
    """It ends about now. No two of its scores share a bin, so ranks are exact."""
    stream = draw_stream(1, rows, **options).round({"score": 2})
    return stream.assign(timestamp=int((time.time() - minutes * MINUTE) * 1000) + stream.id * minutes * 60_000 // rows)


class Topics:
    """A prediction and its label never share a partition number."""

    def __init__(self, broker):
        self.predictions, self.labels = (broker.create_topic(PARTITIONS) for _ in range(2))
        self.producer = broker.producer(**{"queue.buffering.max.messages": 1_000_000})

    def model(self, windows=("1h",), **settings):
        return model(self.predictions, windows, labels={"topic": self.labels} | settings.pop("policy", {}), **settings)

    def send_predictions(self, rows):
        self._send(self.predictions, rows.drop(columns="label"), 0)

    def send_labels(self, rows, fields=("id", "label")):
        self._send(self.labels, rows[list(fields)], 1)

    def _send(self, topic, rows, turn):
        for partition, part in rows.groupby((rows.id + turn) % PARTITIONS):
            deliver(self.producer, topic, part.to_json(orient="records", lines=True).splitlines(), partition=partition)


@pytest.fixture
def topics(broker):
    return Topics(broker)


def scrape_realizing(monitor, stream):
    """The first scrape whose hour window has all these rows and all their labels. Its gauges must be theirs."""
    scrape = monitor.scrape_when(
        lambda scrape: (
            in_window(scrape) == scrape.value("cbpe_labels_matched_total") == len(stream)
            and scrape.value("cbpe_labelled_ratio", window="1h") == 1
        ),
        timeout_s=40,
    )
    assert_realized(scrape, stream)
    assert "Traceback" not in monitor.log
    return scrape


def assert_realized(scrape, stream):
    truth = binary_metrics(stream.label.to_numpy(), stream.score.to_numpy())
    for family in "cbpe_realized", "cbpe_estimated":
        assert_estimates(scrape, {name: truth[name] for name in EXACT}, 1e-9, family, window="1h")


def test_labels_come_early_late_corrected_and_withdrawn(topics, start_monitor):
    stream, monitor = recent_stream(900), start_monitor(fraud=topics.model())
    is_early = stream.id % 3 == 0  # spread out, or a period that ends on the hour could have all its labels
    topics.send_labels(stream[is_early])
    monitor.scrape_when(lambda scrape: scrape.value("cbpe_labels_total") == 300)
    topics.send_predictions(stream)
    topics.send_predictions(stream[250:350])
    scrape = monitor.scrape_when(lambda scrape: scrape.value("cbpe_labelled_ratio") == 1 / 3)
    assert "cbpe_realized" not in scrape.text
    assert scrape.value("cbpe_label_status", status="incomplete") == 1

    topics.send_labels(stream[~is_early])
    scrape = scrape_realizing(monitor, stream)
    assert scrape.value("cbpe_predictions_repeated_total") == 100
    assert scrape.value("cbpe_label_status", status="ok") == 1
    assert scrape.samples("cbpe_estimate_gap") and scrape.samples("cbpe_calibration_error")
    assert_promtool_accepts(scrape.text)

    stream.loc[:49, "label"] = 1 - stream.label[:50]
    topics.send_labels(stream[:50])
    deliver(topics.producer, topics.labels, [None], key="899")
    scrape = monitor.scrape_when(
        lambda scrape: scrape.value("cbpe_labelled_ratio") < 1 and scrape.value("cbpe_labels_total") == 950
    )
    assert scrape.value("cbpe_labels_withdrawn_total") == 1
    assert scrape.value("cbpe_realized_accuracy") == pytest.approx(((stream.score >= 0.5) == stream.label)[:-1].mean())


def test_a_backlog_too_large_for_one_join_is_caught_up(topics, start_monitor):
    stream = recent_stream(400_000)
    topics.send_labels(stream.assign(timestamp=stream.timestamp + 30_000), ("id", "label", "timestamp"))
    topics.send_predictions(stream)
    scrape = scrape_realizing(start_monitor(fraud=topics.model(["5m", "1h"])), stream)
    assert scrape.value("cbpe_held_predictions") == scrape.value("cbpe_labels_total") == len(stream)


def test_sigkills_lose_and_repeat_no_label(topics, start_monitor):
    stream, chance = recent_stream(24_000), random.Random(0)
    monitor = start_monitor(fraud=topics.model(["1m", "1h"]))
    labels = stream.sample(frac=1, random_state=0)
    for round_, start in enumerate(range(0, len(stream), 1000)):
        topics.send_predictions(stream[start : start + 1000])
        topics.send_labels(labels[start : start + 1000])
        time.sleep(chance.uniform(0, 0.6))
        if round_ % 6 == 5:
            monitor.kill()
            monitor.start()
    scrape = scrape_realizing(monitor, stream)
    assert scrape.value("cbpe_labels_total") == scrape.value("cbpe_held_labels") == len(stream)
    assert scrape.value("cbpe_predictions_repeated_total") == 0


def test_a_refit_reaches_the_store_and_the_drift_still_shows(topics, start_monitor, tmp_path):
    draw_stream(1, 5000, seed=1).drop(columns="timestamp").to_parquet(tmp_path / "reference.parquet")
    stream = recent_stream(20_000, shift=-2)
    monitor = start_monitor(fraud=topics.model(["1m", "1h"], reference="reference.parquet"))
    topics.send_predictions(stream)
    monitor.scrape_when(
        lambda scrape: scrape.value("cbpe_calibrator_version") == 1 and in_window(scrape) == len(stream)
    )
    topics.send_labels(stream)
    scrape = monitor.scrape_when(lambda scrape: scrape.value("cbpe_calibrator_version") >= 2, timeout_s=30)

    store = CalibratorStore(tmp_path / "state" / "calibrators")
    assert "held out" in store.load("fraud", "", 2).reason
    assert scrape.value("cbpe_refits_total", outcome="published") >= 1
    assert scrape.value("cbpe_concept_drift", window="1h") == 1
    assert scrape.value("cbpe_estimate_gap", window="1h", metric="precision") > 0.1
    assert_promtool_accepts(scrape.text)

    assert monitor.stop() == 0
    restarted = monitor.start().scrape_when(lambda scrape: scrape.value("cbpe_calibrator_version"))
    assert "held out" in store.load("fraud", "", int(restarted.value("cbpe_calibrator_version"))).reason
