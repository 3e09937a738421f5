"""A fall among old events makes a trigger only if it is not over. The whole service, on the embedded broker."""

import json
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from consumers.kafka.embedded import EmbeddedBroker
from monitor.config import build_config
from monitor.running import pace, rounds
from monitor.running.service import Service
from tests.harness.process import free_address
from tests.triggers.receiver import Receiver, wait_until

POOR, GOOD = 0.6, 0.9


class Run:
    """Each model expects an accuracy of its scores' mean, and has a floor between POOR and GOOD."""

    def __init__(self, folder, broker, receiver):
        self._broker, self._receiver, self._stop = broker, receiver, threading.Event()
        model = {"windows": ["5m"], "assume_calibrated": True, "predictions": {"topic": "scores"}}
        self._floors = {"first": 0.75, "second": 0.75, "never_well": 0.99}
        checks = {name: {"low": {"metric": "accuracy", "floor": at, "hold": "1s"}} for name, at in self._floors.items()}
        settings = {
            "listen": free_address(),
            "state": str(folder),
            "kafka": {"bootstrap.servers": broker.address},
            "triggers": {"webhooks": {"hook": receiver.settings}},
            "models": {name: model | {"checks": own} for name, own in checks.items()},
        }
        self.service = Service(build_config(settings))
        self._thread = threading.Thread(target=self.service.run, args=(self._stop,))
        self._thread.start()
        wait_until(lambda: self.service.snapshot.is_ready)

    def send(self, score, end_s):
        times_s = np.linspace(end_s - 60, end_s, 1000)
        rows = ({"score": score + n % 2 / 100, "timestamp": at_s} for n, at_s in enumerate(times_s))
        self._broker.send([json.dumps(row).encode() for row in rows])

    def wait_for_breaches(self):
        wait_until(lambda: sum(each.state == "pending" for each in self.service.snapshot.readings) == len(self._floors))

    def triggered(self):
        """Once the model that is still in breach has its trigger, and the others are known to be well."""
        wait_until(lambda: "never_well" in self._triggered())
        wait_until(lambda: sum(each.state == "ok" for each in self.service.snapshot.readings) == len(self._floors) - 1)
        return self._triggered()

    def close(self):
        self._stop.set()
        self._thread.join()

    def _triggered(self):
        return [event["data"]["model"] for event in self._receiver.accepted]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    with (
        closing(EmbeddedBroker("scores")) as broker,
        closing(Receiver()) as receiver,
        closing(Run(tmp_path, broker, receiver)) as run,
    ):
        yield run


def test_old_events_that_come_quickly_with_no_lag(run, monkeypatch):
    monkeypatch.setattr(pace, "_SETTLING_S", np.inf)
    run.send(POOR, time.time() - 7200)
    run.wait_for_breaches()
    run.send(POOR + 0.1, time.time() - 6600)
    wait_until(lambda: all((each.value or 0) > POOR + 0.09 for each in run.service.snapshot.readings))
    run.send(GOOD, time.time() - 6000)
    wait_until(lambda: any(each.state == "ok" for each in run.service.snapshot.readings))

    monkeypatch.setattr(pace, "_SETTLING_S", 0)
    assert run.triggered() == ["never_well"]


def test_evaluations_of_old_events_that_there_was_no_time_to_make_again(run, monkeypatch):
    monkeypatch.setattr(pace, "_SETTLING_S", np.inf)
    run.send(POOR, time.time() - 7200)
    run.wait_for_breaches()
    for budgets in "_BUDGETS_S", "_BUDGETS_WHEN_BUSY_S":  # one evaluation at each refresh
        monkeypatch.setattr(rounds, budgets, [0] * len(getattr(rounds, budgets)))

    run.send(GOOD, time.time())
    assert run.triggered() == ["never_well"]
