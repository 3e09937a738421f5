"""The short form of `make chaos`."""

import pytest

from tests.chaos.trial import Size, Trial

pytestmark = pytest.mark.kafka


def test_kills_and_outages_change_no_count(broker, tmp_path):
    Trial(broker, tmp_path, Size(kills=8, restarts=1, cuts=1, incidents=1, rate=1000), seed=1).run()
