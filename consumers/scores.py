"""Each record's scores as probabilities, from numbers, text, or whatever vector or map a model's server sends."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumers import values
from consumers.lists import floats, kinds_of
from consumers.records import NESTED, Fault, Reason, Records, flat
from consumers.schema import BINARY, Schema
from consumers.vectors import Entries, class_scores
from core.bins import Floats, sigmoid
from core.rows import SUM_TOLERANCE

_RANGES = {
    "probability": "not a probability from 0 to 1 (for logits or percentages, set `scale`)",
    "percent": "not a percentage from 0 to 100",
    "logit": "not a number",
}


def read_scores(records: Records, schema: Schema) -> Floats:
    """[record, scored class]"""
    paths, whole = schema.score_paths, schema.vector_path
    if len(paths) == 1:
        return _of_one_field(records, schema, paths[0])
    if whole is None or not records.has(whole):
        return _of_each_class(records, schema)
    is_whole = np.logical_and.reduce([records.read(path, values.blanks) for path in paths])
    return np.where(
        is_whole[:, None],
        records.among(is_whole, lambda part: _of_one_field(part, schema, whole)),
        records.among(~is_whole, lambda part: _of_each_class(part, schema)),
    )


def _of_one_field(records: Records, schema: Schema, path: str) -> Floats:
    scale = schema.fields.scale
    if (entries := Entries.of_matrix(records.columns.get(path))) is None:
        if schema.classes == BINARY and (found := _single_numbers(records, path, scale)) is not None:
            found = _checked_numbers(records, schema, path, records.spread(path, found))
            return (sigmoid(found) if scale == "logit" else found)[:, None]
        entries = _entries(records, path)
    numbers = _floats(entries.values, scale)[0] if entries.numbers is None else _scaled(entries.numbers, scale)
    scores, faults = class_scores(entries, numbers, schema)
    for bad, reason, fault in faults:
        records.reject(records.spread(path, bad), reason, path, fault or _RANGES[scale], schema.fields.hint)
    return records.spread(path, scores)


def _entries(records: Records, path: str) -> Entries:
    cells = records.nested(path) or records.column(path).to_pylist()
    if Fault in (kinds := kinds_of(cells)):
        records.refuse_cells(path, [place for place, cell in enumerate(cells) if type(cell) is Fault])
    return Entries.of(cells, kinds)


def _of_each_class(records: Records, schema: Schema) -> Floats:
    scale, paths = schema.fields.scale, schema.score_paths
    found = [_numbers(records, path, scale) for path in paths]
    scores = np.column_stack([_checked_numbers(records, schema, *each) for each in zip(paths, found, strict=True)])
    with np.errstate(invalid="ignore", over="ignore"):
        if scale == "logit":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        off = ~(abs(scores.sum(axis=1) - 1) <= SUM_TOLERANCE)
    records.reject(off, Reason.BAD_SCORE, paths[0], "and the classes' scores do not sum to 1")
    return scores


def _numbers(records: Records, path: str, scale: str) -> Floats:
    found = _single_numbers(records, path, scale)
    return records.spread(path, _of_column(records.column(path), scale) if found is None else found)


def _single_numbers(records: Records, path: str, scale: str) -> Floats | None:
    """None if any cell is a list, an object or a fault."""
    if not (cells := records.nested(path)):
        return _of_column(records.column(path), scale)
    if type(cells[0]) in NESTED:
        return None
    found, has_nested = _floats(cells, scale)
    return None if has_nested else found


def _checked_numbers(records: Records, schema: Schema, path: str, found: Floats) -> Floats:
    scale = schema.fields.scale
    if (bad := np.isnan(found) if scale == "logit" else ~((found >= 0) & (found <= 1))).any():
        records.reject(records.are_null(path, bad), Reason.MISSING_SCORE, path, "", schema.fields.hint)
        records.reject(bad, Reason.BAD_SCORE, path, _RANGES[scale])
    return found


def _floats(cells: list[Any], scale: str) -> tuple[Floats, bool]:
    """Also whether any cell is not a single value. A few cells that are not floats do not slow the others down."""
    if cells and type(cells[0]) is not float and float not in kinds_of(cells):
        column, nested = flat(cells)
        return _of_column(column, scale), bool(nested)
    numbers, odd = floats(cells)
    found, nested = _scaled(numbers, scale), []
    if odd:
        column, nested = flat([cells[place] for place in odd])
        found[odd] = _of_column(column, scale)
    return found, bool(nested)


def _scaled(numbers: Floats, scale: str) -> Floats:
    return numbers / (100 if scale == "percent" else 1)


def _of_column(column: pa.Array, scale: str) -> Floats:
    if scale != "percent":
        return values.numbers(column, decimal_comma=True)
    return values.numbers(pc.utf8_rtrim(column, "% ") if values.is_text(column) else column, decimal_comma=True) / 100
