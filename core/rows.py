"""Predictions as columns: what every source yields and the engine takes in. Values here are already valid."""

from dataclasses import dataclass

from core.bins import Floats, Ints

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Categories:
    """A text column, as a code for each row into the distinct names."""

    codes: Ints
    names: list[str]

    def __getitem__(self, index: Ints | slice) -> "Categories":
        return Categories(self.codes[index], self.names)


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

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Ints | slice) -> "Rows":
        columns = {name: column for name, column in vars(self).items() if column is not None}
        segments = tuple(segment[index] for segment in columns.pop("segments"))
        return Rows(**{name: column[index] for name, column in columns.items()}, segments=segments)
