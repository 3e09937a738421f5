"""An idle model rests, and all that should change still does. Here no rest ends merely for having lasted long."""

import threading
import time
from contextlib import ExitStack, closing
from math import inf

import pytest
from confluent_kafka import Producer

from consumers.kafka.embedded import EmbeddedBroker
from monitor.calibration.store import CalibratorStore
from monitor.config import build_config
from monitor.history.api import history_document
from monitor.running import rest
from monitor.running.live import LiveModel
from monitor.running.service import Service
from monitor.storage.joiner import Joiner
from tests.harness.broker import deliver
from tests.harness.calibrators import CALIBRATOR, draft
from tests.harness.process import free_address
from tests.triggers.receiver import Receiver, wait_until

LOW = {"checks": {"low": {"metric": "accuracy", "floor": 0.99, "hold": "3s"}}}
LABELS = {"labels": {"topic": "labels"}}
SLOW_FOR_THE_REFERENCE = """
import os, time

def hits(tp, fp, fn, tn):
    while tp + fp + fn + tn == 4000 and os.path.exists({held!r}):
        time.sleep(0.01)
    return tp / (tp + fp + fn + tn)
"""


class Run:
    """Models "a" and "b", which share a topic."""

    def __init__(self, stack, folder, model, settings):
        self.broker = EmbeddedBroker("scores", "labels")
        stack.callback(lambda: self.broker and self.broker.close())
        self._producer = stack.enter_context(closing(Producer({"bootstrap.servers": self.broker.address})))
        predictions = {"topic": "scores", "route": "model"}
        model = {"windows": ["24h"], "assume_calibrated": True, "predictions": predictions} | model
        shared = {"listen": free_address(), "state": str(folder), "kafka": {"bootstrap.servers": self.broker.address}}
        self.config = build_config(shared | {"models": {"a": model, "b": model}} | settings)
        self.service, self._stack = Service(self.config), stack

    def start(self):
        thread = threading.Thread(target=self.service.run, args=(stop := threading.Event(),))
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(stop.set)
        wait_until(lambda: self.service.snapshot.is_ready)
        return self

    def predict(self, model="a", ids=range(500), **fields):
        self.send("scores", ({"model": model, "id": n, "score": 0.7 + n % 20 / 100} | fields for n in ids))

    def send(self, topic, messages):
        deliver(self._producer, topic, messages)

    def evaluation(self, model="a"):
        found = (each for each in self.service.snapshot.evaluations if each.model == model)
        return next((each.to_json() for each in found), {})

    def gauge(self, name):
        return sum(each.value for each in self.service.snapshot.samples if each.name == name)

    def rest_with(self, predictions, model="a"):
        wait_until(lambda: self.evaluation(model).get("predictions") == predictions)
        wait_until(lambda: all(each.is_resting for each in self.service._models))

    def wait_for_tick(self):
        before = self.service.snapshot
        wait_until(lambda: self.service.snapshot is not before)


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    monkeypatch.setattr("monitor.running.service._TICK_S", 0.1)
    monkeypatch.setattr("monitor.running.service._IDLE_REFRESH_S", 0.15)
    monkeypatch.setattr(rest, "_LONGEST_S", inf)
    monkeypatch.setattr(rest, "_LONGEST_PER_WINDOW", inf)
    with ExitStack() as stack:
        yield lambda model, **settings: Run(stack, tmp_path, model, settings)


def test_traffic_for_one_model_gives_no_turn_to_another(prepare, monkeypatch):
    run = prepare({}).start()
    run.predict("b")
    run.rest_with(500, "b")
    judged, judge = set(), LiveModel.judge
    monkeypatch.setattr(LiveModel, "judge", lambda live, *given: judged.add(live.name) or judge(live, *given))

    run.predict("a")
    run.rest_with(500, "a")
    assert judged == {"a"}
    judged.clear()
    run.wait_for_tick()
    run.wait_for_tick()
    assert not judged


def test_a_window_drains_within_a_period(prepare):
    run = prepare({"windows": ["24h"]}).start()
    now_s, pane_s = time.time(), 86_400 // 60
    last_s = now_s // pane_s * pane_s - 2  # the model's time will go on from here, into the next pane
    run.predict(ids=range(200), timestamp=last_s - 59 * pane_s)
    run.rest_with(200)
    run.predict(ids=range(300), timestamp=last_s)
    run.rest_with(300)


def test_a_hold_runs_out_and_its_trigger_is_sent_and_counted(prepare):
    with closing(Receiver()) as receiver:
        run = prepare(LOW, triggers={"webhooks": {"hook": receiver.settings}}).start()
        run.predict()
        run.rest_with(500)
        wait_until(lambda: receiver.accepted)
        wait_until(lambda: run.gauge("cbpe_check_firing") == run.gauge("cbpe_triggers_total") == 1)


