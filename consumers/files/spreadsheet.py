"""Values as a spreadsheet rewrites them. What they mean can depend on the rest of their column."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from consumers import values
from core.errors import InputError

_SPELLED = (
    r"(?i)^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)\w*,? )?"
    r"(?P<date>(?:\d{1,4}|[a-z]{3,9})[-/. ] ?(?:\d\d?|[a-z]{3,9}),?[-/. ] ?\d{1,4})"
    r"(?:[, T]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)[ \x{a0}\x{202f}]?(?P<half>[ap]m)?"
    r" ?(?:(?P<offset>[+-]\d\d:?\d\d)|(?P<utc>Z|UTC|GMT))?)?\s*$"
)
_YEAR_FIRST, _NAMED = ("%Y %m %d", "%Y %b %d"), ("%d %b", "%d %B", "%b %d", "%B %d")
_HOURS = {f"{hour:{width}}": f"{hour:02}" for hour in range(24) for width in ("", "02")} | {"": "00"}
_HOURS |= {
    f"{hour:{width}}{half}": f"{hour % 12 + start:02}"
    for hour in range(1, 13)
    for width in ("", "02")
    for half, start in (("am", 0), ("pm", 12))
}
_IS_ISO_OR_EPOCH = r"^(\d{4}-\d\d-\d\d($|[T ]\d\d:[^M]*$)|[\d,]{9,}(\.\d*)?$)"
_RUN_TOGETHER = r"20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d)?"  # as epochs, these are in the 2030s or in 1976
_DOTTED = r"\d\. ?\d\d?\. ?\d"  # these have the day first, unless some row shows otherwise
_USE_ISO = "write times in ISO 8601, such as 2026-04-03 10:00"
_ROUNDED = r"^\d([.,]\d{1,6})?E\+\d\d$"


class Times:
    """One column's text, as ISO 8601. `column` reads all of it again, if that must say whether days come first."""

    def __init__(self, where: str, column: Callable[[], Iterable[pa.Array]]) -> None:
        self._where, self._column = where, column

    def as_iso(self, column: pa.Array) -> pa.Array:
        typed = values.typed_times(column)
        if values.is_text(column) and not pa.types.is_timestamp(typed.type):
            _refuse_if_rounded(column, self._where)
        if not values.is_text(typed):
            _refuse_other_numbers(typed, self._where)
            return typed
        _refuse_short_years_first(column, self._where)
        day_first, month_first = _readings(column)
        is_either = day_first.equals(month_first)
        return pc.coalesce(day_first if is_either or self._is_day_first else month_first, column.cast(pa.string()))

    @cached_property
    def _is_day_first(self) -> bool:
        examples: dict[str, str] = {}
        for column in filter(values.is_text, self._column()):
            day_first, month_first = _readings(column)
            signs = {
                "day": pc.and_(day_first.is_valid(), month_first.is_null()),
                "month": pc.and_(month_first.is_valid(), day_first.is_null()),
                "either": pc.and_not(pc.not_equal(day_first, month_first), pc.match_substring_regex(column, _DOTTED)),
            }
            examples = {
                sign: found[0].as_py() for sign, m in signs.items() if len(found := column.filter(m))
            } | examples
        if "day" in examples and "month" in examples:
            fault = f"{examples['day']!r} has the day first, but {examples['month']!r} the month"
        elif "day" in examples or "month" in examples or not examples:
            return "month" not in examples
        else:
            fault = f"{examples['either']!r} could have the day or the month first, and no other row says which"
        raise InputError(f"{self._where}: {fault}; {_USE_ISO}")


def filled(column: pa.Array) -> pa.Array:
    """Numbers, with a null wherever a program has written that it has none."""
    if values.is_text(column):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.float64())
    if values.is_text(column):
        return pc.if_else(pc.is_in(pc.ascii_lower(column), pa.array(values.MISSING)), None, column)
    if pa.types.is_floating(column.type) and pc.any(is_nan := pc.is_nan(column)).as_py():
        return pc.if_else(is_nan, None, column)
    return column


def vectors(column: pa.Array | list[Any]) -> list[Any] | None:
    """If the column is one of lists, which pandas saves as text."""
    as_list: Callable[[Any], list[Any]] = pa.Array.to_pylist if isinstance(column, pa.Array) else list
    if not any(isinstance(cell, str) and cell.startswith("[") for cell in as_list(column[:100])):
        return None
    cells = as_list(column)
    for place, text in enumerate(cells):
        with suppress(TypeError, ValueError, RecursionError):
            cells[place] = json.loads(text)
    return cells


