"""A shortcut for `output(...)[*]`: a batch's tensors as one matrix, with no Python list for each row.

The layout is learnt from one message. A batch that has rows in any other layout takes the long way.
"""

from typing import Any, NamedTuple

import pyarrow as pa

from consumers.decoding.cells import MISSHAPEN, Cells
from consumers.decoding.paths import EVERY, Call, Choice
from consumers.lists import floats, joined, kinds_of
from consumers.records import is_absent
from consumers.schema import MOST_CLASSES


class Tensors(NamedTuple):
    data: list[Any]  # [message] its rows, end to end; where it has none, what the path gives instead
    width: int


class _Layout(NamedTuple):
    names: list[Any]  # of all the outputs
    place: int
    width: int


def tensors_at(cells: Cells, choice: Choice) -> Tensors | None:
    for path in choice:
        if path[-1] == EVERY and isinstance(call := path[-2], Call) and call.name == "output":
            outputs = cells.at((*path[:-2], "outputs"))
            if layout := _layout(next(filter(None, outputs), None), call.arguments):
                return _completed(Tensors(_data(outputs, layout), layout.width), cells, choice)
        if not is_absent(cells.first((path,))):
            break
    return None


def as_rows(data: list[Any], width: int) -> pa.Array | list[Any]:
    """From rows that are end to end."""
    numbers, odd = floats(items := joined(data))
    if odd:
        return [items[start : start + width] for start in range(0, len(items), width)]
    return pa.FixedSizeListArray.from_arrays(pa.array(numbers), width)


def _layout(tensors: Any, wanted: tuple[str, ...]) -> _Layout | None:
    try:
        names = [tensor["name"] for tensor in tensors]
        place = next(names.index(name) for name in wanted if name in names)
        _, width = tensors[place]["shape"]
    except (*MISSHAPEN, ValueError, StopIteration):
        return None
    return _Layout(names, place, width) if type(width) is int and 1 < width <= MOST_CLASSES else None


def _data(outputs: list[Any], layout: _Layout) -> list[Any]:
    """None where a message is not in the layout."""
    (names, place, width), found = layout, []
    for tensors in outputs:
        try:
            data = (tensor := tensors[place])["data"]
            fits = (
                (tensor["name"] == names[place] if len(tensors) == 1 else [each["name"] for each in tensors] == names)
                and type(data) is list
                and type(data[0]) is not list
                and not len(data) % width
                and tensor["shape"] == [len(data) // width, width]
            )
        except MISSHAPEN:
            fits = False
        found.append(data if fits else None)
    return found


def _completed(tensors: Tensors, cells: Cells, choice: Choice) -> Tensors | None:
    if kinds_of(tensors.data) == {list}:
        return tensors
    odd = [place for place, data in enumerate(tensors.data) if data is None]
    for place, cell in zip(odd, cells.only(odd).first(choice), strict=True):
        if isinstance(cell, list):
            return None
        tensors.data[place] = cell
    return tensors