def test_an_incident_within_a_cooldown_is_sent_when_that_ends(prepare):
    checks = {"checks": {"low": {"metric": "accuracy", "floor": 0.85, "hold": "0s"}}}
    with closing(Receiver()) as receiver:
        run = prepare(checks, triggers={"cooldown": "4s", "webhooks": {"hook": receiver.settings}}).start()
        run.predict()
        wait_until(lambda: len(receiver.accepted) == 1)
        run.predict(ids=range(1500), score=0.99)
        wait_until(lambda: len(receiver.accepted) == 2)
        run.predict(ids=range(2000), score=0.5)
        wait_until(lambda: len(receiver.accepted) == 3)


def test_a_new_calibrator_is_used(prepare):
    run = prepare({"assume_calibrated": False}).start()
    run.predict()
    run.rest_with(500)
    assert run.evaluation()["status"] == "no_calibrator"
    CalibratorStore(run.config.calibrator_location).publish(draft("a", "", CALIBRATOR, "test"))
    wait_until(lambda: run.evaluation().get("calibrator") == 1)


def test_a_check_gets_its_custom_metrics_value_on_the_reference(prepare, tmp_path):
    (held := tmp_path / "held").touch()
    (tmp_path / "slow.py").write_text(SLOW_FOR_THE_REFERENCE.format(held=str(held)))
    (tmp_path / "reference.csv").write_text("score,label\n" + "0.8,1\n0.7,0\n0.9,1\n0.6,0\n" * 1000)
    metrics = {"hits": {"function": f"{tmp_path}/slow.py:hits"}}
    checks = {"fewer": {"metric": "estimated_hits", "max_fall": 0.1}}
    model = {"reference": str(tmp_path / "reference.csv"), "assume_calibrated": False, "default_checks": False}
    run = prepare(model | {"metrics": metrics, "checks": checks}).start()
    run.predict()
    wait_until(lambda: "hits" in run.evaluation().get("estimated", ()))
    for _ in range(5):
        run.wait_for_tick()
    held.unlink()
    wait_until(lambda: run.gauge("cbpe_check_floor") == pytest.approx(0.4))


def test_labels_and_rejects_show(prepare):
    run = prepare(LABELS).start()
    run.predict()
    run.rest_with(500)
    run.send("labels", ({"id": n, "label": n % 2} for n in range(500)))
    wait_until(lambda: run.evaluation().get("labelled_share") == 1)
    run.rest_with(500)
    run.predict(ids=range(500, 1100), score="high")
    wait_until(lambda: run.evaluation()["status"] == "mostly_rejected")


def test_labels_of_many_periods_are_counted_by_turns_and_commits_wait(prepare, monkeypatch):
    cut_short, apply_all = [], Joiner.apply_all
    monkeypatch.setattr(Joiner, "apply_all", lambda joiner: cut_short.append(joiner.has_lots) or apply_all(joiner))
    monkeypatch.setattr("monitor.storage.joiner._PERIODS_PER_LOT", 1)
    monkeypatch.setattr("monitor.storage.committer._SHARE_OF_TIME", 1)
    run = prepare({"windows": ["24h", "1h"]} | LABELS).start()
    for hour in range(6):
        run.predict(ids=range(100 * hour, 100 * (hour + 1)), timestamp=time.time() - 3600 * (5 - hour))
    run.send("labels", ({"id": n, "label": n % 2} for n in range(600)))
    wait_until(lambda: run.predict(model="c", ids=[0]) or run.gauge("cbpe_labels_matched_total") == 600)
    wait_until(lambda: {each.labelled_share for each in run.service.snapshot.evaluations if each.predictions} == {1})
    assert cut_short and not any(cut_short)


def test_an_outage_makes_resting_models_stale(prepare):
    run = prepare({}).start()
    run.predict()
    run.rest_with(500)
    assert run.gauge("cbpe_stale") == 0
    run.broker = run.broker.close()
    wait_until(lambda: run.gauge("cbpe_stale") == 2)


def test_a_backlog_is_recorded_with_no_label_that_came_after_a_window_ended(prepare, tmp_path):
    run, start_s = prepare({"windows": ["1m"]} | LABELS), time.time() // 60 * 60 - 600
    for minute in range(5):
        ids = range(100 * minute, 100 * (minute + 1))
        run.predict(ids=ids, timestamp=start_s + 60 * minute)
        run.send("labels", ({"id": n, "label": n % 2, "timestamp": start_s + 60 * minute + 90} for n in ids))
    run.start()

    def recorded():
        return history_document(tmp_path, {"model": ["a"]})["evaluations"]

    wait_until(lambda: sum("realized" in each for each in recorded()) >= 3)
    assert {each["labelled_share"] for each in recorded()} == {0}