def plain_ids(column: pa.Array, where: str) -> pa.Array:
    """Less any separators of thousands, and decimals that are zero."""
    if pa.types.is_floating(column.type):
        most = 2 ** (53 if column.type == pa.float64() else 24)
        if (pc.max(pc.abs(column)).as_py() or 0) > most:
            raise InputError(
                f"{where} holds floats above {most:,}, which have lost digits; save ids as text or integers"
            )
    if not values.is_text(column):
        return column
    _refuse_if_rounded(column, where)
    if not (pc.any(pc.match_substring(column, ",")).as_py() or pc.any(pc.ends_with(column, ".00")).as_py()):
        return column
    is_grouped = pc.match_substring_regex(column, r"^[1-9]\d{0,2}(,\d{3})+(\.0+)?$")
    ungrouped = pc.if_else(is_grouped, pc.replace_substring(column, ",", ""), column)
    return pc.replace_substring_regex(ungrouped, r"^(\d+)[.,]00?$", r"\1")


def plain_version(text: str) -> str:
    """pandas writes 7 as 7.0 in a column that has gaps. Other decimals stay, as 1.10 is not 1.1."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def _refuse_other_numbers(column: pa.Array, where: str) -> None:
    """Than epochs. Spreadsheets count days from 1900 or from 1904, and the file does not say which."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        least, most = pc.min_max(column).as_py().values()
        if least and least > 30_000 and most < 60_000:
            raise InputError(f"{where}: {least} looks like a spreadsheet's count of days; format the column as dates")
        if least and all(re.fullmatch(_RUN_TOGETHER, f"{each:.0f}") for each in (least, most)):
            raise InputError(f"{where}: {least:.0f} looks like a date's digits run together; {_USE_ISO}")


def _refuse_short_years_first(text: pa.Array, where: str) -> None:
    """26-01-13 and 26-01-14 are likelier a day apart than a year."""
    dates = [each for each in pc.unique(pc.utf8_slice_codeunits(text, 0, 9)).to_pylist() if each]
    found = [parts for each in dates if (parts := re.fullmatch(r"(\d\d)([-/.])(?:0\d|1[0-2])\2([0-3]\d)[ T]?", each))]
    if len(found) == len(dates) and len({parts[1] for parts in found}) < len({parts[3] for parts in found}):
        raise InputError(f"{where}: {found[0][0][:8]!r} could have the year first or last; {_USE_ISO}")


def _refuse_if_rounded(text: pa.Array, where: str) -> None:
    suspects = text.filter(pc.match_substring(text, "+"))
    if len(found := suspects.filter(pc.match_substring_regex(suspects, _ROUNDED))):
        raise InputError(f"{where}: {found[0].as_py()!r} was rounded by a spreadsheet; save that column as text")


def _readings(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """With the day first, and with the month first. Null where a value is no such time, or needs no rewriting."""
    odd = pc.if_else(pc.match_substring_regex(text, _IS_ISO_OR_EPOCH), None, text).cast(pa.string())
    if odd.null_count == len(odd):
        return odd, odd
    parts = pc.extract_regex(odd, _SPELLED)
    date, hour, rest, half, offset, utc = parts.flatten()
    hours = pc.index_in(pc.binary_join_element_wise(hour, pc.ascii_lower(half), ""), pa.array(list(_HOURS)))
    clock = " ", pa.array(list(_HOURS.values())).take(hours), pc.if_else(pc.equal(rest, ""), ":00", rest)
    zone, dates = pc.if_else(pc.equal(utc, ""), offset, "Z"), pc.dictionary_encode(date)

    def reading(order: str) -> pa.Array:
        iso = pa.array([_iso_date(each, order) for each in dates.dictionary.to_pylist()], pa.string())
        return pc.binary_join_element_wise(iso.take(dates.indices), *clock, zone, "")

    return reading("%d %m"), reading("%m %d")


@lru_cache(10_000)
def _iso_date(text: str, order: str) -> str | None:
    for form in *_YEAR_FIRST, *(f"{start} {year}" for start in (order, *_NAMED) for year in ("%Y", "%y")):
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"\W+", " ", text), form).date().isoformat()
    return None
