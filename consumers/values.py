"""Columns of whatever type a source gave, as numbers, times and text. A value that cannot be read becomes NaN."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.bins import Floats, Ints, Mask
from core.rows import Categories

LONGEST_NAME = 200
NO_LABEL = ("", "nan", "null", "na", "none")
_SYNONYMS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), "1"),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), "0"),  # spreadsheets translate booleans
    **dict.fromkeys(("n/a", "#n/a", "<na>", "\\n"), "na"),
}
MISSING = (*NO_LABEL, *(name for name, meaning in _SYNONYMS.items() if meaning == "na"))
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_NAN = "nan"  # as text, which is what it becomes beside values of other types
_LIKELY_TYPES = {str: pa.string(), float: pa.float64()}  # spares Arrow a pass to find out
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_FORMATTED = re.compile(r"[+-]?[\d.,][\d.,' \xa0\u202f]{0,40}([eE][+-]?\d+|%)?", re.ASCII)
_ISO = r"^(19|2[01])\d\d-(0\d|1[0-2])-[0-3]\d[T ][0-2]\d:[0-5]\d:[0-5]\d(\.\d{1,9})?"
_ISO_PATTERNS = rf"{_ISO}(Z|[+-]\d\d:?\d\d)$", f"{_ISO}$"
_FIRST_EPOCH = 1e8  # 1973; a smaller number is a spreadsheet's date, a YYYYMMDD or a way to say "none"
_LAST_MS = 9e12  # the year 2255, where nanoseconds stop fitting 64 bits
_FEW_ODD = 0.03
_QUARTER_HOUR_MS = 900_000  # clocks change only on one


def column_of(values: Sequence[Any]) -> pa.Array:
    """Values of mixed types become text, which every reader below understands."""
    if values and values[0] is None and values.count(None) == len(values):
        return pa.nulls(len(values))
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        column = pa.array(values, _LIKELY_TYPES.get(type(values[0])) if values else None)
        if not (pa.types.is_nested(column.type) or _hides_booleans(column, values)):
            return column
    return pa.array([None if value is None else _text_of(value) for value in values], pa.string())


def blanks(column: pa.Array) -> Mask:
    blank = pc.is_null(column, nan_is_null=True)
    if is_text(column):
        blank = pc.or_kleene(blank, pc.is_in(pc.utf8_trim_whitespace(column), pa.array(["", _NAN])))
    return blank.to_numpy(zero_copy_only=False)


def numbers(column: pa.Array, decimal_comma: bool = False) -> Floats:
    """`1,234` could be either of two numbers, and is read only if `decimal_comma` says which."""
    if pa.types.is_boolean(column.type):
        return np.full(len(column), np.nan)
    try:
        return pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        text = pc.utf8_trim_whitespace(as_text(column))
    is_plain = pc.match_substring_regex(text, _NUMBER)
    found = pc.if_else(is_plain, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    if len(rest := np.flatnonzero(np.isnan(found))):
        found[rest] = [_formatted_number(each, decimal_comma) for each in text.take(rest).to_pylist()]
    return found


def times_ms(column: pa.Array, timezone: str = "UTC", near_ms: Callable[[], Ints] | None = None) -> Floats:
    """From ISO 8601, which is in `timezone` where it has no offset, or from epoch seconds to nanoseconds.

    A time that clocks show twice is the one nearer to `near_ms`, or else the first.
    """
    column = column if _has_few_odd(column) else typed_times(column)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        found, is_local = _ticks_ms(column), np.full(len(column), column.type.tz is None)
    elif is_text(column):
        found, is_local = _mixed_ms(column)
    else:
        found, is_local = _epoch_ms(numbers(column)), np.zeros(len(column), bool)
    found = np.where(abs(found) < _LAST_MS, found, np.nan)
    if timezone != "UTC" and len(local := np.flatnonzero(is_local & ~np.isnan(found))):
        found[local], second = _instants_ms(found[local], ZoneInfo(timezone))
        if near_ms is not None and (second > found[local]).any():
            is_second = (second > found[local]) & (near_ms()[local] > (found[local] + second) / 2)
            found[local[is_second]] = second[is_second]
    return found


def typed_times(column: pa.Array) -> pa.Array:
    """Text is parsed at once where it is all of one form; otherwise it stays text."""
    for form in (pa.timestamp("ns", "UTC"), pa.timestamp("ns"), pa.float64()) if is_text(column) else ():
        with suppress(pa.ArrowInvalid):
            column[:100].drop_null()[:1].cast(form)  # a failed cast reads on to the end
            return column.cast(form)
    return column


def categories(column: pa.Array) -> Categories:
    """A missing value is the empty name. Spellings that look the same, such as padded ones, are one name."""
    if pa.types.is_null(column.type):
        return Categories.blank(len(column))
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    texts = as_text(encoded.dictionary).to_pylist()
    names = ["" if text is None or text == _NAN else text[:LONGEST_NAME].strip(" ") for text in texts]
    if not "".join(names).isascii():
        names = [unicodedata.normalize("NFC", name).replace("\xa0", " ").strip(" ") for name in names]
    return Categories(encoded.indices.to_numpy(), names)


def segment_names(column: pa.Array) -> Categories:
    """A whole number or a boolean has one name, though pandas writes `7.0` and `True` where JSON has 7 and true."""
    found = categories(column)
    names = [name[:-2] if name[-2:] == ".0" and name[:-2].removeprefix("-").isdigit() else name for name in found.names]
    return Categories(found.codes, list(map(_BOOLEANS.get, names, names)))


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_float32(column.type):  # through text, so that 1.1 gains no digits
        column = column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(column.type):  # whole numbers that pandas made floats read as they were written
        return pa.array([None if v is None else _text_of(v) for v in column.to_pylist()], pa.string())
    return column.cast(pa.string())


def canonical_label(text: str) -> str:
    """`true`, `1`, `1.0` and `TRUE` are one label."""
    folded = text.strip().casefold()
    if re.match(_NUMBER, number := folded.replace(",", "."), re.ASCII) and not folded.isdigit():
        return _text_of(float(number))
    return _SYNONYMS.get(folded, folded)


def _hides_booleans(column: pa.Array, values: Sequence[Any]) -> bool:
    """Among floats, Arrow takes a boolean for 0 or 1. Only those are looked at, as they are usually few."""
    if not pa.types.is_floating(column.type):
        return False
    floats = column.to_numpy(zero_copy_only=False)
    return bool in map(type, map(values.__getitem__, np.flatnonzero((floats == 0) | (floats == 1)).tolist()))


def is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _text_of(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    whole = isinstance(value, float) and value.is_integer()
    return (f"{value:.0f}" if whole else str(value)).encode(errors="replace").decode()


def _formatted_number(text: str | None, decimal_comma: bool) -> float:
    """With a decimal comma, grouped thousands or a percent sign."""
    if text is None or not _FORMATTED.fullmatch(text):
        return np.nan
    digits = text.removesuffix("%").rstrip()
    if not decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        return np.nan
    if grouped := re.fullmatch(r"[1-9]\d{0,2}(\D)\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", digits):
        digits = digits.replace(grouped[1], "") if grouped[2] or grouped[3] or grouped[1] not in ".," else digits
    digits = digits.replace(",", ".") + ("e-2" if text.endswith("%") else "")
    return float(digits) if re.match(_NUMBER, digits) else np.nan


def _ticks_ms(column: pa.Array) -> Floats:
    per_ms = {"s": 0.001, "ms": 1, "us": 1000, "ns": 1_000_000}[column.type.unit]
    ticks = (column.view(pa.int64()).fill_null(0) if column.null_count else column.view(pa.int64())).to_numpy()
    found = ticks * 1000.0 if per_ms < 1 else (ticks // per_ms).astype(float)
    if column.null_count:
        found[blanks(column)] = np.nan
    return found


def _mixed_ms(text: pa.Array) -> tuple[Floats, Mask]:
    """The usual forms are parsed together, so that a few odd values cost little. Also gives which have no offset."""
    found, is_local, rest = np.full(len(text), np.nan), np.zeros(len(text), bool), np.arange(len(text))
    for pattern in None, *_ISO_PATTERNS:  # first by length alone, which is much quicker
        fits = _of_usual_length(text) if pattern is None else _matching(text, pattern)
        if fits.any() and pa.types.is_timestamp((typed := typed_times(text.filter(fits))).type):
            places, others = rest[fits], np.flatnonzero(~fits)
            found[places], is_local[places] = _ticks_ms(typed), typed.type.tz is None
            text, rest = text.take(others), rest[others]
    found[rest] = _epoch_ms(numbers(text))
    for place in np.flatnonzero(np.isnan(found[rest]) & ~blanks(text)).tolist():
        found[rest[place]], is_local[rest[place]] = _iso_ms(text[place].as_py())
    return found, is_local


def _has_few_odd(column: pa.Array) -> bool:
    """A few texts of another length are probably no times, and would make a cast of them all fail."""
    return (
        is_text(column) and 0 < np.count_nonzero(~_of_usual_length(column)) - column.null_count < len(column) * _FEW_ODD
    )


def _of_usual_length(text: pa.Array) -> Mask:
    lengths = pc.binary_length(text).to_numpy(zero_copy_only=False)  # NaN for a null
    firsts = np.sort(lengths[:100])
    return lengths == firsts[len(firsts) // 2 :][:1]


def _matching(text: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _instants_ms(clock_ms: Floats, zone: ZoneInfo) -> Floats:
    """[first or second, time]. A time that clocks skip is, first, that of a clock not yet put forward."""
    quarters, places = np.unique(clock_ms // _QUARTER_HOUR_MS, return_inverse=True)
    moments = [datetime(1970, 1, 1, tzinfo=zone) + timedelta(milliseconds=each) for each in quarters * _QUARTER_HOUR_MS]
    starts_s = np.array([[moment.replace(fold=fold).timestamp() for moment in moments] for fold in (0, 1)])
    return starts_s[:, places] * 1000 + clock_ms % _QUARTER_HOUR_MS


def _epoch_ms(epoch: Floats) -> Floats:
    with np.errstate(over="ignore"):
        per_ms = np.select([epoch < 1e11, epoch < 1e14, epoch < 1e17], [0.001, 1, 1e3], 1e6)
        # As a float, 0.123 s is a hair under 123 ms.
        return np.where(epoch >= _FIRST_EPOCH, np.floor(epoch / per_ms + 5e-4), np.nan)


def _iso_ms(text: str) -> tuple[float, bool]:
    """As if in UTC where it has no offset, and whether that is so."""
    try:
        moment = datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z").partition("[")[0])
    except ValueError:
        return np.nan, False
    whole_s = moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=0).timestamp()
    return whole_s * 1000 + moment.microsecond // 1000, moment.tzinfo is None
