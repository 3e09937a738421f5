"""A small run of the coverage benchmark. The bounds allow for its few trials; the mean over metrics is tighter."""

import numpy as np
import pytest

from benchmarks.coverage import coverage


@pytest.mark.parametrize(("positive_rate", "windows", "label_hours"), [(0.01, [4000], 0), (0.3, [200, 30_000], 12)])
def test_intervals_hold_about_95_times_in_100_when_nothing_drifts(positive_rate, windows, label_hours):
    shares = coverage(positive_rate, windows, trials=160, reference_rows=10_000, label_hours=label_hours)
    assert min(shares.values()) >= 0.9
    for size in windows:
        assert 0.93 <= np.mean([share for (rows, _), share in shares.items() if rows == size]) <= 0.98
