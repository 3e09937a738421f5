from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from consumers.values import column_of, times_ms

MOMENT = datetime(2026, 1, 2, 3, 4, 5, 678_000, UTC)
MOMENT_MS, MIDNIGHT_MS = 1_767_323_045_678, 1_767_312_000_000


@pytest.mark.parametrize("neighbours", [[], ["never"], [None], [MOMENT_MS]])
@pytest.mark.parametrize(
    "written",
    [
        "2026-01-02T03:04:05.678Z",
        "2026-01-02 03:04:05.678",
        "2026-01-02T05:04:05.678+02:00",
        "2026-01-01T22:04:05.678999999-0500",
        " 2026-01-02 03:04:05.678 UTC ",
        1767323045.678,
        "1767323045.678",
        MOMENT_MS,
        MOMENT_MS * 1000,
        MOMENT_MS * 1_000_000,
    ],
)
def test_one_moment_however_it_is_written(written, neighbours):
    assert times_ms(column_of([written, *neighbours]))[0] == MOMENT_MS


@pytest.mark.parametrize(
    ("value", "kind", "expected_ms"),
    [
        (MOMENT, pa.timestamp("ns", "Asia/Tokyo"), MOMENT_MS),
        (MOMENT, pa.timestamp("us"), MOMENT_MS),
        (MOMENT, pa.timestamp("s"), MOMENT_MS - 678),
        (date(2026, 1, 2), pa.date32(), MIDNIGHT_MS),
        ("2026-01-02", pa.large_string(), MIDNIGHT_MS),
        ("1969-12-31T23:59:59", pa.string(), -1000),
    ],
)
def test_typed_columns(value, kind, expected_ms):
    np.testing.assert_array_equal(times_ms(pa.array([value, None], kind)), [expected_ms, np.nan])


@pytest.mark.parametrize(
    "written", ["01/02/2026", "2026-02-30", "10:00", "", True, -1, 0, 1e30, "9999-12-31", 46024.5, 20260102, "20260102"]
)
def test_what_is_ambiguous_or_not_a_time_is_not_guessed(written):
    assert np.isnan(times_ms(column_of([written]))).all()
