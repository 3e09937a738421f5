"""One monitor reads the topics itself and one by way of two workers, while all four are killed again and again."""

import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import numpy as np
import pytest

from consumers.workers.batch import Batch
from tests.chaos.mayhem import Mayhem
from tests.chaos.traffic import MODEL, Traffic
from tests.harness.broker import QUICK_FAILOVER
from tests.harness.monitor import Monitor, Worker
from tests.kafka.events import model
from tests.oracles import binary_metrics
from tests.triggers.receiver import Receiver

_COUNTERS = "cbpe_predictions_", "cbpe_rejected_", "cbpe_filtered_", "cbpe_labels_", "cbpe_held_"
_OF_THE_HOUR = "cbpe_window_predictions", "cbpe_segment_window_predictions", "cbpe_realized_", "cbpe_segment_realized_"
_OF_THE_MOMENT = "_end_timestamp_seconds"


class Size(NamedTuple):
    kills: int
    restarts: int
    cuts: int
    incidents: int
    rate: int  # predictions a second


class Arm(NamedTuple):
    name: str
    monitor: Monitor
    receiver: Receiver
    letters: str

    def ids(self, kind):
        return list(dict.fromkeys(each["id"] for each in self.receiver.accepted if each["type"].endswith(kind)))


class Trial:
    def __init__(self, broker, folder, size, seed):
        self._broker, self._folder, self._size, self._seed = broker, folder, size, seed
        self._mayhem, self._batches = Mayhem(size.kills // 4, seed), broker.create_topic()

    def run(self):
        """Prints what happened, and fails on any difference."""
        with ExitStack() as self._stack:
            proxy = self._stack.enter_context(self._broker.proxy())
            self._traffic = self._stack.enter_context(Traffic(self._broker, self._size.rate, self._seed))
            relayed = self._arm("with workers", proxy.address, workers={"topic": self._batches})
            arms, config = [self._arm("direct", proxy.address), relayed], relayed.monitor.folder / "monitor.toml"
            workers = {f"worker {n}": self._stack.enter_context(Worker(config, self._folder / f"w{n}")) for n in (1, 2)}
            self._wreak({f"monitor, {arm.name}": arm.monitor for arm in arms} | workers, arms, proxy)
            self._traffic.finish()
            self._report()
            unbroken = self._final(self._arm("unbroken", self._broker.address).monitor.start())
            for arm in arms:
                self._check(arm, unbroken)
            assert not any("Traceback" in each.log for each in workers.values())

    def _arm(self, name, address, **settings):
        (folder := self._folder / name.replace(" ", "-")).mkdir()
        receiver, letters = self._stack.enter_context(closing(Receiver())), self._broker.create_topic()
        check = {"metric": "accuracy", "floor": 0.8, "hold": "0s", "window": "5s"}
        own = {"labels": {"topic": self._traffic.labels}, "segments": ["shop"], "checks": {"low": check}}
        models = {MODEL: model(self._traffic.predictions, ["5s", "1h"], {"route": "model"}, **own)}
        settings |= {"dead_letters": letters, "triggers": {"cooldown": "1s", "webhooks": {"hook": receiver.settings}}}
        monitor = Monitor.from_config(folder, address, models, QUICK_FAILOVER, **settings)
        return Arm(name, self._stack.enter_context(monitor), receiver, letters)

    def _wreak(self, victims, arms, proxy):
        mayhem, size = self._mayhem, self._size
        mayhem.enlist(victims)
        with ThreadPoolExecutor(len(victims) + 2) as threads:
            jobs = [threads.submit(mayhem.keep_killing, name, victim.launch()) for name, victim in victims.items()]
            jobs.append(
                threads.submit(mayhem.keep_breaking, self._broker, proxy, self._traffic, size.restarts, size.cuts)
            )
            jobs.append(threads.submit(self._stage_incidents, arms))
            try:
                for job in wait(jobs, return_when=FIRST_EXCEPTION).done:
                    job.result()
            finally:
                mayhem.over.set()

    def _stage_incidents(self, arms):
        """Each phase lasts until both monitors have told of it, since one that is catching up passes over it."""
        for number in range(self._size.incidents):
            for turn, kind in enumerate(["fired", "cleared"]):
                self._mayhem.wait_for((2 * number + turn + 0.5) / (2 * self._size.incidents + 1))
                self._traffic.is_well, deadline_s = kind == "cleared", time.monotonic() + 300
                while any(len(arm.ids(kind)) <= number for arm in arms) and not self._mayhem.over.wait(0.1):
                    deadline_s = deadline_s if self._mayhem.progress == 1 else time.monotonic() + 300
                    assert time.monotonic() < deadline_s, f"incident {number + 1} has not {kind}"
                self._mayhem.outages["incidents that fired or cleared amid kills"] += self._mayhem.progress < 1

    def _report(self):
        traffic, kills = self._traffic, self._mayhem.kills
        print(f"{len(traffic.scores):,} predictions, as many labels, and {traffic.rejected.total():,} bad ones of each")
        print(f"{kills.total()} kills:")
        for (name, doing), count in sorted(kills.items()):
            print(f"  {count:4} of {name}, {doing}")
        for kind, count in sorted(self._mayhem.outages.items()):
            print(f"{count:6} {kind}")

    def _recount(self):
        """By the sender and scikit-learn."""
        traffic, rows = self._traffic, len(self._traffic.scores)
        counts = dict.fromkeys(["predictions_total", "labels_total", "labels_matched_total"], rows)
        counts |= {"predictions_repeated_total": 0, "filtered_total": traffic.filtered}
        counts |= {"rejected_total": traffic.rejected.total(), "labels_rejected_total": traffic.bad_labels}
        metrics = binary_metrics(np.array(traffic.outcomes), np.array(traffic.scores))
        del metrics["brier_score"], metrics["log_loss"]  # these take a bin's middle for its scores
        return [
            *((f"cbpe_{name}", {}, count) for name, count in counts.items()),
            *(("cbpe_rejected_total", {"reason": reason}, count) for reason, count in traffic.rejected.items()),
            ("cbpe_window_predictions", {"window": "1h"}, rows),
            *((f"cbpe_realized_{name}", {"window": "1h"}, value) for name, value in metrics.items()),
        ]

    def _final(self, monitor):
        """Its figures must come to equal the recount."""
        recount = self._recount()

        def misses(scrape):
            found = ((name, labels, scrape.total(name, **labels), value) for name, labels, value in recount)
            return [each for each in found if abs(each[2] - each[3]) > 1e-9]

        monitor.wait_until_ready()
        with suppress(TimeoutError):
            monitor.scrape_when(lambda scrape: not misses(scrape), every_s=0.5)
        assert not misses(scrape := monitor.scrape()), f"{monitor.folder.name}, found and due: {misses(scrape)}"
        return monitor

    def _check(self, arm, unbroken):
        self._final(arm.monitor)
        both = arm.monitor, unbroken
        with suppress(TimeoutError):  # segments are refreshed later
            arm.monitor.wait_for(lambda: _figures(both[0].scrape()) == pytest.approx(_figures(both[1].scrape())))
        ours, theirs = (_figures(each.scrape()) for each in both)
        assert ours == pytest.approx(theirs, rel=0, abs=1e-9), {key for key in theirs if ours.get(key) != theirs[key]}
        assert "Traceback" not in arm.monitor.log
        print(f"{arm.name}: {len(ours)} figures equal the unbroken run's, and {len(self._recount())} the recount")
        self._check_triggers(arm)
        self._check_letters(arm)

    def _check_triggers(self, arm):
        events, scrape = arm.receiver.accepted, arm.monitor.scrape()
        closed = list({each["id"]: each["data"]["fired_id"] for each in events if "fired_id" in each["data"]}.values())
        assert len(arm.ids("fired")) == self._size.incidents and closed == arm.ids("fired"), events
        assert scrape.total("cbpe_triggers_total") == 2 * self._size.incidents
        print(f"  {len(closed)} incidents, each with one id to fire and one to clear, in {len(events)} deliveries")

    def _check_letters(self, arm):
        headers = (dict(each.headers()) for each in self._broker.records(arm.letters))
        origins = Counter((each["cbpe.topic"], each["cbpe.partition"], each["cbpe.offset"]) for each in headers)
        due, repeats = self._traffic.rejected.total() + self._traffic.bad_labels, origins.total() - len(origins)
        print(f"  {len(origins):,} of {due:,} dead letters, and {repeats:,} repeats")
        assert len(origins) == due
        if arm.name == "with workers":  # a monitor may repeat letters
            assert repeats == 0
            self._check_batches()

    def _check_batches(self):
        """The monitor could mend a worker's slip, so the batches are judged by themselves too."""
        records = self._broker.records(self._batches)
        batches, ends = [Batch.from_bytes(each.value()) for each in records], {}
        for batch in batches:
            assert batch.start == ends.get(batch.partition, 0), (batch.partition, batch.start, ends)
            ends[batch.partition] = batch.end.offset
        written = self._broker.records(self._batches, isolation="read_uncommitted")
        aborted = sum(each.offset() <= records[-1].offset() for each in written) - len(records)
        print(f"  {len(batches):,} batches that cover each offset once, and {aborted:,} in aborted transactions")


def _figures(scrape):
    lines = (line.rpartition(" ") for line in scrape.text.splitlines())
    return {
        series: float(value)
        for series, _, value in lines
        if series.startswith(_COUNTERS)
        or (series.startswith(_OF_THE_HOUR) and 'window="1h"' in series and _OF_THE_MOMENT not in series)
    }
