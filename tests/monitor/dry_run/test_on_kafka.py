import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import AclOperation, ResourceType

from monitor.config import build_config
from monitor.dry_run.command import dry_run
from monitor.dry_run.sampling import Limits
from tests.harness.broker import Broker
from tests.harness.secured import SecuredBroker

pytestmark = pytest.mark.kafka


def test_nothing_is_committed_created_sent_or_stored(tmp_path, tmp_path_factory, capsys):
    with Broker(tmp_path_factory.mktemp("kafka"), {"auto.create.topics.enable": "true"}) as broker:
        scores, truth, letters = (broker.start().create_topic(3), broker.create_topic(), broker.create_topic())
        producer = broker.producer(**{"transactional.id": "scorer"})
        producer.init_transactions(60)
        for start, finish in (0, producer.commit_transaction), (1000, producer.abort_transaction):
            producer.begin_transaction()
            for n in range(start, start + 300):
                producer.produce(scores, f'{{"id": {n}, "score": {"0.3" if n % 100 else "7"}}}', partition=n % 3)
            producer.flush(60)
            finish(60)
        broker.send(truth, ({"id": n, "label": 1} for n in [*range(1, 31), *range(1001, 1011)]))
        model = {"assume_calibrated": True, "predictions": {"topic": scores}, "labels": {"topic": truth}}
        document = {"kafka": {"bootstrap.servers": broker.address}, "dead_letters": letters}
        config = build_config(document | {"triggers": {"topic": "absent"}, "models": {"churn": model}}, tmp_path)

        assert not dry_run(config, Limits(300, 10**6, 60), {})

        text = capsys.readouterr().out
        assert "triggers cannot be sent to topic 'absent'" in text and "1 problem" in text
        assert "297 rows read, 3 rejected" in text and "30 of 40 labels" in text
        topics = broker.admin.list_topics(timeout=60).topics
        assert {name for name in topics if not name.startswith("__")} == {scores, truth, letters}
        assert not broker.records(letters) and not list(tmp_path.iterdir())
        assert not broker.admin.list_consumer_groups().result().valid
        asked = [ConsumerGroupTopicPartitions("cbpe-monitor")]
        assert not broker.admin.list_consumer_group_offsets(asked)["cbpe-monitor"].result().topic_partitions


def test_a_secured_cluster_needs_only_the_right_to_read_the_topic(tmp_path, capsys):
    def check(**login):
        model = {"assume_calibrated": True, "predictions": {"topic": topic}}
        config = build_config({"kafka": broker.login | login, "models": {"churn": model}}, tmp_path)
        return dry_run(config, Limits(100, 100, 60), {}), capsys.readouterr().out

    with SecuredBroker(tmp_path) as broker:
        broker.start().send(topic := broker.create_topic(), [{"score": 0.3}] * 5)
        broker.allow(AclOperation.READ, ResourceType.TOPIC, topic)
        works, text = check(**{"sasl.password": "hunter2"})
        assert not works and "the login was refused" in text and "hunter2" not in text
        works, text = check()
        assert works and "5 rows read" in text, text
