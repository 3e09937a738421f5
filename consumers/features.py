"""A feature's column as numbers and texts. Whatever it holds, no record is rejected for it."""

import struct
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from consumers import values
from consumers.records import Records, flat, is_absent
from core.bins import Floats
from core.rows import Categories, Values

UNREADABLE = "(not a single value)"
_WORDS = {"true": 1.0, "false": 0.0, **dict.fromkeys(("", "null", "#n/a", "<na>", "\\n"), np.nan)}
_WORDS |= {word: float(word) for word in ("nan", "inf", "-inf", "infinity", "-infinity")}
_MOST = 1e300  # infinities are held within it


def read_feature(records: Records, path: str, is_categorical: bool) -> Values:
    if (cells := records.nested(path)) is not None:
        found = _of_cells(cells, is_categorical)
    elif pa.types.is_binary((column := records.column(path)).type) or pa.types.is_large_binary(column.type):
        found = _of_cells(column.to_pylist(), is_categorical)  # it need not be UTF-8
    else:
        found = _of_column(column, is_categorical)
    return records.spread(path, found)


def numbers_of(cells: list[Any]) -> Floats | None:
    """NaN where one is missing; or None, unless all the others are numbers."""
    if is_absent(cells):
        return np.full(len(cells), np.nan)
    if not isinstance(cells[0], str):
        with suppress(struct.error, OverflowError):  # the quickest way, where all are numbers
            return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(cells, pa.float64()).to_numpy(zero_copy_only=False)
    return None


def _of_cells(cells: list[Any], is_categorical: bool) -> Values:
    if (not is_categorical or is_absent(cells)) and (numbers := numbers_of(cells)) is not None:
        return _of_numbers(numbers)
    column, odd = flat(cells)
    if odd:
        cells = cells.copy()
        for place in odd:
            cells[place] = UNREADABLE
        column = flat(cells)[0]
    return _of_column(column, is_categorical)


def _of_column(column: pa.Array, is_categorical: bool) -> Values:
    if is_categorical:
        return Values(np.full(len(column), np.nan), values.segment_names(column))
    with suppress(pa.ArrowException):
        column[:1].cast(pa.float64(), safe=False)  # a failed cast reads on to the end
        return _of_numbers(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    texts = values.categories(column)
    numbers, names = np.array(values.numbers(pa.array(texts.names, pa.string()))), texts.names.copy()
    for code, name in enumerate(names):
        if (word := name.lower()) in _WORDS or numbers[code] == numbers[code]:
            numbers[code], names[code] = _WORDS.get(word, numbers[code]), ""
    return Values(numbers.clip(-_MOST, _MOST)[texts.codes], Categories(texts.codes, names) if any(names) else None)


def _of_numbers(numbers: Floats) -> Values:
    return Values(numbers.clip(-_MOST, _MOST))
