"""A live model through restarts with other settings. Rows are handed to it directly, with no broker."""

import shutil
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from core.labels.join import Labels
from core.rows import UNKNOWN, Rows
from monitor.calibration.learner import at_once
from monitor.config import build_config
from monitor.history.keeper import History
from monitor.running.service import Service
from monitor.storage.committer import Committer
from monitor.storage.saved import SavedModel
from monitor.storage.slots import Slots
from monitor.storage.state import State
from tests.triggers.readings import reading

HOUR, START = 3_600_000, 1_700_000_000_000 // 86_400_000 * 86_400_000
POSITIVES = {"positives_only": True, "maturity": "1h"}


@contextmanager
def running(folder, standby=False, letters=None, **settings):
    """Ends with a commit, as a monitor does."""
    model = {"assume_calibrated": True, "windows": ["1h"], "predictions": {"topic": "scores"}} | settings
    shared = {"calibrators": str(folder.parent / f"{folder.name}-store"), "standby": standby}
    config = build_config({"state": str(folder), "models": {"fraud": model}} | shared)
    with ExitStack() as stack:
        (service := Service(config))._make_models(stack)
        (live,), state = service._models, stack.enter_context(closing(State(folder)))
        saved = SavedModel(live, state, slots := Slots(state))
        live.record_in(stack.enter_context(closing(History(folder, config.history))), saved.key)
        saved.restore()
        source = SimpleNamespace(stored=lambda bookmark: bookmark.to_json({}), rewound=set(), is_busy=False)
        live.supply.recall_owners(service._store)
        live.supply.place_references()
        committer = stack.enter_context(closing(Committer(state, source, [saved], [], letters)))
        committer.commit_all(slots.settle)
        yield live
        committer.commit_last()


def predict(live, hour, carry_labels=False):
    """A hundred rows. Ten get a positive label, if they carry it or there is a topic for it."""
    ids, times_ms = np.arange(1, 101) + 100 * hour, np.full(100, START + hour * HOUR)
    labels = np.where(np.arange(100) < 10, 1, UNKNOWN).astype(np.int8)
    rows = Rows(
        np.linspace(0.1, 0.9, 100)[:, None], times_ms=times_ms, ids=ids, labels=labels if carry_labels else None
    )
    placed = live.model.add(rows)
    if live.joiner:
        live.joiner.add_predictions(rows, placed)
        live.joiner.add_labels(Labels(ids[:10], times_ms[:10], labels[:10]))


def periods_at(live, hour):
    now_ms = START + hour * HOUR
    live.engine.advance(now_ms, live.label_time(now_ms)._replace(now_ms=now_ms))
    return list(live.engine.version("").ledger.periods.values())


@pytest.mark.parametrize(
    ("right", "mistaken"),
    [({"labels": {"topic": "labels"}}, {}), ({}, {"predictions": {"topic": "scores", "label": "lable"}})],
)
def test_labels_come_back_after_a_mistake_in_where_they_are(right, mistaken, tmp_path):
    with running(tmp_path, **right) as live:
        predict(live, 0, carry_labels=not right)
    with running(tmp_path, **mistaken) as live:
        assert not live.engine.expects_labels
        predict(live, 1)
    with running(tmp_path, **right) as live:
        assert [each.summary.tolist() for each in periods_at(live, 0)] == [[100, 0, 10]]
        assert not right or live.joiner.store.held == (100, 10)


def test_rows_from_before_a_label_topic_are_not_taken_for_negatives(tmp_path):
    predictions = {"topic": "scores", "label": "label"}
    with running(tmp_path, predictions=predictions, labels=POSITIVES) as live:
        predict(live, 0, carry_labels=True)
    with running(tmp_path, predictions=predictions, labels=POSITIVES | {"topic": "labels"}) as live:
        predict(live, 1)
    with running(tmp_path, predictions=predictions, labels=POSITIVES | {"topic": "labels"}) as live:
        assert [bool(each.verdict) for each in periods_at(live, 5)] == [False, True]


def test_labels_of_many_periods_are_counted_in_lots_and_none_matures_without_its_own(tmp_path, monkeypatch):
    def labelled():
        live.engine.advance(START + 9 * HOUR, live.label_time(0))
        return [(each.summary[2], bool(each.verdict)) for each in live.engine.version("").ledger.periods.values()]

    monkeypatch.setattr("monitor.storage.joiner._PERIODS_PER_LOT", 2)
    with running(tmp_path, labels=POSITIVES | {"topic": "labels"}) as live:
        for hour in range(7):
            predict(live, hour)
        live.committed(live.joiner.begin(np.inf, START + 9 * HOUR)())
        assert labelled() == [(0, False)] * 5 + [(10, False)] * 2
        live.advance(at_once)
        assert labelled() == [(0, False)] * 3 + [(10, False)] * 4
    with running(tmp_path, labels=POSITIVES | {"topic": "labels"}) as live:  # a commit took the rest
        assert labelled() == [(10, True)] * 7


def test_the_period_follows_the_windows_until_labels_are_expected(tmp_path):
    with running(tmp_path, windows=["24h"]) as live:
        predict(live, 0)
    for windows in ["1h", "24h"], ["5m", "24h"]:
        with running(tmp_path, windows=windows, labels={"topic": "labels"}) as live:
            assert live.engine.period_ms == HOUR


def test_only_the_first_monitor_stores_a_reference_and_a_later_one_finds_its_version(tmp_path):
    scores = (rng := np.random.default_rng(0)).random(300)
    pd.DataFrame({"score": scores, "label": rng.binomial(1, scores)}).to_csv(path := tmp_path / "holdout.csv")
    settings = {"reference": str(path), "assume_calibrated": False}
    for standby in True, False:
        with running(tmp_path / "state", standby, **settings) as live:
            predict(live, 0)
            assert live.supply.get("")
        assert bool(list(tmp_path.glob("state-store/**/*.json"))) != standby
    shutil.rmtree(tmp_path / "state")
    with running(tmp_path / "state", standby=True, **settings) as live:
        assert list(live.supply.owners.values()) == [""]


@pytest.mark.parametrize("was_standby", [False, True])
def test_a_promoted_standby_triggers_though_its_backup_had_an_open_incident(was_standby, tmp_path):
    with running(tmp_path) as live:
        assert live.outbox._incidents.step([reading()], 0, False)
    with running(tmp_path, was_standby):
        pass
    with running(tmp_path) as live:
        assert len(live.outbox._incidents.step([reading()], START, False)) == was_standby
