"""What the API may take from the reading thread, on a made-up clock."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from itertools import islice

import pytest

from monitor.web.messages import Refusal
from monitor.web.ration import CREDIT_S, MOST_WAITING, Ration


class Machine:
    def __init__(self):
        self.now_s = self.used_s = 0.0
        self.ration = Ration(lambda: self.now_s, lambda: self.used_s, self.sleep)

    def sleep(self, seconds):
        self.now_s += seconds

    def request(self, cost_s):
        with self.ration.turn(0.02):
            self.used_s += cost_s
            self.sleep(cost_s)


@pytest.mark.parametrize("cost_s", [0.01, 1])
def test_a_flood_gets_its_share_and_no_more(cost_s):
    machine = Machine()
    while machine.now_s < 2000:
        with suppress(Refusal):
            machine.request(cost_s)
        machine.sleep(0.1)
    assert 0.02 * 2000 <= machine.used_s <= 0.02 * (2003 + CREDIT_S) + cost_s


def test_a_reader_never_waits():
    machine = Machine()
    for _ in range(100):
        machine.request(0.05)
        machine.sleep(5)
    assert machine.now_s == pytest.approx(505)


def test_a_refusal_says_when_to_come_back():
    machine = Machine()
    machine.request(2)
    with pytest.raises(Refusal) as refusal:
        machine.request(0)
    machine.sleep(int(refusal.value.response.headers["Retry-After"]))
    machine.request(0)


def test_only_so_many_wait():
    ration, release = Ration(), threading.Event()

    def request():
        with ration.turn(1):
            release.wait()

    with ThreadPoolExecutor(MOST_WAITING + 3) as pool:
        requests = [pool.submit(request) for _ in range(MOST_WAITING + 3)]
        list(islice(as_completed(requests, 60), 3))
        release.set()
    assert sum(isinstance(each.exception(), Refusal) for each in requests) == 3
