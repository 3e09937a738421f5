"""Predictions as columns: what every source yields and the engine takes in. Values here are already valid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.bins import Floats, Ints

UNKNOWN = -1
NO_ID = 0
SUM_TOLERANCE = 0.05  # scores that were rounded for logging do not quite sum to 1


@dataclass(frozen=True, eq=False)
class Categories:
    """A text column, as a code for each row into the distinct names."""

    codes: Ints
    names: list[str]

    def __getitem__(self, index: Ints | slice) -> "Categories":
        return Categories(self.codes[index], self.names)

    def present(self) -> list[str]:
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes)).tolist()]

    @classmethod
    def blank(cls, rows: int) -> "Categories":
        return cls(np.zeros(rows, np.int32), [""])

    @classmethod
    def joined(cls, parts: Sequence["Categories"]) -> "Categories":
        known: dict[str, int] = {}
        codes = [np.array([known.setdefault(n, len(known)) for n in p.names], np.int32)[p.codes] for p in parts]
        return cls(np.concatenate(codes), list(known))


@dataclass(frozen=True, eq=False)
class Values:
    """One input feature. A row has a number, a text, or neither, so no batch has to decide its kind."""

    numbers: Floats  # finite, or NaN
    texts: Categories | None = None  # the empty name where a row has no text; None where none has

    def __getitem__(self, index: Ints | slice) -> "Values":
        return Values(self.numbers[index], self.texts and self.texts[index])

    def has_any(self) -> bool:
        return self.texts is not None or not np.isnan(self.numbers).all()

    @classmethod
    def joined(cls, parts: Sequence["Values"]) -> "Values":
        numbers = np.concatenate([part.numbers for part in parts])
        if not any(part.texts for part in parts):
            return cls(numbers)
        return cls(numbers, Categories.joined([part.texts or Categories.blank(len(part.numbers)) for part in parts]))


@dataclass(frozen=True, eq=False)
class Rows:
    """A binary model has one scored class, the positive one, which is class 1. Otherwise every class is scored."""

    scores: Floats  # [row, scored class], within [0, 1]
    times_ms: Ints | None = None  # only a reference may lack them
    versions: Categories | None = None  # None where no row names one, which is version ""
    segments: tuple[Categories, ...] = ()  # in the order of the model's segments
    weights: Floats | None = None
    predicted: Ints | None = None  # the logged decision as a class index, or UNKNOWN
    labels: Ints | None = None  # a class index, or UNKNOWN
    ids: Ints | None = None  # hashed, or NO_ID
    features: tuple[Values, ...] = ()  # in the order of the model's features
    bins: Ints | None = None  # of the scores, where they were worked out ahead

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def versions_or_blank(self) -> Categories:
        return self.versions or Categories.blank(len(self))

    def __getitem__(self, index: Ints | slice) -> "Rows":
        columns = {name: column for name, column in vars(self).items() if column is not None}
        segments, features = (tuple(each[index] for each in columns.pop(name)) for name in ("segments", "features"))
        return Rows(**{name: column[index] for name, column in columns.items()}, segments=segments, features=features)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        parts = [part for part in parts if len(part)] or parts[:1]

        def column(name: str, filler: int | None = None) -> Any:
            columns = [getattr(part, name) for part in parts]
            lacking = sum(each is None for each in columns)
            if lacking == len(parts) or (lacking and filler is None):
                return None
            pairs = zip(parts, columns, strict=True)
            return np.concatenate([np.full(len(part), filler, np.int8) if c is None else c for part, c in pairs])

        return cls(
            column("scores"),
            column("times_ms"),
            Categories.joined([part.versions_or_blank for part in parts]),
            tuple(Categories.joined(each) for each in zip(*(part.segments for part in parts), strict=True)),
            column("weights"),
            column("predicted", UNKNOWN),
            column("labels", UNKNOWN),
            column("ids", NO_ID),
            tuple(Values.joined(each) for each in zip(*(part.features for part in parts), strict=True)),
        )
