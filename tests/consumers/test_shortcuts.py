"""A batch reads the same with every shortcut as with none."""

import struct
from collections import Counter
from random import Random

import pytest

from benchmarks.fuzz import mutated
from benchmarks.wire import Format, formats
from consumers import values, vectors
from consumers.decoding import json_payload, rows, vocabulary
from consumers.decoding.json_payload import JsonPayloads
from consumers.registry import inference
from monitor.decoders import Decoders
from tests.consumers.registry.protos import Response
from tests.harness.registry import local_registry
from tests.messages import batch, config_of, decoded, message

SHORTCUTS = {  # each one's owner, and what it gives where it does not apply
    "tensors_at": (rows, None),
    "_repeated": (JsonPayloads, ()),
    "lookalikes": (inference, []),
    "_of_whole_vectors": (vectors, None),
    "_of_alike": (vectors.Entries, None),
    "_has_few_odd": (values, False),
}
COUNT = 240


def outcome(messages, model):
    result = decoded(messages, **model)
    found = result.checked.rows
    columns = [getattr(found, name).tolist() for name in ("scores", "values", "ids", "times_ms") if name in vars(found)]
    return columns, result.checked.messages.tolist(), list(result.rejects())


def agree(messages, model, monkeypatch):
    """Gives the shortcuts that were taken."""
    taken = Counter()

    def watched(name, shortcut):
        def watch(*arguments):
            found = list(shortcut(*arguments)) if name == "lookalikes" else shortcut(*arguments)
            taken[name] += found is not None and (hasattr(found, "shape") or bool(found))
            return found

        return watch

    with monkeypatch.context() as patch:
        for name, (owner, _) in SHORTCUTS.items():
            patch.setattr(owner, name, watched(name, getattr(owner, name)))
        quick = outcome(messages, model)
        for name, (owner, nothing) in SHORTCUTS.items():
            patch.setattr(owner, name, lambda *_, nothing=nothing: nothing)
        assert quick == outcome(messages, model)
    return set(+taken)


def taken_in(of_format, monkeypatch, rounds=4):
    random, taken = Random(of_format.name), set()
    good = [of_format.sent(1000 + number, random.random()) for number in range(COUNT)]
    for turn in range(rounds):
        sent = good.copy()
        for place in [0][: turn % 2] + random.sample(range(COUNT), 2 * turn):  # the first message steers some
            sent[place] = mutated(*good[place], random)
        taken |= agree([message(*each) for each in sent], of_format.model, monkeypatch)
    return taken


def test_every_format_that_needs_no_registry(monkeypatch):
    with local_registry() as server:
        known = [each for each in formats(server) if not each.name.startswith(("Avro", "Protobuf", "JSON Schema"))]
    assert set().union(*(taken_in(each, monkeypatch) for each in known)) == set(SHORTCUTS)


@pytest.mark.parametrize("datatype", ["FP32", "FP64"])
@pytest.mark.parametrize("is_raw", [False, True])
def test_responses_with_ids_and_several_outputs(datatype, is_raw, monkeypatch):
    def make(number, score):
        scores, chosen = [1 - score, score, score, 1 - score], [int(score > 0.5), int(score <= 0.5)]
        response = Response(model_name="churn", id=f"r{number}")
        classes = response.outputs.add(name="predict", datatype="INT64", shape=[2, 1])
        tensor = response.outputs.add(name="predict_proba", datatype=datatype, shape=[2, 2])
        if is_raw:
            response.raw_output_contents.append(struct.pack("<2q", *chosen))
            response.raw_output_contents.append(struct.pack("<4f" if datatype == "FP32" else "<4d", *scores))
        else:
            classes.contents.int64_contents.extend(chosen)
            getattr(tensor.contents, f"{datatype.lower()}_contents").extend(scores)
        body = response.SerializeToString()
        return body.replace(b"r1007", b"r100\xff"), {"x-request-id": f"r{number}"}

    model = {"predictions": {"preset": "seldon2", "label": "output(predict)[*]"}}
    assert taken_in(Format(f"{datatype} {is_raw}", model, make), monkeypatch) >= {"lookalikes", "tensors_at"}


