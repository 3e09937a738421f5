import numpy as np
import pytest

from core.errors import InputError
from monitor.config import build_config
from monitor.custom.function import MetricFailure
from monitor.custom.metrics import CustomMetrics
from monitor.custom.process import FunctionProcess
from monitor.custom.settings import CustomMetric

CASES = np.arange(4000.0).reshape(-1, 2, 2)


@pytest.mark.parametrize(
    ("mood", "reason"), [("spins", "longer than its timeout of 1s"), ("dies", "ended its process")]
)
def test_a_lost_process_is_started_again_after_a_rest(functions, mood, reason):
    now = [0]
    process = FunctionProcess(CustomMetric(function=f"{functions}:moody", timeout="1s"), lambda: now[0], 300)
    functions.with_name("mood").write_text(mood)
    for now[0] in 0, 4:
        with pytest.raises(MetricFailure, match=reason):
            process.values(CASES)
        functions.with_name("mood").write_text("")
    now[0] = 5
    assert process.values(CASES[:2]).tolist() == [3, 7]


def test_a_stack_comes_back_whole_and_in_order(functions):
    process = FunctionProcess(CustomMetric(function=f"{functions}:cost", arguments={"miss": 2}), lambda: 0, 300)
    many = np.tile(CASES, (20, 1, 1))
    assert (process.values(many) == many[:, 0, 1] + 2 * many[:, 1, 0]).all()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"function": "cost"}, "models.m.metrics.cost: `function` must be like file.py:name"),
        ({"function": "absent.py:cost"}, "cannot import .*absent.py: FileNotFoundError"),
        ({"function": "absent.module:cost"}, "No module named 'absent'"),
        ({"function": "functions.py:kost"}, "functions.py has no `kost`"),
        ({"function": "functions.py:cost", "arguments": {"mis": 1}}, "unexpected keyword argument 'mis'"),
        ({"function": "functions.py:cost", "bounds": [1, 0]}, "`bounds` must be"),
    ],
)
def test_a_function_that_cannot_be_loaded_stops_the_start(functions, table, cause):
    with pytest.raises(InputError, match=cause):
        config = build_config({"models": {"m": {"metrics": {"cost": table}}}}, functions.parent)
        CustomMetrics("m", config.models["m"], is_live=False)
