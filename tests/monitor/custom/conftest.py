import pytest

FUNCTIONS = """
import os, pathlib, re, time

HERE = pathlib.Path(__file__).parent

def cost(fp, fn, miss=25):
    print("a stray print")
    return fp + miss * fn

def gap(y_true, y_score, sample_weight):
    return sample_weight @ abs(y_true - y_score) / sample_weight.sum()

def moody(tp):
    mood = (HERE / "mood").read_text() if (HERE / "mood").exists() else ""
    if mood == "raises":
        raise RuntimeError("two\\nlines")
    if mood == "spins":
        re.match("(a+)+$", "a" * 64 + "b")
    if mood == "dies":
        os._exit(3)
    while (HERE / "hold").exists():
        time.sleep(0.01)
    return tp
"""


@pytest.fixture
def functions(tmp_path):
    (path := tmp_path / "functions.py").write_text(FUNCTIONS)
    return path
