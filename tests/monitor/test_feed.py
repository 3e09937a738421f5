"""A model's share of a topic: its filter, its route, its time and its join of batches."""

from unittest.mock import patch

import numpy as np
import pytest

from consumers.decoding.json_payload import JsonPayloads
from consumers.kafka.seeker import Position
from consumers.kafka.source import Progress
from consumers.registry.client import Registry, RegistryUnavailable
from core.labels.join import Index
from core.labels.rejoin import keys_of
from monitor.calibration.references import schema_of
from monitor.decoders import Decoders
from monitor.running.feed import feeds_of
from tests.harness.registry import local_registry
from tests.messages import RECORD_MS, batch, config_of, message

GOOD, BAD = {"score": 0.5}, b"bad"
ROUTED = {"predictions": {"route": "model"}}
AVRO = {"type": "record", "name": "P", "fields": [{"name": "p", "type": {"type": "array", "items": "float"}}]}


def feeds(registry=None, **models):
    config = config_of(registry, **models)
    decoders = Decoders(config, Registry(config.registry, patience_s=5))
    pairs = [feeds_of(name, config, schema_of(model), decoders) for name, model in config.models.items()]
    return [feed for pair in pairs for feed in pair if feed]


def by_partition(*values, time_ms=RECORD_MS):
    return batch(*(message(value, partition=number, time_ms=time_ms) for number, value in enumerate(values)))


def test_bad_records_hold_time_back_only_as_a_backlog():
    (feed,) = feeds(fraud={"predictions": {}})

    feed.decode(by_partition(GOOD, BAD, BAD))
    feed.follow(Progress(behind={2}, flowing={0, 1}))
    assert feed.lagging == {0, 2}

    feed.decode(by_partition(GOOD, GOOD))
    feed.follow(Progress(flowing={0, 1, 2}))
    assert feed.lagging == {0, 1}


def test_routed_models_each_get_what_they_would_alone_from_one_parse():
    random, settings = np.random.default_rng(0), {"route": "model", "score": "p[*]"}
    models = {f"m{n}": {"predictions": settings, "segments": ["shop"] * (n % 2)} for n in range(6)}
    models["also"] = {"predictions": settings | {"served_as": "m1", "filter": {"shop": ["a", "b"]}}}
    sent = [
        {
            "model": f"m{random.integers(7)}",
            "shop": random.choice([*"abc"]),
            "p": random.uniform(0, 1.1, random.integers(4)).tolist(),
        }
        for _ in range(300)
    ]
    fetched = batch(*sent)
    with patch.object(JsonPayloads, "read", autospec=True, side_effect=JsonPayloads.read) as parse:
        shares = [(feed, feed.decode(fetched)) for feed in feeds(**models)]
    assert parse.call_count == 1
    for feed, checked in shares:
        name, shops = ("m1", "ab") if feed.model == "also" else (feed.model, "abc")
        ours = {place: each["p"] for place, each in enumerate(sent) if each["model"] == name and each["shop"] in shops}
        scores = [score for each in ours.values() for score in each]
        assert checked.rows.scores.ravel().tolist() == [score for score in scores if score <= 1]
        assert (feed.rejected.total(), feed.filtered) == (sum(score > 1 for score in scores), len(sent) - len(ours))
        assert [place for place, *_ in feed.rejects(fetched)] == [n for n, p in ours.items() if max(p, default=0) > 1]


def test_a_message_too_broken_to_route_is_rejected_but_withholds_no_estimate():
    (feed,) = feeds(fraud={"predictions": {"route": "model", "filter": {"$headers.kind": "score"}}})
    ours, others = {"kind": "score"}, {"kind": "request"}
    fetched = batch(
        message(GOOD | {"model": "fraud"}, ours), message(BAD, ours), message(BAD, others), message(None, ours)
    )
    assert len(feed.decode(fetched).rows) == 1
    assert (feed.rejected, feed.filtered) == ({"malformed": 1}, 2)
    assert [reject[:2] for reject in feed.rejects(fetched)] == [(1, "malformed")]


def test_a_filter_that_matches_nothing_says_what_it_saw(caplog):
    (feed,) = feeds(fraud=ROUTED)
    feed.decode(batch({"model": "fraud-v2"}, {"model": "fraud-v2"}, {}))
    assert (
        "all 3 messages of topic were filtered out: model is 'fraud-v2' or missing, and not 'fraud'" in feed.unmatched
    )
    assert feed.unmatched in caplog.text
    assert not feed.rejected

    feed.decode(batch(GOOD | {"model": "fraud"}))
    assert feed.unmatched is None


