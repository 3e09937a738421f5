from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.harness.broker import Broker
from tests.harness.monitor import Monitor

pytest.register_assert_rewrite("tests.kafka.events")

# The same examples on every run. `--hypothesis-profile thorough` searches further, and at random.
settings.register_profile("quick", max_examples=30, derandomize=True, database=None, deadline=None)
settings.register_profile("thorough", max_examples=1000, derandomize=False, deadline=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "packaging: installs the project afresh; run by `make test-packaging`")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Each test process has its own, so a test may stop it as long as it starts it again."""
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.start()


@pytest.fixture
def topic(broker):
    return broker.create_topic()


@pytest.fixture
def start_monitor(broker, tmp_path):
    """Runs the command on the given models' settings until the test ends."""
    with ExitStack() as running:

        def start(kafka=None, **models):
            return running.enter_context(Monitor.from_config(tmp_path, broker.address, models, kafka)).start()

        yield start
