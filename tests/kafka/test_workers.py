"""The real commands, with workers between the topics and the monitor."""

import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing

import pytest
from msgspec import Raw, msgpack

from consumers.kafka import cluster
from consumers.kafka.bookmark import Bookmark
from consumers.kafka.seeker import Position
from consumers.workers.batch import Batch
from consumers.workers.relayed import RelayedSource
from tests.harness.broker import QUICK_FAILOVER
from tests.harness.monitor import Monitor, Worker
from tests.harness.process import PATIENCE_S
from tests.harness.registry import local_registry
from tests.kafka.events import (
    assert_estimates,
    assert_promtool_accepts,
    draw_scores,
    expected_metrics,
    in_window,
    lag,
    messages,
    model,
    rejected,
    scrape_holding,
)

pytestmark = pytest.mark.kafka

NOTHING = Raw(msgpack.encode(None))
DELAY = "cbpe_event_time_delay_seconds"


class Site:
    def __init__(self, broker, folder, stack):
        self.broker, self.folder, self.stack = broker, folder, stack
        self.topic, self.batches = broker.create_topic(2), broker.create_topic()

    def monitor(self, name="monitor", models=None, **settings):
        (folder := self.folder / name).mkdir(exist_ok=True)
        given = {"workers": {"topic": self.batches}} | settings
        given = {key: value for key, value in given.items() if value is not None}
        models = models or {"fraud": model(self.topic)}
        return self.stack.enter_context(
            Monitor.from_config(folder, self.broker.address, models, QUICK_FAILOVER, **given)
        )

    def worker(self, name="worker", **settings):
        folder = self.monitor(name, **settings).folder
        return self.stack.enter_context(Worker(folder / "monitor.toml", folder))

    def send(self, sent):
        for partition in 0, 1:
            self.broker.send(self.topic, sent[partition::2], partition=partition)

    def ranges(self):
        batches = (Batch.from_bytes(each.value()) for each in self.broker.records(self.batches))
        return sorted((each.number, each.start, each.end.offset) for each in batches if each.records)


@pytest.fixture
def site(broker, tmp_path):
    with ExitStack() as stack:
        yield Site(broker, tmp_path, stack)


def bypassed(scrape):
    return scrape.total("cbpe_workers_bypassed_total")


def test_a_monitor_and_its_standby_count_what_workers_decode_and_see_them_stop(site):
    scores, letters = draw_scores(3000), site.broker.create_topic()
    site.broker.send(site.topic, messages(scores[:10]), timestamp=int(time.time() - 5 * 3600) * 1000)  # out of reach
    site.send([*messages(scores), "{", {"score": 2}])
    absent = {"fraud": model(site.topic, reference="elsewhere.csv")}
    worker = site.worker(models=absent, dead_letters=letters).launch()
    models = {name: model(site.topic, segments=[name] * (name != "fraud")) for name in ("fraud", "elsewhere")}
    standby = site.monitor("standby", models, standby=True, calibrators="store")
    standby.command += ["--only", "fraud"]
    standby.launch()
    monitor = site.monitor(dead_letters=letters).start()
    standby.wait_until_ready()

    for each in monitor, standby:
        scrape = scrape_holding(each, 3000)
        assert_estimates(scrape, expected_metrics(scores))
        assert (rejected(scrape, reason="malformed"), rejected(scrape), bypassed(scrape)) == (1, 2, 0)
    assert sorted(each.value() for each in site.broker.records(letters)) == [b"{", b'{"score": 2}']
    assert_promtool_accepts(worker.scrape_when(lambda _: worker.passed_on() == 3002).text)
    assert (worker.status("/readyz"), worker.status("/")) == (200, 404)
    idle = monitor.scrape_when(lambda scrape: lag(scrape) == 0)
    assert_promtool_accepts(idle.text)
    assert (idle.value("cbpe_stale"), idle.value("cbpe_workers_up")) == (0, 1)

    assert worker.stop() == 0
    site.send(messages(scores[:50]))
    first = monitor.scrape_when(lambda scrape: lag(scrape) == 50).value(DELAY)
    monitor.scrape_when(lambda scrape: scrape.value("cbpe_stale") and not scrape.value("cbpe_workers_up"))
    assert in_window(monitor.scrape_when(lambda scrape: scrape.value(DELAY) > first + 2)) == 3000
    worker.launch()
    scrape_holding(monitor, 3050)
    monitor.scrape_when(lambda scrape: not scrape.value("cbpe_stale"))


