"""A user's table, and altered copies of its rows.

Copies are put together from the table's own cells, so a model gets the kind of table, the names and the types that it
was given. Every copy is new, so a model may overwrite it.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import narwhals as nw
import numpy as np
from narwhals.exceptions import DuplicateError
from numpy.typing import NDArray

from core.bins import Ints, Mask
from core.errors import InputError

NativeColumn = Any  # in the table's own library; an array of indices takes cells from it


class Contents(NamedTuple):
    known: NDArray[Any]  # the cells that are not missing
    is_missing: Mask
    is_categorical: bool = False  # by its declared type, whatever its values are
    order: Sequence[Hashable] = ()  # of categories, where the type has one


class Table(Protocol):
    names: list[Hashable]
    rows: int

    def column(self, position: int) -> NativeColumn: ...

    def contents(self, column: NativeColumn) -> Contents: ...

    def column_of(self, position: int, numbers: NDArray[Any]) -> NativeColumn:
        """These numbers, with the type of the column at that position."""

    def copy(self, rows: Ints, replaced: Mapping[int, NativeColumn]) -> Any:
        """These rows, with other columns in some positions."""


class ArrayTable:
    def __init__(self, array: NDArray[Any], names: Sequence[Hashable]) -> None:
        self._array, self.names, self.rows = np.array(array), list(names), len(array)

    def column(self, position: int) -> NativeColumn:
        return self._array[:, position]

    def contents(self, column: NativeColumn) -> Contents:
        is_missing = np.fromiter(map(_is_missing, column), bool) if column.dtype == object else column != column
        return Contents(column[~is_missing], is_missing)

    def column_of(self, position: int, numbers: NDArray[Any]) -> NativeColumn:
        return numbers.astype(self._array.dtype)

    def copy(self, rows: Ints, replaced: Mapping[int, NativeColumn]) -> Any:
        array = self._array.take(rows, axis=0)
        for position, column in replaced.items():
            array[:, position] = column
        return array


class FrameTable:
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self._frame, self.rows = frame.clone(), len(frame)
        self.names: list[Any] = list(frame.columns)

    def column(self, position: int) -> NativeColumn:
        return self._frame.get_column(self.names[position])

    def contents(self, column: NativeColumn) -> Contents:
        is_missing = column.is_null()
        if column.dtype.is_float():  # outside pandas, NaN is not null
            is_missing = is_missing | column.is_nan().fill_null(True)
        order = column.dtype.categories if column.dtype == nw.Enum else ()
        is_categorical = column.dtype in (nw.Categorical, nw.Enum)
        return Contents(column.filter(~is_missing).to_numpy(), is_missing.to_numpy(), is_categorical, order)

    def column_of(self, position: int, numbers: NDArray[Any]) -> NativeColumn:
        blank = nw.maybe_reset_index(self.column(position)[np.zeros(len(numbers), int)])
        return blank.scatter(list(range(len(numbers))), numbers)

    def copy(self, rows: Ints, replaced: Mapping[int, NativeColumn]) -> Any:
        frame = nw.maybe_reset_index(self._frame[rows, :])  # pipelines that join by index need it unique
        if not frame.implementation.is_pandas():
            return (frame.with_columns(*replaced.values()) if replaced else frame).to_native()
        native = frame.to_native()  # `with_columns` would take it apart and rebuild it, a column at a time
        for position, column in replaced.items():
            native.isetitem(position, column.to_native().set_axis(native.index))
        return native


def table_of(data: Any, columns: Sequence[Hashable]) -> Table:
    table = _array_table(data, columns) if isinstance(data, np.ndarray) else _frame_table(data)
    if not table.rows or not table.names:
        raise InputError(f"data is empty: it has {table.rows} rows and {len(table.names)} columns")
    return table


def position_of(table: Table, name: Hashable) -> int:
    if name not in table.names:
        raise InputError(f"data has no column {name!r}; its columns begin {table.names[:10]}")
    return table.names.index(name)


def cells_of(table: Table, column: NativeColumn) -> list[Any]:
    """With None for each that is missing."""
    contents = table.contents(column)
    known = iter(contents.known)
    return [None if is_missing else plain(next(known)) for is_missing in contents.is_missing]


def plain(value: Any) -> Any:
    """Python's own number or text in place of numpy's. Times stay, as fine ones would become integers."""
    return value.item() if isinstance(value, np.generic) and value.dtype.kind not in "mM" else value


def _array_table(array: NDArray[Any], columns: Sequence[Hashable]) -> Table:
    if array.ndim != 2:
        raise InputError(f"data must have rows and columns, and this array has shape {array.shape}")
    if not any(isinstance(name, str) for name in columns):
        return ArrayTable(array, range(array.shape[1]))
    if not len(columns) == len(set(columns)) == array.shape[1]:
        raise InputError(f"for an array, columns must be positions, or a name for each of its {array.shape[1]} columns")
    return ArrayTable(array, columns)


def _frame_table(data: Any) -> Table:
    try:
        return FrameTable(nw.from_native(data, eager_only=True))
    except DuplicateError:
        raise InputError("data has two columns of the same name") from None
    except TypeError:
        kinds = "a pandas or polars DataFrame, a pyarrow Table or a numpy array"
        raise InputError(f"data must be {kinds}, not {type(data).__name__}") from None


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(np.any(value != value))
    except TypeError:  # pandas' NA is neither equal nor unequal to itself
        return True
