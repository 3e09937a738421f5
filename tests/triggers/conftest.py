from contextlib import ExitStack, closing

import pytest

from tests.triggers.receiver import Receiver


@pytest.fixture
def receiver():
    with ExitStack() as stack:
        yield lambda *answer, **tls: stack.enter_context(closing(Receiver(*answer, **tls)))
