from functools import partial

import pytest

from tests.simulation import draw_stream, replayed


@pytest.fixture
def run(tmp_path):
    return partial(replayed, tmp_path)


@pytest.fixture(scope="session")
def reference():
    return draw_stream(12, 500, seed=99, first_hour=-12)
