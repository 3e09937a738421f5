"""Tables of numpy columns."""

from collections.abc import Sequence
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
        return type(self)(*(None if column is None else column[index] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))
