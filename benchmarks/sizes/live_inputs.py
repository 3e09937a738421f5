"""`run` on messages that are not flat JSON, and on a topic of labels."""

from functools import partial
from pathlib import Path

from benchmarks.formats import filled_topic
from benchmarks.sizes.costs import Case, Cost
from benchmarks.sizes.inputs import draw_outcomes, draw_predictions
from benchmarks.sizes.live_rig import cost_until, kafka, monitor_of, topic_with
from benchmarks.wire import formats
from tests.harness.monitor import Monitor
from tests.harness.registry import local_registry


def of_format(name: str, folder: Path, count: int) -> Cost:
    with local_registry() as registry:
        (chosen,) = (each for each in formats(registry) if each.name == name)
        scores = draw_outcomes(count)[0][:, 1].tolist()
        topic = filled_topic(kafka(), map(chosen.sent, range(count), scores))
        models = {"churn": {"assume_calibrated": True, "predictions": chosen.model["predictions"] | {"topic": topic}}}
        with Monitor.from_config(folder, kafka().address, models, registry={"url": registry.url}) as monitor:
            return cost_until(monitor.start(), lambda scrape: scrape.total("cbpe_predictions_total") == count)


def of_labels(folder: Path, rows: int) -> Cost:
    table = draw_predictions(rows)[["id", "timestamp", "label"]]
    labels = {"topic": topic_with(table.assign(truth=table["label"])), "label": "truth"}
    with monitor_of(folder, rows, {}, {"labels": labels}) as monitor:
        return cost_until(monitor.start(), lambda scrape: scrape.total("cbpe_labels_matched_total") == rows)


CASES = [
    Case("run-avro", 100_000, "messages", partial(of_format, "Avro")),
    Case("run-protobuf", 100_000, "messages", partial(of_format, "Protobuf")),
    Case("run-kserve", 50_000, "messages", partial(of_format, "KServe v2")),
    Case("run-labels", 100_000, "labelled messages", of_labels),
]
