"""The outbox and real webhooks. The reference libraries of both standards judge what arrives."""

import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, closing

import msgspec
import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook, WebhookVerificationError

from core.errors import InputError
from monitor.config import build_config
from monitor.triggers import courier, outbox
from monitor.triggers.sender import Sender
from monitor.triggers.settings import TriggerSettings
from tests.harness.process import free_address
from tests.triggers.readings import reading
from tests.triggers.receiver import SECRET, wait_until

HOUR = 3_600_000


class Run:
    def __init__(self, parts=None, **webhooks):
        self.sender = Sender(msgspec.convert({"webhooks": webhooks}, TriggerSettings), {})
        self.outbox, self.couriers = self.sender.outbox("m", {}), self.sender.couriers
        self.outbox.restore(parts or {})

    def commit(self, *readings, time_ms=0):
        self.outbox.step(readings, time_ms, False)
        parts = self.outbox.stored()
        self.outbox.committed()
        return parts

    def drained(self, name):
        wait_until(lambda: not self.couriers[name].backlog()[0])
        return self.outbox.stored()

    def close(self):
        self.sender.close()


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(courier, "FIRST_WAIT_S", 0.005)
    with ExitStack() as stack:
        yield lambda *parts, **webhooks: stack.enter_context(closing(Run(*parts, **webhooks)))


def dead():
    return {"url": f"http://{free_address()}/hook?token=hidden", "secret": SECRET}


def kinds(events):
    return [(event["data"]["version"], event["type"].rpartition(".")[2]) for event in events]


@pytest.mark.parametrize("version", ["v1", "", 'é "x"\n/<b>'])
def test_a_request_is_a_signed_cloud_event(start, receiver, version):
    hook = receiver()
    run = start(ci=hook.settings | {"headers": {"Authorization": "Bearer abc"}})
    run.commit(reading(version=version))
    run.drained("ci")

    ((path, headers, body, _),) = hook.requests
    assert (path, headers["Authorization"]) == ("/hook?token=hidden", "Bearer abc")
    assert Webhook(SECRET).verify(body, headers)["id"] == headers["webhook-id"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body + b" ", headers)
    event = from_http_event(HTTPMessage(headers, body))
    assert (event.get_type(), event.get_data()["version"]) == ("cbpe.retrain.fired", version)


def test_only_what_has_been_committed_leaves(start):
    run = start(ci=dead())
    run.outbox.step([reading()], 0, False)
    run.outbox.stored()
    run.outbox.step([reading("ok")], 1, False)
    assert (run.couriers["ci"].backlog()[0], run.outbox.counts["fired"]) == (0, 0)

    run.outbox.committed()
    assert (run.couriers["ci"].backlog()[0], run.outbox.counts) == (1, {"fired": 1, "cleared": 0})
    assert run.outbox.awaits_commit


def test_a_refused_event_holds_up_only_its_own_version_and_destination(start, receiver):
    picky, good = receiver(lambda event: (400 if event["subject"] == "v1" else 204, {})), receiver()
    run = start(picky=picky.settings, good=good.settings, dead=dead())
    run.commit(reading(), reading(version="v2"))
    run.commit()
    run.drained("good")
    wait_until(lambda: len(picky.accepted) == 2 and run.couriers["picky"].failures > 2)

    picky.answer = good.answer
    run.drained("picky")
    assert kinds(picky.accepted) == [("v2", "fired"), ("v2", "cleared"), ("v1", "fired"), ("v1", "cleared")]
    assert len({request.body for request in picky.requests}) == len(good.requests) == 4
    assert run.couriers["dead"].backlog()[0] == 4


def test_a_hanging_webhook_delays_no_other_and_is_tried_again(start, receiver):
    may_answer = threading.Event()
    slow, good = receiver(lambda event: may_answer.wait() and (204, {})), receiver()
    run = start(slow=slow.settings | {"timeout": "1s"}, good=good.settings)
    run.commit(reading())
    run.drained("good")
    wait_until(lambda: run.couriers["slow"].failures)
    assert run.couriers["slow"].backlog()[1] >= 1

    may_answer.set()
    run.drained("slow")
    assert slow.accepted[-1] == good.accepted[0]


