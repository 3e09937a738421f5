"""Each record's scores as probabilities, from numbers, text, or whatever vector or map a model's server sends."""

from itertools import compress, count, repeat
from operator import is_not
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumers import values
from consumers.records import NESTED, Fault, Reason, Records, flat
from consumers.schema import BINARY, Schema
from consumers.vectors import Entries, class_scores, if_all_probabilities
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
    cells, scale = records.nested(path), schema.fields.scale
    if schema.classes == BINARY and scale == "probability" and (sound := if_all_probabilities(cells)) is not None:
        return records.spread(path, sound)[:, None]
    kinds = set(map(type, cells or ()))
    if schema.classes == BINARY and not kinds & NESTED:
        found = _checked_numbers(records, schema, path, _numbers(records, path, scale, kinds))
        return (sigmoid(found) if scale == "logit" else found)[:, None]
    cells = records.column(path).to_pylist() if cells is None else cells
    entries = Entries.of(cells, kinds)
    numbers = entries.probabilities if scale == "probability" else None
    if numbers is None:
        numbers = _floats(entries.values, scale, set(map(type, entries.values)))
    scores, faults = class_scores(entries, numbers, schema)
    if Fault in kinds:
        records.refuse_cells(path, [place for place, cell in enumerate(cells) if type(cell) is Fault])
    for bad, reason, fault in faults:
        records.reject(records.spread(path, bad), reason, path, fault or _RANGES[scale], schema.fields.hint)
    return records.spread(path, scores)


def _of_each_class(records: Records, schema: Schema) -> Floats:
    scale, paths = schema.fields.scale, schema.score_paths
    found = [_numbers(records, path, scale, set(map(type, records.nested(path) or ()))) for path in paths]
    scores = np.column_stack([_checked_numbers(records, schema, *each) for each in zip(paths, found, strict=True)])
    with np.errstate(invalid="ignore", over="ignore"):
        if scale == "logit":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        off = ~(abs(scores.sum(axis=1) - 1) <= SUM_TOLERANCE)
    records.reject(off, Reason.BAD_SCORE, paths[0], "and the classes' scores do not sum to 1")
    return scores


def _numbers(records: Records, path: str, scale: str, kinds: set[type]) -> Floats:
    cells = records.nested(path)
    found = _of_column(records.column(path), scale) if cells is None or kinds & NESTED else _floats(cells, scale, kinds)
    return records.spread(path, found)


def _checked_numbers(records: Records, schema: Schema, path: str, found: Floats) -> Floats:
    scale = schema.fields.scale
    if (bad := np.isnan(found) if scale == "logit" else ~((found >= 0) & (found <= 1))).any():
        records.reject(records.are_null(path, bad), Reason.MISSING_SCORE, path, "", schema.fields.hint)
        records.reject(bad, Reason.BAD_SCORE, path, _RANGES[scale])
    return found


def _floats(cells: list[Any], scale: str, kinds: set[type]) -> Floats:
    """A few cells that are not floats do not slow the others down."""
    if float not in kinds:
        return _of_column(flat(cells)[0], scale)
    odd = list(compress(count(), map(is_not, map(type, cells), repeat(float)))) if len(kinds) > 1 else []
    plain = cells.copy() if odd else cells
    for place in odd:
        plain[place] = 0.0
    found = np.fromiter(plain, float, len(plain)) / (100 if scale == "percent" else 1)
    if odd:
        found[odd] = _of_column(flat([cells[place] for place in odd])[0], scale)
    return found


def _of_column(column: pa.Array, scale: str) -> Floats:
    if scale != "percent":
        return values.numbers(column, decimal_comma=True)
    return values.numbers(pc.utf8_rtrim(column, "% ") if values.is_text(column) else column, decimal_comma=True) / 100
