"""What comes out of /metrics equals a row-by-row calculation on what went into Kafka."""

import numpy as np
import pandas as pd
import pytest

from tests.harness.monitor import Monitor
from tests.kafka.events import (
    MINUTE,
    assert_estimates,
    draw_scores,
    expected_metrics,
    in_window,
    iso,
    messages,
    model,
    rejected,
    scrape_holding,
)

pytestmark = pytest.mark.kafka


def true_chance(scores):
    return scores**2


@pytest.fixture
def reference(tmp_path):
    scores = draw_scores(100_000, seed=7, shape=(1, 1))
    labels = np.random.default_rng(8).binomial(1, true_chance(scores))
    pd.DataFrame({"score": scores, "label": labels}).to_csv(tmp_path / "reference.csv", index=False)
    return "reference.csv"


def test_estimates_equal_scikit_learns(broker, start_monitor):
    topic = broker.create_topic(partitions=3)
    monitor = start_monitor(fraud=model(topic, threshold=0.3))
    assert monitor.scrape().value("cbpe_predictions_total", model="fraud") == 0
    scores = draw_scores(5000)
    for partition, share in enumerate(np.array_split(scores, 3)):
        broker.send(topic, messages(share), partition=partition)

    scrape = scrape_holding(monitor, 5000)

    assert in_window(scrape, model="fraud", version="") == 5000
    assert_estimates(scrape, expected_metrics(scores, threshold=0.3))
    lower, value, upper = (scrape.value(f"cbpe_estimated_accuracy{end}") for end in ("_lower", "", "_upper"))
    assert lower < value < upper
    assert monitor.status("/healthz") == 200


def test_a_flat_and_a_nested_model_side_by_side(broker, start_monitor):
    flat_topic, nested_topic = broker.create_topic(), broker.create_topic()
    paths = {"score": "output.probability", "version": "meta.build", "timestamp": "meta.at"}
    monitor = start_monitor(flat=model(flat_topic), nested=model(nested_topic, ["5m", "1h"], paths))
    flat, old, new = draw_scores(700, 1), draw_scores(500, 2, (4, 4)), draw_scores(300, 3, (0.3, 0.3))
    broker.send(flat_topic, messages(flat))
    for scores, age_s in (old, 20 * MINUTE), (new, 0):
        meta = {"build": "b9", "at": iso(age_s)}
        broker.send(nested_topic, [{"output": {"probability": score}, "meta": meta, "score": 0} for score in scores])

    monitor.scrape_when(lambda scrape: in_window(scrape, "5m") == len(new))
    scrape = scrape_holding(monitor, 1500)

    assert_estimates(scrape, expected_metrics(flat), model="flat")
    assert_estimates(scrape, expected_metrics(new), model="nested", version="b9", window="5m")
    assert_estimates(scrape, expected_metrics(np.r_[old, new]), model="nested", version="b9", window="1h")


def test_versions_and_segments_are_estimated_apart(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic, segments=["country"]))
    groups = {
        ("v1", "DE"): draw_scores(400, 1, (0.3, 0.3)),
        ("v1", "FR"): draw_scores(500, 2, (5, 5)),
        ("v2", "DE"): draw_scores(600, 3, (1, 3)),
    }
    for (version, country), scores in groups.items():
        broker.send(topic, messages(scores, version=version, country=country))

    monitor.scrape_when(lambda scrape: scrape.total("cbpe_segment_window_predictions") == 1500)
    scrape = scrape_holding(monitor, 1500)

    assert_estimates(scrape, expected_metrics(np.r_[groups["v1", "DE"], groups["v1", "FR"]]), version="v1")
    assert_estimates(scrape, expected_metrics(groups["v2", "DE"]), version="v2")
    for (version, country), scores in groups.items():
        labels = {"version": version, "segment": "country", "value": country}
        assert scrape.value("cbpe_segment_window_predictions", **labels) == len(scores)
        accuracy = expected_metrics(scores)["accuracy"]
        assert_estimates(scrape, {"accuracy": accuracy}, family="cbpe_segment_estimated", **labels)


def test_flags_alone_give_calibrated_estimates(broker, topic, reference, tmp_path):
    scores = draw_scores(5000, shape=(3, 2))
    flags = ["--brokers", broker.address, "--topic", topic, "--reference", reference]
    with Monitor.from_flags(tmp_path, "run", *flags).start() as monitor:
        broker.send(topic, messages(scores))
        scrape = scrape_holding(monitor, 5000)

    assert_estimates(scrape, expected_metrics(scores, true_chance(scores)), tolerance=0.01, window="1h")


def test_a_version_with_no_calibrator_is_counted_but_not_estimated(broker, topic, reference, start_monitor):
    monitor = start_monitor(fraud=model(topic, reference=reference))
    broker.send(topic, messages(draw_scores(500), version="v1"))
    scrape_holding(monitor, 500)
    broker.send(topic, messages(draw_scores(500), version="v2"))

    scrape = scrape_holding(monitor, 1000)

    assert in_window(scrape, version="v2") == 500
    assert [sample.labels["version"] for sample in scrape.samples("cbpe_estimated_accuracy")] == ["v1"]
    monitor.wait_for(lambda: "cbpe-monitor calibrate" in monitor.log)


def test_bad_records_cost_no_neighbour(broker, topic, start_monitor):
    bad = [
        b"not json",
        b"",
        b"[0.5]",
        b'{"score": 0.5',
        b'{"score": 0.5}\n{"score": 0.5}',
        b'{"score": 0.5, "version": "\xff"}',
        b'{"score": NaN}',
        {"id": "no score"},
        {"score": None},
        {"score": "high"},
        {"score": 1.01},
        {"score": -0.01},
        {"score": 0.5, "timestamp": "yesterday"},
        {"score": 0.5, "timestamp": iso(-600 * MINUTE)},
    ]
    scores = draw_scores(50 * len(bad))
    records = messages(scores[:10], unused=float("nan")) + messages(scores[10:])
    for place, record in enumerate(bad):
        records.insert(50 * place + 5, record)
    broker.send(topic, records)
    monitor = start_monitor(fraud=model(topic))

    scrape = scrape_holding(monitor, len(scores))

    assert rejected(scrape, model="fraud") == len(bad)
    assert_estimates(scrape, expected_metrics(scores))
    assert "partition 0" in monitor.log
    assert "offset 5" in monitor.log


def test_no_estimate_from_a_topic_that_is_mostly_rejected(broker, topic, start_monitor):
    monitor = start_monitor(fraud=model(topic))
    broker.send(topic, [{"probability": 0.9}] * 2000 + messages(draw_scores(300)))

    scrape = scrape_holding(monitor, 300)

    assert rejected(scrape) == 2000
    assert scrape.value("cbpe_status", status="mostly_rejected") == 1
    assert not scrape.samples("cbpe_estimated_accuracy")
