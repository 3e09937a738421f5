from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from consumers.values import column_of, numbers, times_ms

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
        "2026-01-02t03:04:05.678z",
        "2026-01-02T04:04:05.678+01:00[Europe/Paris]",
        "1767323045,678",
        "1,767,323,045,678",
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


@pytest.mark.parametrize("neighbours", [[], ["never"]])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_a_year_of_local_times_with_the_records_own_to_settle_the_repeated_hour(zone, neighbours):
    moments = pd.date_range("2026-01-01", "2027-01-01", freq="29min", tz="UTC", unit="ms")
    true_ms, written = moments.asi8, moments.tz_convert(zone).tz_localize(None).astype(str).tolist()
    found = times_ms(pa.array(written + neighbours), zone, lambda: np.r_[true_ms + 60_000, 0])
    np.testing.assert_array_equal(found[: len(true_ms)], true_ms)


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("2026-10-25 02:30:00", "2026-10-25 00:30"),  # shown twice
        ("2026-03-29 02:30:00", "2026-03-29 01:30"),  # skipped
        ("2026-07-01", "2026-06-30 22:00"),
        ("2026-07-01T12:00:00Z", "2026-07-01 12:00"),
        (1767225600, "2026-01-01 00:00"),
    ],
)
def test_times_in_berlin(written, utc):
    assert times_ms(column_of([written]), "Europe/Berlin")[0] == pd.Timestamp(utc).timestamp() * 1000


def test_formatted_numbers():
    written = {"0,81": 0.81, "81%": 0.81, "8,1E-1": 0.81, "0,125": 0.125, "1.234,5": 1234.5, "1,234.5": 1234.5}
    written |= {"1 234": 1234, "1,234,567": 1234567, "1,234": np.nan, "1,2,3": np.nan, ",": np.nan, "high": np.nan}
    np.testing.assert_array_equal(numbers(pa.array(list(written))), list(written.values()))
