"""One Apache Kafka node, run from the jars that `make kafka` fetches."""

import json
import uuid
from contextlib import closing
from itertools import takewhile
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.harness.process import PATIENCE_S, Process, accepts_connections, free_address
from tests.harness.proxy import Proxy

JARS = Path(__file__).parents[2] / ".cache" / "kafka"
# The quick compiler and the simple collector start sooner, and leave the cores to what is being measured.
JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JARS}/*"]
CLUSTER_ID = "cbpeMonitorTestBrokerA"
QUICK_FAILOVER = {"session.timeout.ms": 2000, "transaction.timeout.ms": 3000}  # for workers
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.cleaner.backoff.ms": 500,
    "broker.heartbeat.interval.ms": 300,  # a broker waits for a few of these to stop, and to start again
    "broker.session.timeout.ms": 6000,
}


class Broker(Process):
    def __init__(self, folder, settings=None, listeners=None, format_flags=()):
        """`listeners` gives the protocol, address and advertised address of any more, by name."""
        if not JARS.is_dir():
            raise FileNotFoundError("Apache Kafka is missing: run `make kafka`")
        self.address, self._controller = free_address(), free_address()
        self._behind_proxy, self._proxy_address = free_address(), free_address()
        listeners = {
            "PLAINTEXT": ("PLAINTEXT", self.address, self.address),
            "PROXIED": ("PLAINTEXT", self._behind_proxy, self._proxy_address),
        } | (listeners or {})
        properties = self._configure(folder, SETTINGS | (settings or {}), listeners)
        format_storage = [*JAVA, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties, *format_flags]
        formatter = Process(format_storage, folder / "format.log").launch()
        assert formatter.exit_code() == 0, formatter.log
        super().__init__([*JAVA, "kafka.Kafka", properties], folder / "kafka.log")

    def second(self, folder):
        """Another broker for this one's cluster, with node id 2."""
        voters = f"1@{self._controller}"
        return Broker(folder, {"process.roles": "broker", "node.id": 2, "controller.quorum.voters": voters})

    def proxy(self):
        """A client that starts at the proxy's address reaches this broker only through it. One may run at a time."""
        return Proxy(self._behind_proxy, self._proxy_address)

    def start(self):
        """Serve, on the same address and with the same data as before any `stop()`."""
        self.launch().wait_for(lambda: accepts_connections(self.address))
        self.admin = AdminClient(self.client_properties)
        self.wait_for(lambda: self.admin.list_topics(timeout=PATIENCE_S).brokers)
        return self

    @property
    def client_properties(self):
        return {"bootstrap.servers": self.address, "log_level": 2}  # retries during a restart are no news

    def create_topic(self, partitions=1, name=None, **options):
        name = name or f"predictions-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, **options)])[name].result()
        self._wait_for_leaders(name, partitions)
        return name

    def grow_topic(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self._wait_for_leaders(topic, partitions)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result()

    def delete_records(self, topic, partition, before_offset):
        """Move the start of the log forward, as retention does."""
        (deletion,) = self.admin.delete_records([TopicPartition(topic, partition, before_offset)]).values()
        deletion.result()

    def producer(self, **properties):
        # Idempotence keeps a retry from writing twice, which would spoil every exact count.
        return Producer(self.client_properties | {"enable.idempotence": True, "retry.backoff.ms": 20} | properties)

    def send(self, topic, messages, **record_options):
        """Deliver all of `messages` before returning."""
        deliver(self.producer(), topic, messages, **record_options)

    def partitions(self, topic):
        """Each one's leader and replicas, by number."""
        return self.admin.list_topics(topic, timeout=PATIENCE_S).topics[topic].partitions

    def records(self, topic, partition=0, isolation="read_committed"):
        """All that a partition holds."""
        reading = {"enable.auto.commit": False, "enable.partition.eof": True, "isolation.level": isolation}
        consumer = Consumer(self.client_properties | {"group.id": "tests"} | reading)
        with closing(consumer):
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
            return list(takewhile(lambda message: not message.error(), iter(lambda: consumer.poll(PATIENCE_S), None)))

    def _configure(self, folder, settings, listeners):
        bound = [f"{name}://{address}" for name, (_, address, _) in listeners.items()]
        if "controller" in settings["process.roles"]:
            bound.append(f"CONTROLLER://{self._controller}")
        protocols = [f"{name}:{protocol}" for name, (protocol, _, _) in listeners.items()]
        own = {
            "controller.quorum.voters": f"1@{self._controller}",
            "listeners": ",".join(bound),
            "advertised.listeners": ",".join(f"{name}://{address}" for name, (*_, address) in listeners.items()),
            "listener.security.protocol.map": ",".join([*protocols, "CONTROLLER:PLAINTEXT"]),
            "log.dirs": folder / "data",
        }
        path = folder / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in (own | settings).items()))
        return path

    def _wait_for_leaders(self, topic, partitions):
        self.wait_for(lambda: sum(each.leader >= 0 for each in self.partitions(topic).values()) == partitions)


def deliver(producer, topic, messages, **record_options):
    """Send dictionaries as JSON and anything else as it is. Fails unless the broker took every one."""
    errors = []
    for message in messages:
        value = json.dumps(message) if isinstance(message, dict) else message
        producer.produce(topic, value, on_delivery=lambda error, _: error and errors.append(error), **record_options)
    undelivered = producer.flush(PATIENCE_S)
    assert not undelivered and not errors, f"{undelivered} undelivered, errors: {errors[:1]}"