def test_others_messages_move_time_on_but_keep_our_events_delay():
    (feed,) = feeds(fraud=ROUTED)
    other, event_ms = {"model": "other", "timestamp": RECORD_MS}, RECORD_MS - 600_000
    feed.decode(by_partition(other, other))
    feed.follow(Progress(flowing={0, 1}))
    assert (feed.clock.newest_ms, feed.lagging) == ({}, set())

    feed.decode(by_partition(GOOD | {"model": "fraud", "timestamp": event_ms}, other))
    for _ in range(3):
        feed.decode(by_partition(other, other, time_ms=RECORD_MS + 30_000))
    assert feed.clock.newest_ms == {0: event_ms + 30_000, 1: event_ms + 30_000}


def test_a_model_that_is_ahead_of_the_source_skips_what_it_has_read():
    behind, ahead = feeds(a={"predictions": {}}, b={"predictions": {}})
    ahead.bookmark.held = {0: Position(2)}
    fetched = batch(*(message(value, offset=n) for n, value in enumerate([BAD, {"score": 0.1}, {"score": 0.2}, BAD])))
    assert [feed.decode(fetched).rows.scores.ravel().tolist() for feed in (behind, ahead)] == [[0.1, 0.2], [0.2]]
    assert (behind.rejected.total(), ahead.rejected.total(), ahead.filtered) == (2, 1, 0)
    assert [place for place, *_ in ahead.rejects(fetched)] == [3]


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"label": "truth[*]"}, [{"truth": [0, 1, 1]}]),
        ({"label": "truth", "index": "row"}, [{"truth": 1, "row": 2}, {"truth": 0}, {"truth": 1, "row": "1"}]),
        (
            {"label": "all[*].y", "index": "all[*].i"},
            [{"all": [{"y": y, "i": i} for i, y in ((1, 1), (2, 1), (0, 0))]}],
        ),
    ],
)
def test_a_batchs_labels_join_by_id_and_index_on_a_shared_topic(settings, sent):
    of_predictions, of_labels = {"score": "p[*]", "filter": {"kind": "score"}}, {"filter": {"kind": "truth"}} | settings
    predictions, labels = feeds(fraud={"predictions": of_predictions, "labels": of_labels})
    scored = {"kind": "score", "id": 7, "p": [0.5, 0.5, 0.5]}
    fetched = batch(scored, scored, *(each | {"kind": "truth", "id": "7"} for each in sent))
    index, found = Index(keys_of(predictions.decode(fetched).rows)), labels.decode(fetched).rows
    matches = index.match(found, 1000)
    assert sorted(index.repeats) == [3, 4, 5]  # the message sent again, and not the equal rows within it
    assert dict(zip(matches.predictions, found.values[matches.labels], strict=True)) == {0: 0, 1: 1, 2: 1}


def test_rows_with_ids_of_their_own_join_by_those_alone():
    model = {"predictions": {"score": "all[*].p", "id": "all[*].id"}, "labels": {"topic": "other"}}
    scored = batch({"all": [{"id": "a", "p": 0.1}, {"id": "b", "p": 0.2}]}, {"all": [{"id": "b", "p": 0.2}]})
    first, second, again = feeds(fraud=model)[0].decode(scored).rows.ids
    assert first != second == again


def test_a_registry_outage_changes_nothing_and_framed_records_mix_with_json():
    with local_registry() as server:
        framed = [message(*server.avro(AVRO, in_header=place)({"p": [0.7, 0.2]})) for place in (False, True)]
        for sent in ([{"p": [0.1]}, BAD, *framed], [*framed, BAD, {"p": [0.1]}]):
            settings = {"fraud": {"predictions": {"score": "p[*]"}}}
            (feed,), (later,) = (feeds({"url": server.url}, **settings) for _ in range(2))
            server.failure = (503, "")
            with pytest.raises(RegistryUnavailable):
                feed.decode(batch(*sent))
            assert (feed.rejected, feed.taken, feed.clock.newest_ms) == ({}, 0, {})

            server.failure = None
            assert sorted(later.decode(batch(*sent)).rows.scores.ravel()) == [0.1, 0.2, 0.2, 0.7, 0.7]
            assert later.rejected == {"malformed": 1}


def test_meaning_changes_with_what_is_counted():
    def meaning(**settings):
        return feeds(fraud={"predictions": settings})[0].meaning

    assert meaning() == meaning(id="other")
    assert all(
        meaning() != meaning(**each) for each in ({"scale": "logit"}, {"route": "model"}, {"timezone": "Asia/Tokyo"})
    )