def test_a_zombie_repeats_nothing_and_an_idle_topic_drains(site):
    models = {"fraud": model(site.topic, ["2s", "1h"])}
    zombie, other, monitor = site.worker("zombie").launch(), site.worker().launch(), site.monitor(models=models).start()
    for worker in zombie, other:
        worker.wait_until_ready()
        worker.scrape_when(lambda scrape: scrape.value("cbpe_worker_partitions") == 1)

    site.send(messages(draw_scores(1000)))
    zombie.signal(signal.SIGSTOP)
    site.send(messages(draw_scores(1000)))
    scrape_holding(monitor, 2000)
    zombie.signal(signal.SIGCONT)
    other.scrape_when(lambda scrape: scrape.value("cbpe_worker_partitions") == 1)
    site.send(messages(draw_scores(1000)))

    assert bypassed(scrape_holding(monitor, 3000)) == 0
    assert sum(end - start for _, start, end in site.ranges()) == 3000
    monitor.scrape_when(lambda scrape: in_window(scrape, "2s") == 0)


def test_a_state_goes_to_workers_and_back_and_gains_a_model(site):
    site.send(messages(draw_scores(100)))
    direct = site.monitor(workers=None).start()
    scrape_holding(direct, 100)
    direct.kill()

    site.send(messages(draw_scores(200)))  # the first batches hold records that were counted, and some that were not
    site.worker().start()
    relayed = site.monitor().start()
    assert bypassed(scrape_holding(relayed, 300)) == 200
    site.send(messages(draw_scores(400)))
    assert bypassed(scrape_holding(relayed, 700)) == 200
    relayed.kill()

    site.send(messages(draw_scores(800)))
    both = {name: model(site.topic) for name in ("fraud", "added")}
    relayed = site.monitor(models=both).start()
    assert in_window(scrape_holding(relayed, 3000), model="added") == 1500
    relayed.kill()

    site.send(messages(draw_scores(10)))
    assert in_window(scrape_holding(site.monitor(models=both, workers=None).start(), 3020), model="added") == 1510


def test_rows_decoded_under_other_settings_never_count(site):
    scores = draw_scores(600)
    sent = [{"score": score, "p": 1 - score} for score in scores]
    site.send(sent[:400])
    odd = site.worker(models={"fraud": model(site.topic, fields={"score": "p"})}).launch()
    monitor = site.monitor().start()
    scrape = scrape_holding(monitor, 400)
    assert (bypassed(scrape), scrape.value("cbpe_workers_mismatch")) == (400, 1) and "other settings" in monitor.log

    assert odd.stop() == 0
    site.worker().launch()
    site.send(sent[400:])
    scrape = scrape_holding(monitor, 600)
    assert (bypassed(scrape), scrape.value("cbpe_workers_mismatch")) == (400, 0)
    assert_estimates(scrape, expected_metrics(scores))


def test_a_worker_waits_for_kafka_but_not_for_a_missing_topic(site):
    site.send(messages(draw_scores(100)))
    with site.broker.proxy() as network:
        network.drop()
        workers = []
        for batches in site.batches, "missing":
            (folder := site.folder / batches).mkdir()
            Monitor.from_config(folder, network.address, {"fraud": model(site.topic)}, workers={"topic": batches})
            workers.append(site.stack.enter_context(Worker(folder / "monitor.toml", folder)).launch())
        sound, mistaken = workers
        sound.wait_for(lambda: "waiting for Kafka" in sound.log)
        time.sleep(cluster.PATIENCE_S)
        assert (sound.status("/healthz"), sound.status("/readyz")) == (200, 503)
        network.mend()
        sound.wait_for(lambda: sound.passed_on() == 100)
        assert mistaken.exit_code() == 2 and "'missing'" in mistaken.log


