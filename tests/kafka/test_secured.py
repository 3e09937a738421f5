"""TLS, SCRAM and ACLs."""

import pytest
from confluent_kafka.admin import AclOperation, ResourceType

from tests.harness.monitor import Monitor
from tests.harness.secured import PASSWORD, SecuredBroker, self_signed
from tests.kafka.events import draw_scores, messages, model, scrape_holding

pytestmark = pytest.mark.kafka

WRONG_PASSWORD = "wrong-tiger-staple"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker.start()


def test_the_documented_acls_are_enough_over_tls_and_scram(broker, topic, tmp_path):
    rejects = broker.create_topic()
    broker.allow(AclOperation.READ, ResourceType.TOPIC, topic)
    broker.allow(AclOperation.WRITE, ResourceType.TOPIC, rejects)
    broker.send(topic, [*messages(draw_scores(100)), b"bad"])
    models = {"fraud": model(topic)}

    with Monitor.from_config(tmp_path, None, models, broker.login, dead_letters=rejects) as monitor:
        scrape = scrape_holding(monitor.start(), 100)
        status_page = monitor._get("/status")[1]

    assert [record.value() for record in broker.records(rejects)] == [b"bad"]
    assert PASSWORD not in monitor.log + scrape.text + status_page


MISTAKES = {
    "wrong password": ({"sasl.password": WRONG_PASSWORD}, "the login was refused"),
    "wrong mechanism": ({"sasl.mechanism": "PLAIN"}, "no such login"),
    "untrusted certificate": ({"ssl.ca.location": "stranger.crt"}, "certificate is not trusted"),
    "no TLS": ({"security.protocol": "SASL_PLAINTEXT"}, "expects TLS"),
    "no TLS and no login": ({"security.protocol": "PLAINTEXT"}, "expects TLS"),
    "no ACL": ({}, "authorization failed"),
}


@pytest.mark.parametrize(("mistake", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_in_one_line_with_no_password(broker, topic, tmp_path, mistake, cause):
    self_signed(tmp_path, "stranger")

    with Monitor.from_config(tmp_path, None, {"fraud": model(topic)}, broker.login | mistake).launch() as monitor:
        assert monitor.exit_code() > 0

    (line,) = monitor.log.splitlines()
    assert cause in line and broker.secured_address in line
    assert PASSWORD not in line and WRONG_PASSWORD not in line
