"""A worker's batches give the monitor just what it would have decoded itself."""

import dataclasses

import numpy as np
import pytest

from consumers.kafka.seeker import Position
from consumers.share import share_of
from consumers.workers.batch import Batch, UnreadableBatch, fingerprint, packed, unpacked
from consumers.workers.member import Stretch
from consumers.workers.packer import Packer
from monitor.decoders import Decoders
from tests.messages import RECORD_MS, batch, config_of, message

EVERYTHING = {
    "predictions": {"filter": {"kind": "p"}, "weight": "w", "prediction": "said", "label": "known"},
    "labels": {"filter": {"kind": "l"}},
    "segments": ["shop"],
    "features": ["age", "shop"],
}


def records(count, seed=0):
    random = np.random.default_rng(seed)

    def draw(number):
        fields = {"id": number, "kind": random.choice([*"ppplx"]), "score": random.uniform(0, 1.1), "w": 2.5}
        fields |= {"label": 1, "said": number % 2, "known": [0, 1, "?"][number % 3], "version": f"v{number % 2}"}
        fields |= {"shop": f"é{number % 300}", "age": random.normal(), "timestamp": RECORD_MS - number**3}
        return b"\xff{" if number % 17 == 16 else fields

    return [message(draw(number), offset=2 * number) for number in range(count)]


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if dataclasses.is_dataclass(value):
        return {name: plain(each) for name, each in vars(value).items()}
    return [plain(each) for each in value] if isinstance(value, tuple | list) else value


def batches_of(messages, most_bytes, **model):
    decoders = Decoders.of_all_models(config_of(fraud=model))
    stretch = Stretch(("topic", 0), "id", Position(0), messages[-1].offset() + 5, messages)
    parcels = list(Packer(decoders.readers, decoders.decode, True).pack(stretch, 0, most_bytes))
    assert all(len(parcel.data) <= most_bytes for parcel in parcels)
    return decoders.readers["topic"], [Batch.from_bytes(parcel.data) for parcel in parcels]


@pytest.mark.parametrize("count", [1, 2, 17, 1000])
def test_a_share_comes_back_as_it_was(count):
    decoders, fetched = Decoders.of_all_models(config_of(fraud=EVERYTHING)), batch(*records(count))
    for reader, decoded in decoders.decode(fetched).items():
        share = share_of(reader, decoded, fetched, explains=True)
        assert plain(unpacked(packed(share), reader)) == plain(share)


def test_batches_fit_the_limit_and_cover_every_offset_once():
    messages = records(2000)
    (reader, _), (whole,) = batches_of(messages, 10**6, **EVERYTHING)
    _, parts = batches_of(messages, 8000, **EVERYTHING)

    def scores(each):
        return unpacked(each.shares[fingerprint(reader)], reader).rows.scores.ravel().tolist()

    assert len(parts) > 5 and sum(part.records for part in parts) == 2000
    assert [part.start for part in parts] + [whole.end.offset] == [0] + [part.end.offset for part in parts]
    assert [score for part in parts for score in scores(part)] == scores(whole)


def test_a_record_too_large_for_any_batch_is_left_to_the_monitor():
    sent = [message({"p": [0.5] * size}, offset=offset) for offset, size in enumerate([1, 5000, 1])]
    _, parts = batches_of(sent, 8000, predictions={"score": "p[*]"})
    assert [(part.start, part.is_oversized, len(part.shares)) for part in parts] == [(0, 0, 1), (1, 1, 0), (2, 0, 1)]


def test_only_settings_of_decoding_change_a_fingerprint():
    def of(**settings):
        return fingerprint(Decoders.of_all_models(config_of(m={"predictions": {}} | settings)).readers["topic"][0])

    assert of() == of(threshold=0.9, windows=["7d"], refit=False)
    fields = [{"score": "p"}, {"scale": "logit"}, {"filter": {"a": 1}}, {"timezone": "Asia/Tokyo"}]
    others = [{"segments": ["a"]}, {"features": ["a"]}, {"positive": "yes"}, {"classes": [*"abc"]}]
    changes = [{}, *others, {"labels": {"topic": "other"}}, *({"predictions": each} for each in fields)]
    assert len({of(**each) for each in changes}) == len(changes)


def test_foreign_newer_and_damaged_records_are_refused():
    data = Batch("topic", "id", 0, 0, Position(1)).to_bytes()
    for bad, said in [(b"{}", "no worker"), (data[:4] + b"\2" + data[5:], "format 2"), (data[:-1] + b"x", "damaged")]:
        with pytest.raises(UnreadableBatch, match=said):
            Batch.from_bytes(bad)
