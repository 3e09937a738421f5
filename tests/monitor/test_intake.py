import pytest

from monitor.running.intake import may_wait

A0, A1, B0 = ("a", 0), ("a", 1), ("b", 0)

REQUESTS = {
    "a model with room does not make another overflow": ([(["a"], {A0}), (["a"], set())], {A0}),
    "two full models never block each other": ([(["a"], {A0}), (["a"], {A1})], set()),
    "they pause what neither needs": ([(["a"], {A0, A1}), (["a"], {A1})], {A1}),
    "a model has no say in another's topic": ([(["a"], {A0}), (["b"], {B0})], {A0, B0}),
}


@pytest.mark.parametrize(("requests", "waiting"), REQUESTS.values(), ids=REQUESTS)
def test_which_partitions_wait(requests, waiting):
    assert may_wait(requests) == waiting
