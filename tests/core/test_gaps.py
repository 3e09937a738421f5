import numpy as np

from core.gaps import Gaps


def test_a_gap_lasts_until_its_partition_gives_an_event():
    gaps = Gaps()
    gaps.begin(1, start_ms=100, wall_ms=900)
    gaps.see(np.array([0]), np.array([200]))
    assert gaps.within(0, 1000) == (100, 900)

    gaps.see(np.array([0, 1, 1]), np.array([300, 400, 500]))
    assert [gaps.within(*window) for window in [(0, 1000), (200, 300), (0, 100), (401, 1000)]] == [
        (100, 400),
        (200, 300),
        None,
        None,
    ]


def test_many_gaps_take_bounded_room_and_none_is_forgotten():
    gaps, starts_ms = Gaps(), range(0, 5000, 10)
    for start_ms in starts_ms:
        gaps.begin(0, start_ms, 10_000)
        gaps.see(np.array([0]), np.array([start_ms + 2]))
    assert len(gaps.closed) <= 100
    assert all(gaps.within(start_ms, start_ms + 1) for start_ms in starts_ms)
    assert gaps.within(4985, 4989) is None