@pytest.mark.parametrize(
    "odd",
    [
        {"data": [0, 1]},
        {"data": [True, 0.0]},
        {"data": [0.5, None]},
        {"data": ["0.25", 0.75]},
        {"data": [[0.25, 0.75]]},
        {"data": [[0.25, 0.75], [0.5, 0.5]]},
        {"data": [0.25, 0.5]},
        {"data": [0.25, 0.5, 0.25], "shape": [1.5, 2]},
        {"data": [0.25, 0.5, 0.25], "shape": [1, 3]},
        {"data": [0.25, 0.75, 0.5, 0.5], "shape": [2, 2]},
        {"data": [], "shape": [0, 2]},
        {"data": "ab"},
        {"shape": [2]},
        {"name": "probabilities"},
        {"name": "other"},
    ],
)
def test_an_odd_tensor_among_others(odd, monkeypatch):
    usual = {"name": "predict_proba", "shape": [1, 2], "data": [0.125, 0.875]}
    for tensors in [usual, usual | odd, usual], [usual | odd, usual]:
        messages = [{"model_name": "churn", "outputs": [tensor]} for tensor in tensors]
        agree(messages, {"predictions": {"preset": "mlserver"}}, monkeypatch)


@pytest.mark.parametrize("odd", [b'{"0": 0.5, "1": 0.5}', b'{"0": 1e999}', b'{"\xff": 1}', b"null", b"0.5"])
def test_an_odd_part_among_repeated_ones(odd, monkeypatch):
    bodies = [b'{"score": {"0": 0.25, "1": 0.75}}'] * COUNT
    bodies[7] = b'{"score": %b}' % odd
    assert "_repeated" in agree(bodies, {"predictions": {}}, monkeypatch)


ODD_FEATURES = [None, 3, True, 10**400, "7.5", "n/a", [1.0], {"a": 1}, float("inf")]


@pytest.mark.parametrize("seed", range(12))
def test_features_read_the_same_in_parts_as_whole(seed, monkeypatch):
    random = Random(seed)
    names = ["x.plain", "x.odd", "x.kind", "x.cut", "x.inner", "x.inner.deep", "x.either | x.plain", "score"]
    sent = [{"score": 0.5, "x": {name: random.randrange(4) / 2 for name in ("plain", "odd", "kind", "cut")}}]
    sent += [{"score": 0.5, "x": {name: random.randrange(4) for name in sent[0]["x"]}} for _ in range(COUNT)]
    for each in random.sample(sent, seed // 2):
        each["x"] |= dict.fromkeys(("odd", "inner", "either"), random.choice(ODD_FEATURES))
    for body in [b"{", None, b'{"score": 0.5}', b'{"score": 0.5, "x": {"odd": "\xff"}}'][: seed % 5]:
        sent.insert(random.randrange(COUNT), body)
    model = {"features": names, "categorical_features": ["x.kind"], "segments": ["x.cut"], "predictions": {}}

    def read(part):
        monkeypatch.setattr(json_payload, "_PART", part)
        result = decoded(sent, **model)
        found = result.checked.rows
        texts = [each and [each.names[code] for code in each.codes] for each in (f.texts for f in found.features)]
        return [repr(each.numbers.tolist()) for each in found.features], texts, list(result.rejects())

    assert read(16) == read(10 * COUNT)


ODD_NAMES = [None, 3, 2.5, True, "", "nëw", "tab\t", "\ud800", "x" * 300, ["a"], {"a": 1}]
ODD_BODIES = [b'{"score": 1, "version": "\xff"}', b'{"score": 1, "version": "v9", "x": "\xff"}', b'{"version": "v9"']


@pytest.mark.parametrize("odd", ODD_NAMES + ODD_BODIES, ids=lambda odd: ascii(odd)[:20])
@pytest.mark.parametrize("preset", [None, "torchserve"])
def test_a_batch_reads_the_same_whatever_names_came_before(odd, preset, monkeypatch):
    monkeypatch.setattr(vocabulary, "_LEAST_MESSAGES", 1)
    fields = {"preset": preset, "score": "score", "version": "version"} if preset else {}
    config, random = config_of(m={"segments": ["a.country"], "predictions": fields}), Random(0)

    def read(decoders, messages):
        (result,) = decoders.decode(batch(*messages)).values()
        found = result.checked.rows
        names = [[each.names[code] for code in each.codes] for each in (found.versions, *found.segments)]
        return names, list(result.rejects())

    learning = Decoders.of_all_models(config)
    for turn in range(4):
        names = ["fr", "de", f"new{turn}"]
        sent = [{"score": 0.5, "version": "v1", "a": {"country": random.choice(names)}} for _ in range(80)]
        for each in [{"score": 0.5, "version": odd}, {"score": 0.5, "a": {"country": odd}}][:turn]:
            sent.append(odd if type(odd) is bytes else each)
        assert read(learning, sent) == read(Decoders.of_all_models(config), sent)
        if turn == 0:
            known = dict(learning._decoders["topic"]._values._json._vocabulary.known)
            assert preset or known["a", "country"] == ("de", "fr", "new0")
