"""Every form of score gives each class its own probability, by name."""

import re

import numpy as np
import pytest
from scipy.special import expit, softmax

from tests.messages import decoded, faults

PETS = ["dog", "cat", "bird"]
ORDER = ["cat", "bird", "dog"]


def read(cells, positive=None, classes=None, **settings):
    model = {name: value for name, value in {"positive": positive, "classes": classes}.items() if value is not None}
    return decoded([{"score": cell} for cell in cells], **model, predictions=settings)


def forms(names, numbers):
    pairs = list(zip(names, numbers, strict=True))
    named = [dict(pairs), [{"label": name, "score": number} for name, number in pairs], [list(each) for each in pairs]]
    return [numbers, list(map(str, numbers)), {"type": 1, "values": numbers}, *named, named[1][::-1]]


@pytest.mark.parametrize("scale", ["probability", "percent", "logit"])
def test_all_forms_in_one_batch_agree(scale):
    logits = np.random.default_rng(0).normal(0, 3, (5, 3))
    expected = softmax(logits, axis=1)
    sent = {"probability": expected, "percent": expected * 100, "logit": logits}[scale].tolist()
    cells = [cell for numbers in sent for cell in forms(ORDER, numbers)]
    scores = read(cells, classes=PETS, score_classes=ORDER, scale=scale).checked.rows.scores
    assert scores == pytest.approx(np.repeat(expected[:, [2, 0, 1]], 7, axis=0))
    scores = read(cells, positive="bird", score_classes=ORDER, scale=scale).checked.rows.scores
    assert scores.ravel() == pytest.approx(np.repeat(expected[:, 1], 7))


@pytest.mark.parametrize(
    ("settings", "cells", "expected"),
    [
        ({}, [0.81, "0.81", "0,81", " 81%", [0.81], [0.19, 0.81], {"true": 0.81, "FALSE": 0.19}], 0.81),
        ({"scale": "percent"}, [81, 81.0, "81", "81%", "81,0", [19, 81]], 0.81),
        ({"scale": "logit"}, [-1.5, "-1.5", [-1.5], [1, -0.5]], expit(-1.5)),
        ({"scale": "logit"}, [1e6, [-1e6, 1e6]], 1),
        ({"score_classes": [1, 0]}, [[0.81, 0.19], {"0": 0.19, "1": 0.81}], 0.81),
        ({"positive": 2}, [0.81, {"1": 0.19, "2.0": 0.81}], 0.81),
        ({"positive": 1, "score_classes": [1, 2]}, [[0.81, 0.19]], 0.81),
        (
            {"positive": "b", "score_classes": ["b", "a"]},
            [{"0": 0.81, "1": 0.19}, {"label": "LABEL_0", "score": 0.81}],
            0.81,
        ),
        ({"positive": "b", "score": "score.{class}"}, [{"a": 0.5, "b": 0.81}], 0.81),
    ],
)
def test_a_binary_models_score(settings, cells, expected):
    assert read(cells, **settings).checked.rows.scores.ravel() == pytest.approx([expected] * len(cells))


def test_a_field_for_each_class_or_one_for_all():
    each = {"score_dog": 0.5, "score_cat": 0.2, "score_bird": 0.3, "score": 0.5}
    result = decoded(
        [each, {"score": {"cat": 0.2, "bird": 0.3, "dog": 0.5}}, each | {"score_dog": 0.9}],
        classes=PETS,
        predictions={},
    )
    assert result.checked.rows.scores.tolist() == [[0.5, 0.2, 0.3]] * 2
    assert faults(result) == [("bad_score", "score_dog is 0.9, and the classes' scores do not sum to 1")]
    logits = read([{"a": 1, "c.d": 3, "b": 2}], classes=["b", "a", "c.d"], score="score.{class}", scale="logit")
    assert logits.checked.rows.scores[0] == pytest.approx(softmax([2, 1, 3]))


def test_numbered_classes_are_read_by_their_numbers():
    assert read([[0.5, 0.2, 0.3]], classes=[2, 0, 1]).checked.rows.scores.tolist() == [[0.3, 0.5, 0.2]]


@pytest.mark.parametrize(
    ("settings", "cell", "cause"),
    [
        ({}, {"1": 0.2, "2": 0.8}, "set `positive`"),
        ({}, {"ok": 0.2, "fraud": 0.8}, "set `positive`"),
        ({}, [0.2, 0.3, 0.5], "not 0 or 1"),
        ({}, [0.2, 0.3], "does not sum to 1"),
        ({}, 81, "set `scale`"),
        ({"scale": "percent"}, 101, "not a percentage"),
        ({"positive": 1}, [0.2, 0.8], "`score_classes`"),
        ({"positive": "fraud"}, {"0": 0.2, "1": 0.8}, "lacks the positive class"),
        ({"positive": "a"}, [["a", 0.5], ["A", 0.5]], "a class twice"),
        ({"classes": PETS}, [0.5, 0.2, 0.3], "`score_classes`"),
        ({"classes": [1, 2, 3]}, [0.5, 0.2, 0.3], "`score_classes`"),
        ({"classes": [0, 1, 2]}, [0.5, 0.5], "each of 3 classes"),
        ({"classes": PETS}, {"cat": 0.5, "fish": 0.5}, "not one of the classes"),
        ({"classes": PETS, "scale": "logit"}, {"cat": 2, "dog": 1}, "each of 3 classes"),
    ],
)
def test_nothing_is_guessed(settings, cell, cause):
    ((reason, fault),) = faults(read([cell], **settings))
    assert reason == "bad_score"
    assert re.search(cause, fault), fault
