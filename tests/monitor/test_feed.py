from unittest.mock import Mock

import numpy as np

from consumers.fetched import Fetched
from consumers.json_decoder import JsonDecoder
from consumers.kafka import Progress
from consumers.validation import check
from monitor.config import Model
from monitor.feed import Feed
from monitor.references import schema_of

GOOD, BAD = b'{"score": 0.5}', b"bad"


def batch(*values):
    """One record from each partition."""
    answers = {"key.return_value": None, "offset.return_value": 0}
    messages = [Mock(**answers, **{"value.return_value": value}) for value in values]
    fetched = Mock(Fetched, messages=messages, partitions=np.arange(len(values)))
    fetched.values.return_value = list(values)
    fetched.keys.return_value = [None] * len(values)
    fetched.times_ms.return_value = np.full(len(values), 1_700_000_000_000)
    return fetched


def test_bad_records_hold_time_back_only_as_a_backlog():
    schema = schema_of(Model())
    feed = Feed("fraud", "scores", JsonDecoder(schema.paths, schema.score_paths), schema, check)

    feed.decode(batch(GOOD, BAD, BAD))
    feed.follow(Progress(behind={2}, flowing={0, 1}))
    assert feed.lagging == {0, 2}

    feed.decode(batch(GOOD, GOOD))
    feed.follow(Progress(flowing={0, 1, 2}))
    assert feed.lagging == {0, 1}