def test_deleted_records_and_topics_made_again(site):
    broker, worker, monitor = site.broker, site.worker().launch(), site.monitor().start()
    site.send(messages(draw_scores(100)))
    scrape_holding(monitor, 100)
    assert worker.stop() == 0
    site.send(messages(draw_scores(100)))
    broker.delete_records(site.topic, 0, 80)
    worker.launch()
    scrape = scrape_holding(monitor, 170)
    assert scrape.value("cbpe_kafka_lost_records_total") == 30 and scrape.samples("cbpe_window_gap_seconds")

    for topic, partitions in (site.topic, 2), (site.batches, 1):
        counted = in_window(monitor.scrape())
        broker.delete_topic(topic)
        monitor.scrape_when(lambda scrape: scrape.value("cbpe_stale"))
        broker.create_topic(partitions, topic)
        site.send(messages(draw_scores(500)))
        scrape_holding(monitor, counted + 500)
    assert "Traceback" not in worker.log + monitor.log


def test_a_small_limit_a_missing_letter_topic_and_a_registry_outage_lose_nothing(site):
    site.batches = site.broker.create_topic(config={"max.message.bytes": 300_000})
    with local_registry() as registry:
        settings = {"registry": {"url": registry.url}, "dead_letters": "missing"}
        site.send([*messages(draw_scores(100_000)), "{"])
        worker, monitor = site.worker(**settings).launch(), site.monitor(**settings).start()
        assert bypassed(scrape_holding(monitor, 100_000)) == 0 and "too large" in worker.log
        worker.scrape_when(lambda scrape: scrape.value("cbpe_dead_letters_total", outcome="failed"))

        body, _ = registry.avro({"type": "record", "name": "P", "fields": [{"name": "score", "type": "double"}]})(
            {"score": 0.5}
        )
        registry.failure = 503, {}
        site.send([body] * 10)
        monitor.scrape_when(lambda scrape: scrape.value("cbpe_stale") and lag(scrape) == 10)
        registry.failure = None
        assert rejected(scrape_holding(monitor, 100_010)) == 1


def test_a_partition_that_waits_gets_its_batches_later_and_holds_up_no_other(site):
    worker, bookmark, records = site.worker().launch(), Bookmark(site.topic), Counter()
    source = RelayedSource(site.broker.client_properties, {site.topic: set()}, site.batches, threading.Event(), False)

    def read(waiting):
        source.steer({(site.topic, number) for number in waiting})
        assert not source.poll()
        for batch in source.poll_batches():
            records[batch.number] += batch.records
        return records

    with closing(source):
        source.attach(bookmark, 3_600_000, site.topic)
        for waiting, due in ([0], {1: 10}), ([1], {0: 20, 1: 10}), ([], {0: 30, 1: 30}):
            site.send(messages(draw_scores(20)))
            worker.wait_for(lambda waiting=waiting, due=due: read(waiting) == due)


def test_a_missing_batch_topic_is_named(site):
    site.batches = "no-such-batches"
    for each in [site.worker().launch(), site.monitor().launch()]:
        assert each.exit_code() == 2 and "no-such-batches" in each.log and "Traceback" not in each.log


def test_usable_and_unusable_batches_by_turns_give_each_record_once(site):
    site.broker.send(site.topic, [str(number) for number in range(40)], partition=0)
    source = RelayedSource(
        site.broker.client_properties, {site.topic: {"ours"}}, site.batches, threading.Event(), False
    )
    ranges = [
        (5, 10, "ours"),
        (10, 15, "theirs"),
        (15, 20, "ours"),
        (20, 25, "theirs"),
        (5, 10, "ours"),
        (22, 30, "ours"),
    ]
    written = [
        Batch(
            site.topic, "", 0, start, Position(end), records=end - start, first=Position(start), shares={key: NOTHING}
        )
        for start, end, key in [*ranges, (30, 35, "ours")]
    ]
    site.broker.send(site.batches, [b"noise", *(each.to_bytes() for each in written)])
    own, relayed, deadline_s = [], [], time.monotonic() + PATIENCE_S

    with closing(source):
        source.attach(Bookmark(site.topic), 3_600_000, site.topic)
        while source.positions[site.topic, 0].offset < 35 and time.monotonic() < deadline_s:
            source.steer()
            own += [each.offset() for fetched in source.poll() for each in fetched.messages]
            relayed += [offset for each in source.poll_batches() for offset in range(each.start, each.end.offset)]

    assert relayed == [*range(5, 10), *range(15, 20), *range(30, 35)]
    assert sorted(own + relayed) == list(range(35))
