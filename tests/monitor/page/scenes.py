"""Made-up streams, run through the real replay, for the page to show."""

from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from core.bins import BIN_SCORES
from monitor.config import Model
from monitor.history.changes import NewEvaluation, NewFiring, NewRealized, Source
from monitor.history.settings import HistorySettings
from monitor.history.writer import HistoryWriter
from monitor.page.report import Report
from monitor.replay.driver import Replay
from monitor.running.snapshot import Snapshot
from monitor.web.server import serving

AWKWARD = "=1+1 \"q\" 'r' </script><!-- <img src=x onerror=alert(1)> <b>b</b> &amp; %{x} $y$\nline#2"
START = pd.Timestamp("2026-03-02", tz="UTC")


def binary(random, spreads, centre=-1.0):
    """Overconfident scores. A narrower spread makes the rows harder."""
    logits = centre + random.normal(size=len(spreads)) * spreads
    return pd.DataFrame({"score": expit(1.3 * logits), "label": random.binomial(1, expit(logits))})


def rare(random, spreads):
    logits = -6 + random.normal(size=len(spreads)) * spreads / 2
    return pd.DataFrame({"score": expit(logits - 5.5), "label": random.binomial(1, expit(logits))})


def multiclass(classes):
    def draw(random, spreads):
        chances = softmax(random.normal(size=(len(spreads), len(classes))) * spreads[:, None], axis=1)
        labels = np.array(classes)[(chances.cumsum(axis=1) < random.random((len(spreads), 1))).sum(axis=1)]
        return pd.DataFrame(chances, columns=[f"score_{name}" for name in classes]).assign(label=labels)

    return draw


def replayed(folder, spreads, draw=binary, name="fraud", rows=1500, version="7", country="de", labels=True, **settings):
    """`spreads` has one for each hour, or None where nothing is sent. Labels come two hours late, if by the end."""
    random = np.random.default_rng(0)
    hours = np.repeat([hour for hour, spread in enumerate(spreads) if spread], rows)
    countries = random.choice([country, "fr", "es", "it"], len(hours), p=[0.1, 0.4, 0.3, 0.2])
    table = draw(random, np.array(spreads)[hours].astype(float) * np.where(countries == country, 0.7, 1.03))
    times = START + pd.to_timedelta(hours + random.random(len(hours)), "h")
    table = table.assign(id=np.arange(len(table)), timestamp=times, version=version, country=countries)
    table.drop(columns="label").to_parquet(folder / "predictions.parquet")
    late = table[["id", "label"]].assign(timestamp=times + pd.Timedelta("2h"))
    late[late.timestamp < times.max()].to_parquet(folder / "labels.parquet")
    draw(random, np.full(20_000, 3.0)).to_parquet(folder / "reference.parquet")
    settings = {"reference": str(folder / "reference.parquet"), "windows": ("1h", "4h")} | settings
    model = Model(segments=("country",), **settings)
    replay = Replay(name, model, folder / "predictions.parquet", folder / "labels.parquet" if labels else None)
    replay.read()
    return Scene(replay, list(replay.evaluations()))


class Scene:
    def __init__(self, replay, evaluations):
        self.replay, self.evaluations, self.readings = replay, evaluations, replay.model.watch.readings

    def html(self):
        report, replay = Report(), self.replay
        for evaluation in self.evaluations:
            report.add(evaluation)
        return report.html(replay.latest, self.readings, replay.firings, replay.diagnosis(), replay.backtest)

    def expected_recall(self, window, threshold):
        """At the end, summed straight from the cells."""
        (expected,) = (each.basis.expectation() for each in self.replay.latest.values() if each.window == window)
        return expected.positives[BIN_SCORES[expected.cells.bins] >= threshold].sum() / expected.positives.sum()

    def as_model(self, name):
        """The last evaluations and readings, under another name."""
        last = (each for each in self.evaluations if each.end_ms == self.evaluations[-1].end_ms)
        full = (each if each.series.segment else self.replay.latest.get(_key(each), each) for each in last)
        return [replace(each, model=name) for each in full], [replace(each, model=name) for each in self.readings]

    def changes(self, name):
        source = Source(name, {}, 0)
        for each in (replace(each, model=name) for each in self.evaluations if not each.series.segment):
            yield NewEvaluation(source, replace(each, realized=None))
            yield NewRealized(source, *_key(each), each.end_ms, each.realized)
        for each in self.replay.firings:
            yield NewFiring(source, each._replace(reading=replace(each.reading, model=name)))


def _key(evaluation):
    return evaluation.series.version, evaluation.window


def snapshot_of(scenes, **more):
    """`scenes` are by model name."""
    evaluations, readings = zip(*(scene.as_model(name) for name, scene in scenes.items()), strict=True)
    flat = [tuple(each for part in parts for each in part) for parts in (evaluations, readings)]
    return Snapshot(flat[0], **{"readings": flat[1], "is_ready": True} | more)


@contextmanager
def served(state, scenes, listen="127.0.0.1:0"):
    """The real server and history. Set `snapshot` on what it yields to change what it shows."""
    with closing(HistoryWriter(state, HistorySettings())) as writer:
        writer.add([change for name, scene in scenes.items() for change in scene.changes(name)])
    site = SimpleNamespace(snapshot=snapshot_of(scenes))
    with serving(listen, lambda: replace(site.snapshot, taken_s=Snapshot().taken_s), state) as address:
        site.address, site.url = address, f"http://{address}/"
        yield site
