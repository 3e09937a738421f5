"""Tables of numpy columns."""

from collections.abc import Sequence
from dataclasses import fields
from io import BytesIO
from typing import Self

import numpy as np

from core.bins import Ints, Mask


class Columns:
    """For a dataclass whose every field is an array with one entry for each row, or None in all its instances."""

    def __init__(self, *columns: np.ndarray | None) -> None:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, index: Ints | Mask | slice) -> Self:
        if isinstance(index, np.ndarray) and index.dtype == bool:
            index = slice(None) if index.all() else np.flatnonzero(index)  # masks are slow, and more so in 2D
        return type(self)(*(None if column is None else _taken(column, index) for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))

    def to_bytes(self) -> bytes:
        np.savez(file := BytesIO(), **{name: column for name, column in vars(self).items() if column is not None})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(BytesIO(data), allow_pickle=False) as columns:
            return cls(*(columns.get(field.name) for field in fields(cls)))  # type: ignore[arg-type]


def _taken(column: np.ndarray, index: Ints | Mask | slice) -> np.ndarray:
    return column[index] if isinstance(index, slice) else column.take(index, axis=0)
