import signal

import pytest

from consumers.kafka.dead_letters import DeadLetters, letters_of
from consumers.kafka.fetched import Fetched
from core.errors import InputError
from tests.harness.monitor import Monitor
from tests.kafka.events import draw_scores, in_window, lag, messages, model, rejected, scrape_holding
from tests.monitor.test_saved import running

pytestmark = pytest.mark.kafka


def letters(scrape, outcome):
    return scrape.value("cbpe_dead_letters_total", model="fraud", outcome=outcome)


def test_rejects_arrive_whole_once_there_is_a_topic_and_a_crash_loses_none(broker, topic, tmp_path):
    dead = f"{topic}-dead"
    with Monitor.from_config(tmp_path, broker.address, {"fraud": model(topic)}, dead_letters=dead) as monitor:
        monitor.start()
        broker.send(topic, [b"no topic yet", *messages(draw_scores(100))])
        scrape_holding(monitor, 100)
        assert letters(monitor.scrape_when(lambda scrape: letters(scrape, "failed") == 1), "sent") == 0

        broker.create_topic(name=dead)
        monitor.stop()
        monitor.start()
        options = {"key": b"\xff", "headers": [("trace", b"1"), ("trace", None)], "timestamp": 1_700_000_000_000}
        broker.send(topic, [b'{"score": 7}'], **options)
        broker.send(topic, [b"\x80 %d" % number for number in range(3000)])
        monitor.scrape_when(lambda scrape: rejected(scrape) == 3002)  # counters show only what is committed
        monitor.stop(signal.SIGKILL)

    first, *others = broker.records(dead)
    assert [record.value() for record in others] == [b"\x80 %d" % number for number in range(3000)]
    assert (first.key(), first.value(), first.headers()[:2]) == (b"\xff", b'{"score": 7}', options["headers"])
    ours = {name.removeprefix("cbpe."): value.decode() for name, value in first.headers()[2:]}
    assert "7" in ours.pop("fault") and "score" in ours.pop("reason")
    assert ours == {"model": "fraud", "topic": topic, "partition": "0", "offset": "101", "timestamp": "1700000000000"}


def test_reading_pauses_while_letters_pile_up_and_a_crash_loses_none(broker, topic, tmp_path, tmp_path_factory):
    dead, bad = f"{topic}-dead", [b"%d" % number + bytes(500_000) for number in range(70)]  # 35 MB
    monitor = Monitor.from_config(tmp_path, broker.address, {"fraud": model(topic, ["5s", "1h"])}, dead_letters=dead)
    with monitor.start(), broker.second(tmp_path_factory.mktemp("second")) as second:
        second.start().wait_for(lambda: len(broker.admin.list_topics().brokers) == 2)
        broker.create_topic(name=dead, replica_assignment=[[2]])
        second.stop()
        broker.send(topic, [*messages(draw_scores(100)), *bad])
        monitor.scrape_when(lambda scrape: rejected(scrape) >= 68)  # as many as fill 32 MiB
        broker.send(topic, messages(draw_scores(50)))
        assert in_window(monitor.scrape_when(lambda scrape: lag(scrape) and scrape.value("cbpe_stale"))) == 100

        monitor.kill()
        second.start()
        scrape_holding(monitor.start(), 150)
        assert rejected(monitor.scrape_when(lambda scrape: letters(scrape, "sent") >= 70)) == 70
        assert [record.value() for record in broker.records(dead)] == bad
        broker.delete_topic(dead)
        second.stop()  # so that no later topic is placed on it


@pytest.fixture
def batch(broker, topic):
    broker.send(topic, [b"small", bytes(500_000)])
    return Fetched.of(topic, broker.records(topic))


def test_a_barrier_waits_for_the_broker_and_a_record_that_is_too_big_fails_alone(broker, batch):
    dead = broker.create_topic(config={"max.message.bytes": 100_000})
    sender = DeadLetters(broker.client_properties, dead, [batch.topic])

    sender.send("m", batch, [(0, "malformed", ""), (1, "malformed", ""), (0, "malformed", "\ud800" * 10**6)])
    sender.barrier()()

    assert (sender.sent["m"], sender.failed["m"], len(broker.records(dead))) == (2, 1, 2)


def test_a_topic_that_is_made_later_is_found(broker, batch):
    sender = DeadLetters(broker.client_properties, dead := f"{batch.topic}-dead", [batch.topic])

    def is_sent():
        sender.send("m", batch, [(0, "malformed", "")])
        sender.barrier()()
        return sender.sent["m"]

    assert not is_sent()
    broker.create_topic(name=dead)
    broker.wait_for(is_sent)


def test_letters_outwait_an_outage_and_too_many_ask_for_a_pause(broker, batch):
    with broker.proxy() as network:
        network.drop()
        sender = DeadLetters({"bootstrap.servers": network.address}, broker.create_topic(), [], patience_s=0.5)
        sender.send("m", batch, [(1, "malformed", "")] * 70)  # 35 MB
        sender.barrier()()
        assert sender.is_full and sender.is_stalled

        network.mend()
        broker.wait_for(lambda: sender.poll() or sender.sent["m"] == 70)
        assert not (sender.is_full or sender.is_stalled or sender.failed)


def test_letters_that_cannot_leave_are_stored_with_their_offsets(broker, batch, tmp_path):
    dead, rejects = broker.create_topic(), [(0, "malformed", "why"), (1, "malformed", "")]
    with broker.proxy() as network:
        network.drop()
        cut_off = DeadLetters({"bootstrap.servers": network.address}, dead, [], patience_s=0.5)
        with running(tmp_path, letters=cut_off):
            cut_off.send("fraud", batch, rejects)
        cut_off.give_up()  # as the end of its process would
        assert cut_off.failed["fraud"] == 2
    for _ in range(2):  # the second start has none left to send
        with running(tmp_path, letters=DeadLetters(broker.client_properties, dead, [])):
            pass
    found = [{"value": each.value(), "key": each.key(), "headers": each.headers()} for each in broker.records(dead)]
    assert found == list(letters_of("fraud", batch, rejects))


def test_it_cannot_be_a_topic_that_is_read(broker):
    with pytest.raises(InputError, match="reads that topic"):
        DeadLetters(broker.client_properties, "labels", ["predictions", "labels"])
