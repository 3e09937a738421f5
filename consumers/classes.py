"""Labels and logged decisions as class indexes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from consumers import values
from consumers.records import Fault, Reason, Records
from consumers.schema import BINARY, Schema
from consumers.vectors import ASK_ORDER, NAMELESS, Classes, entries_of
from core.bins import Ints
from core.rows import UNKNOWN

_UNREADABLE = -2


def read_classes(records: Records, schema: Schema, path: str, reason: Reason) -> Ints:
    cells = records.nested(path)
    if cells and not {list, dict}.isdisjoint(map(type, cells)):
        classes = Classes(schema)
        named = [_hot_class(cell, classes, reason) if type(cell) in (list, dict) else cell for cell in cells]
        records = replace(records, columns={path: named})  # it shares its reasons and faults
    column = records.column(path)
    names = values.categories(column)
    indexes = records.spread(path, np.array([_class_index(name, schema) for name in names.names], np.int8)[names.codes])
    if max(map(len, names.names), default=0) >= values.LONGEST_NAME:
        is_long = pc.greater(pc.utf8_length(values.as_text(column)), values.LONGEST_NAME).fill_null(False)
        is_long = records.spread(path, is_long.to_numpy(zero_copy_only=False))
        records.reject(is_long, Reason.TOO_LARGE, path, f"longer than {values.LONGEST_NAME} characters")
        indexes[is_long] = UNKNOWN
    fault = "not 0, 1, true or false (name the positive label with `positive`)"
    records.reject(
        indexes == _UNREADABLE, reason, path, fault if schema.classes == BINARY else "not one of the classes"
    )
    return np.maximum(indexes, UNKNOWN)


def means_no_label(text: str, schema: Schema) -> bool:
    """A word such as `None` or `NA` does, unless a class has that very name."""
    named = (*schema.classes, *schema.fields.score_classes, schema.positive)
    is_class = text.strip().casefold() in (str(name).casefold() for name in named if name)
    return values.canonical_label(text) in values.NO_LABEL and not is_class


def _hot_class(cell: Any, classes: Classes, reason: Reason) -> Any:
    """The class of a one-hot vector or map. A list of one value is that value."""
    names, marks = entries_of(cell)
    if type(cell) is list and len(cell) == 1 and not names:
        return cell[0]
    marks = list(marks)
    if marks.count(1) != 1 or marks.count(0) != len(marks) - 1:
        return Fault(reason, "a list or an object must be one-hot; for a label in each item, end the path with [*]")
    if names:
        return list(names)[marks.index(1)]
    if classes.at(0) == NAMELESS:
        return Fault(reason, f"it is a vector {ASK_ORDER}")
    if len(marks) != len(classes.names):
        return Fault(reason, f"it has {len(marks)} values, for {len(classes.names)} classes")
    return classes.names[classes.at(marks.index(1))]


def _class_index(name: str, schema: Schema) -> int:
    if schema.positive is None and name in schema.classes:
        return schema.classes.index(name)
    if means_no_label(name, schema):
        return UNKNOWN
    label, known = values.canonical_label(name), [values.canonical_label(known) for known in schema.classes]
    if schema.positive is not None:
        return int(label == values.canonical_label(schema.positive))
    return known.index(label) if label in known else _UNREADABLE
