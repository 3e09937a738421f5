"""What goes wrong, and when. Each kind of harm has a thread and a seed of its own."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

from tests.harness.monitor import Worker, http_get

_IN_START_UP = 0.2  # the share of kills
_LONGEST_LIFE_S = 2.5  # once at work
_PATIENCE_S = 300


class Mayhem:
    def __init__(self, kills_each, seed):
        self.kills_each, self._seed = kills_each, seed
        self.kills, self.outages = Counter(), Counter()  # kills are by victim and by what it was doing
        self.over = threading.Event()
        self._made = {}  # kills, by victim
        self._is_out = False

    @property
    def progress(self):
        return min(self._made.values(), default=0) / self.kills_each

    def wait_for(self, progress):
        while self.progress < progress:
            self._rest(0.05)

    def enlist(self, names):
        self._made = dict.fromkeys(names, 0)

    def keep_killing(self, name, victim):
        """It is running before and after."""
        draw, start_up_s = random.Random(f"{self._seed} {name}"), 1.0
        while (made := self._made[name]) < self.kills_each:
            if draw.random() < _IN_START_UP:
                self._rest(draw.uniform(0, start_up_s))
            else:
                start_up_s = self._until_at_work(victim)
                self.wait_for((made - 1) / self.kills_each)  # so that all are being killed throughout
                self._rest(draw.uniform(0, _LONGEST_LIFE_S))
            doing = self._doing(victim)
            if victim.stop(signal.SIGKILL) == -signal.SIGKILL:
                self.kills[name, doing] += 1
                self._made[name] += 1
            else:
                self._note_end(victim)
            victim.launch()
        self._until_at_work(victim)

    def keep_breaking(self, broker, proxy, traffic, restarts, cuts):
        draw = random.Random(f"{self._seed} outages")
        plan = draw.sample(["restart"] * restarts + ["cut"] * cuts, restarts + cuts)
        for number, kind in enumerate(plan):
            self.wait_for((number + draw.uniform(0.1, 0.9)) / len(plan))
            self._is_out = True
            if kind == "restart":
                with traffic.paused():
                    broker.stop(how := draw.choice([signal.SIGTERM, signal.SIGKILL]))
                    broker.start()
                self.outages[f"broker restarts by {how.name}"] += 1
            else:
                (cut := draw.choice([proxy.drop, proxy.black_hole]))()
                self._rest(draw.uniform(1, 6))
                proxy.mend()
                self.outages[f"network cuts by {cut.__name__.replace('_', ' ')}"] += 1
            self._is_out = False

    def _rest(self, seconds):
        if self.over.wait(seconds):
            raise InterruptedError

    def _until_at_work(self, victim):
        """Returns how long it took to be ready."""
        started_s = time.monotonic()
        while True:
            try:
                victim.wait_for(lambda: self._rest(0) or _is_ready(victim), _PATIENCE_S)
                break
            except ChildProcessError:
                self._note_end(victim)
                victim.launch()
        ready_s, first = time.monotonic(), _read(victim)
        victim.wait_for(lambda: self._rest(0) or _read(victim) > first, _PATIENCE_S, 0.2)
        return min(ready_s - started_s, 5)

    def _note_end(self, victim):
        """One with no state may give up on Kafka while it starts. Nothing else may end by itself."""
        said = victim.log.splitlines()[-1]
        assert said.startswith(("error: cannot read from Kafka", "error: cannot find where")), victim.log[-4000:]
        self.outages["starts given up for want of Kafka"] += 1

    def _doing(self, victim):
        if not _is_ready(victim):
            return "starting"
        if self._is_out:
            return "in an outage"
        if isinstance(victim, Worker):
            return "reading" if victim.scrape().value("cbpe_worker_partitions") and _read(victim) else "waiting"
        scrape = victim.scrape()
        is_ahead = scrape.total("cbpe_window_predictions", window="1h") > scrape.total("cbpe_predictions_total")
        return "showing rows not yet committed" if is_ahead else "waiting" if scrape.total("cbpe_stale") else "reading"


def _is_ready(victim):
    with suppress(OSError):
        return http_get(victim.address, "/readyz")[0] == 200
    return False


def _read(victim):
    return victim.passed_on() if isinstance(victim, Worker) else victim.scrape().total("cbpe_predictions_total")
