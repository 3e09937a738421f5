import json

import numpy as np
import pytest
from scipy.special import expit

from core.bins import BIN_SCORES, BINS
from core.calibrator import FACTORS, Calibrator
from core.errors import InputError
from core.spline_fit import fit_rows


@pytest.fixture(scope="module", params=["ab", "abc"])
def calibrator(request):
    rng = np.random.default_rng(0)
    scores = rng.dirichlet(np.ones(len(request.param)), 1000)
    labels = rng.multinomial(1, scores).argmax(axis=1)
    return fit_rows(scores[:, 1:] if request.param == "ab" else scores, labels, request.param)


def test_json_gives_back_the_same_calibrator(calibrator):
    text = json.dumps(calibrator.to_json(), allow_nan=False)
    restored = Calibrator.from_json(json.loads(text))
    assert restored.classes == calibrator.classes
    assert np.array_equal(restored.seen, calibrator.seen)
    assert np.array_equal(restored.belief.logits, calibrator.belief.logits)
    assert np.array_equal(restored.belief.factors, calibrator.belief.factors)
    assert len(text) < 25_000 * len(calibrator.curves)


def test_the_belief_is_the_calibration_of_each_bin(calibrator):
    scored = len(calibrator.curves)
    believed = expit(calibrator.belief.logits.T)
    expected = believed if scored == 1 else believed / believed.sum(axis=1, keepdims=True)
    assert calibrator.calibrate(np.tile(BIN_SCORES[:, None], scored)) == pytest.approx(expected, abs=1e-5)
    assert calibrator.belief.factors.shape == (scored, BINS, FACTORS)


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document.pop("seen"),
        lambda document: document.update(seen="AAAA"),
        lambda document: document.update(seen=3),
        lambda document: document.update(classes=["a", "a"]),
        lambda document: document.update(classes=list("abcd")),
        lambda document: document.update(curves=[None]),
        lambda document: document["curves"][0]["knots"].reverse(),
        lambda document: document["curves"][0]["coefficients"].pop(),
        lambda document: document["curves"][0]["doubt"][0].pop(),
        lambda document: document["curves"][0].update(limits=[0, float("nan")]),
        lambda document: document["curves"][0].update(log_odds="yes"),
    ],
)
def test_damaged_json_is_refused(calibrator, damage):
    document = calibrator.to_json()
    damage(document)
    with pytest.raises(InputError, match="not a valid calibrator"):
        Calibrator.from_json(document)
