"""What came of a batch of records: the good rows, and why each of the others was rejected."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from consumers.records import Reason
from core.bins import Floats, Ints, Mask
from core.labels.join import Labels
from core.rows import Rows

Good = TypeVar("Good", Rows, Labels)


class Reject(NamedTuple):
    message: int  # its place in the batch
    reason: Reason
    fault: str


@dataclass(frozen=True, eq=False)
class Checked(Generic[Good]):
    """A record is a row, or a message that could not be split into rows."""

    rows: Good  # the good records, in order
    reasons: Ints  # [record]
    times_ms: Floats  # [record], NaN where there is none
    messages: Ints  # [record] the place of its message in the batch, in order
    fault: Callable[[int], str]  # of a rejected record, or of a good one's unreadable label
    has_bad_label: Mask | None = None  # [record]
    given_examples: dict[Reason, tuple[int, str]] = field(default_factory=dict)

    @cached_property
    def examples(self) -> dict[Reason, tuple[int, str]]:
        """For each reason, the first such record and its fault."""
        if not len(bad := self.reasons.nonzero()[0]):
            return {}
        firsts = sorted(bad[np.unique(self.reasons[bad], return_index=True)[1]].tolist())
        return {Reason(self.reasons[first]): (first, self.fault(first)) for first in firsts} | self.given_examples

    @cached_property
    def bad_labels(self) -> tuple[int, str]:
        """How many good predictions had a label that cannot be read, and one's fault."""
        bad = [] if self.has_bad_label is None else self.has_bad_label.nonzero()[0].tolist()
        return (len(bad), self.fault(bad[0])) if len(bad) else (0, "")

    def rejects(self) -> Iterator[Reject]:
        bad = np.flatnonzero(self.reasons)
        for record in bad[np.diff(self.messages[bad], prepend=-1) != 0].tolist():
            yield Reject(int(self.messages[record]), Reason(self.reasons[record]), self.fault(record))

    def of_messages(self, places: Ints) -> "Checked[Good]":
        """The part that came from these messages, at a cost that depends on its size alone."""
        reasons = self.reasons[records := self._records_of(places)]
        return Checked(
            self.rows[self._row_numbers[records[reasons == 0]]],
            reasons,
            self.times_ms[records],
            self.messages[records],
            lambda record: self.fault(records[record]),
            None if self.has_bad_label is None else self.has_bad_label[records],
        )

    def _records_of(self, places: Ints) -> Ints:
        starts, ends = self._starts.take(places, mode="clip"), self._starts.take(places + 1, mode="clip")
        if ((counts := ends - starts) == 1).all():
            return starts
        return np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())

    @cached_property
    def _starts(self) -> Ints:
        """[place in the batch] the first record of that message or a later one."""
        return np.r_[0, np.bincount(self.messages).cumsum()]

    @cached_property
    def _row_numbers(self) -> Ints:
        return (self.reasons == 0).cumsum() - 1