def test_a_redirect_is_not_followed_and_no_secret_is_logged_or_stored(start, receiver, caplog):
    elsewhere = receiver()
    run = start(moved=receiver(lambda event: (307, {"Location": elsewhere.settings["url"]})).settings, dead=dead())
    parts = run.commit(reading())
    wait_until(lambda: all(each.failures > 1 for each in run.couriers.values()))

    assert not elsewhere.requests
    assert "redirects are not followed" in caplog.text and "Connection refused" in caplog.text
    assert not any(text in caplog.text + repr(parts) for text in ("hidden", "127.0.0.1", SECRET[6:]))


def test_a_certificate_must_be_trusted(start, receiver, tmp_path, caplog, monkeypatch):
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out own.pem -subj /CN=own"
    command = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "own.pem", tmp_path / "key.pem")
    hook = receiver(tls=context)
    run = start(ci=hook.settings)
    run.commit(reading())
    wait_until(lambda: run.couriers["ci"].failures)
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text and not hook.requests

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    wait_until(lambda: hook.accepted)


def test_waits_double_up_to_a_cap_unless_the_receiver_asks_for_longer(start, receiver):
    run = start(busy=receiver(lambda event: (429, {"Retry-After": "600"})).settings)
    run.commit(reading())
    wait_until(lambda: run.couriers["busy"].failures)
    (lane,) = run.couriers["busy"]._lanes.values()
    assert lane.due_s - time.monotonic() > 400

    run.close()
    waits_s = []
    for _ in range(20):
        run.couriers["busy"]._put_off(lane, courier.DeliveryError("again"))
        waits_s.append(lane.wait_s)
    assert (waits_s[:3], waits_s[-1]) == ([0.01, 0.02, 0.04], courier.LONGEST_WAIT_S)


def test_a_restart_sends_the_same_events_to_only_those_that_lack_them(start, receiver):
    early, late, added = receiver(), receiver(), receiver()
    first = start(early=early.settings, late=dead())
    for hour in range(12):
        first.commit(reading("ok" if hour % 2 else "firing"), time_ms=hour * HOUR)
    parts = first.drained("early")

    second = start(parts, early=early.settings, late=late.settings, added=added.settings)
    parts = second.drained("late")

    assert late.accepted == early.accepted and kinds(late.accepted) == [("v1", "fired"), ("v1", "cleared")] * 6
    assert not added.requests and not any("outbox" in name for name in parts)
    assert second.outbox.counts == {"fired": 6, "cleared": 6}


def test_a_destination_that_is_removed_keeps_its_events_for_a_while(start, monkeypatch):
    parts = start(start(ci=dead()).commit(reading())).outbox.stored()
    assert start(parts, ci=dead()).couriers["ci"].backlog()[0] == 1

    monkeypatch.setattr(outbox, "KEPT_FOR_REMOVED_S", -1)
    assert start(start(parts).outbox.stored(), ci=dead()).couriers["ci"].backlog()[0] == 0


def test_the_first_destination_hears_of_an_incident_that_is_already_open(start):
    run = start(start().commit(reading()), ci=dead())
    run.commit(reading())
    assert run.outbox.counts["fired"] == 1


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        *(({"url": url}, "`url`") for url in ("hidden", "file:///hidden", "http://a:hidden@b", "http://a:hidden")),
        ({"url": "http://a/hidden x"}, "`url`"),
        ({"secret": "hidden"}, "`secret`"),
        ({"secret": "hidden phrase, which is long enough but is not in base64!"}, "`secret`"),
        ({"headers": {"A": "hidden\r\nB: c"}}, "`headers`"),
        ({"headers": {"Webhook-Id": "hidden"}}, "`headers`"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(wrong, said):
    with pytest.raises(InputError, match=said) as caught:
        build_config({"models": {"m": {}}, "triggers": {"webhooks": {"ci": dead() | wrong}}})
    assert "hidden" not in str(caught.value)
