"""One Apache Kafka node, run from the jars that `make kafka` fetches."""

import json
import uuid
from pathlib import Path

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.harness.process import PATIENCE_S, Process, accepts_connections, free_address

JARS = Path(__file__).parents[2] / ".cache" / "kafka"
# The quick compiler and the simple collector start sooner, and leave the cores to what is being measured.
JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JARS}/*"]
CLUSTER_ID = "cbpeMonitorTestBrokerA"
PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{address},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{address}
log.dirs={folder}/data
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
"""


class Broker(Process):
    def __init__(self, folder):
        if not JARS.is_dir():
            raise FileNotFoundError("Apache Kafka is missing: run `make kafka`")
        self.address = free_address()
        properties = folder / "server.properties"
        properties.write_text(PROPERTIES.format(address=self.address, controller=free_address(), folder=folder))
        format_storage = [*JAVA, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties]
        formatter = Process(format_storage, folder / "format.log").launch()
        assert formatter.exit_code() == 0, formatter.log
        super().__init__([*JAVA, "kafka.Kafka", properties], folder / "kafka.log")

    def start(self):
        """Serve, on the same address and with the same data as before any `stop()`."""
        self.launch().wait_for(lambda: accepts_connections(self.address))
        self._admin = AdminClient(self.client_properties)
        self.wait_for(lambda: self._admin.list_topics(timeout=PATIENCE_S).brokers)
        return self

    @property
    def client_properties(self):
        return {"bootstrap.servers": self.address, "log_level": 2}  # retries during a restart are no news

    def create_topic(self, partitions=1, name=None):
        name = name or f"predictions-{uuid.uuid4().hex[:8]}"
        self._admin.create_topics([NewTopic(name, partitions)])[name].result()
        self._wait_for_leaders(name, partitions)
        return name

    def grow_topic(self, topic, partitions):
        self._admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self._wait_for_leaders(topic, partitions)

    def delete_topic(self, topic):
        self._admin.delete_topics([topic])[topic].result()

    def delete_records(self, topic, partition, before_offset):
        """Move the start of the log forward, as retention does."""
        (deletion,) = self._admin.delete_records([TopicPartition(topic, partition, before_offset)]).values()
        deletion.result()

    def producer(self, **properties):
        # Idempotence keeps a retry from writing twice, which would spoil every exact count.
        return Producer(self.client_properties | {"enable.idempotence": True, "retry.backoff.ms": 20} | properties)

    def send(self, topic, messages, **record_options):
        """Deliver all of `messages` before returning."""
        deliver(self.producer(), topic, messages, **record_options)

    def _wait_for_leaders(self, topic, partitions):
        def leaders():
            found = self._admin.list_topics(topic, timeout=PATIENCE_S).topics[topic].partitions
            return sum(partition.leader >= 0 for partition in found.values())

        self.wait_for(lambda: leaders() == partitions)


def deliver(producer, topic, messages, **record_options):
    """Send dictionaries as JSON and anything else as it is. Fails unless the broker took every one."""
    errors = []
    for message in messages:
        value = json.dumps(message) if isinstance(message, dict) else message
        producer.produce(topic, value, on_delivery=lambda error, _: error and errors.append(error), **record_options)
    undelivered = producer.flush(PATIENCE_S)
    assert not undelivered and not errors, f"{undelivered} undelivered, errors: {errors[:1]}"
