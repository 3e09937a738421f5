"""The checked rows of a file or a folder, a batch at a time, and a tally of what was wrong with the others."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic

import numpy as np

from consumers import values
from consumers.checked import Checked, Good
from consumers.classes import means_no_label
from consumers.files.records import Batch
from consumers.files.spreadsheet import plain_version
from consumers.records import Reason, Records
from consumers.schema import BINARY, Fields, Schema
from consumers.validation import filled_times
from core.bins import Ints
from core.errors import InputError
from core.rows import Rows

log = logging.getLogger(__name__)

_MOST_SPELLINGS = 100


class FileRows(Generic[Good]):
    """Can be read once. The tallies are complete after that."""

    def __init__(
        self,
        path: Path,
        schema: Schema,
        batches: Iterator[Batch],
        checking: Callable[[Records, Schema], Checked[Good]],
    ) -> None:
        self.path, self._schema, self._batches = path, schema, batches
        self._checking: Callable[[Records, Schema], Checked[Good]] = checking
        self.accepted = 0
        self.rejected: Counter[Reason] = Counter()
        self.examples: dict[Reason, str] = {}  # where the first such record is, and its fault
        self.bad_labels = 0, ""  # how many good predictions had a label that cannot be read, and one's fault
        self._labels: Counter[str] = Counter()  # of a binary model, as they are written
        self._no_label = ""  # a word that was taken to mean that there is none
        self._versions: dict[str, str] = {}  # as they are written, by their plain form
        self._last_ms = np.nan
        self._untimed: Counter[int] = Counter()  # rejects, by reason, before any record with a time
        self._shown_twice = 0

    def batches(
        self,
        on_progress: Callable[[int], None] = lambda records: None,
        on_rejects: Callable[[Ints, Ints], None] = lambda times_ms, reasons: None,
    ) -> Iterator[Good]:
        """A reject whose time cannot be read is given its neighbour's."""
        mismatch = ""
        for batch in self._batches:
            mismatch = mismatch or batch.mismatch
            if not len(batch.records.reasons):
                continue
            checked = self._checking(batch.records, batch.schema)
            self._tally(batch, checked)
            self._note_doubts(batch.records.trial(), batch.schema.fields, checked)
            if isinstance(checked.rows, Rows) and checked.rows.versions:
                self._refuse_two_spellings(checked.rows.versions.present())
            self._date_rejects(checked, on_rejects)
            on_progress(len(checked.reasons))
            yield checked.rows
        if not (self.accepted or self.rejected):
            why = mismatch or self._schema.fields.filter
            raise InputError(f"{self.path} has no rows" + (f" that pass the filter: {why}" if why else ""))
        self._warn_of_doubts()

    def doubt_of_positive(self) -> str | None:
        """With labels 1 and 2, reading the one and rejecting the other would leave every row with the same."""
        known, names = self._labels.keys() & BINARY, ", ".join(f"{name!r:.40}" for name in sorted(self._labels)[:5])
        if self._schema.positive is None and len(known) == 1 < len(self._labels):
            return f"{self.path} has the labels {names}; name the positive one with `positive`"
        return None

    def doubt_of_negatives(self) -> str | None:
        """Every label but the positive one counts as negative, and so would a typo."""
        positive = self._schema.positive
        others = [each for each in self._labels.most_common() if each[0] != values.canonical_label(positive or "")]
        if positive is None or len(others) < 2:
            return None
        shown = ", ".join(f"{name!r:.40} ({count:,})" for name, count in others[:5])
        return f"{self.path} has more than one label besides the positive {positive!r}: {shown}"

    def _tally(self, batch: Batch, checked: Checked[Good]) -> None:
        prefix = "" if batch.file == self.path else f"{batch.file.relative_to(self.path)}, "
        for reason, (index, fault) in checked.examples.items():
            place = "" if index < 0 else f"row {batch.rows_before + checked.messages[index] + 1}: "
            self.examples.setdefault(reason, prefix + place + fault)
        self.accepted += len(checked.rows)
        counts = np.bincount(checked.reasons[checked.reasons != 0])
        self.rejected.update({Reason(reason): int(count) for reason, count in enumerate(counts) if count})
        self.bad_labels = self.bad_labels[0] + checked.bad_labels[0], self.bad_labels[1] or checked.bad_labels[1]

    def _note_doubts(self, records: Records, fields: Fields, checked: Checked[Good]) -> None:
        if self._schema.classes == BINARY and records.has(fields.label) and len(self._labels) < _MOST_SPELLINGS:
            labels = values.categories(records.column(fields.label))
            for name, count in zip(labels.names, np.bincount(labels.codes).tolist(), strict=False):
                if means_no_label(name, self._schema):
                    self._no_label = self._no_label or name
                else:
                    self._labels[values.canonical_label(name)] += count
        if fields.timezone != "UTC":
            never_ms = np.full(len(checked.times_ms), np.iinfo(np.int64).max)
            latest_ms = values.times_ms(records.column(fields.timestamp), fields.timezone, lambda: never_ms)
            self._shown_twice += int((records.spread(fields.timestamp, latest_ms) > checked.times_ms).sum())

    def _warn_of_doubts(self) -> None:
        if self._shown_twice:
            said = "%s: %d times are in an hour that clocks in %s show twice, and are taken as the first"
            log.warning(said, self.path, self._shown_twice, self._schema.fields.timezone)
        positive, word = self._schema.positive, self._no_label
        if positive and word and set(self._labels) == {values.canonical_label(positive)}:
            said = "%s has no negative label, as %r means no label; if it is a class, name both in `score_classes`"
            log.warning(said, self.path, word)

    def _refuse_two_spellings(self, versions: list[str]) -> None:
        for version in versions:
            if (first := self._versions.setdefault(plain_version(version), version)) != version:
                fault = f"has the versions {first!r} and {version!r}, which may be one or two"
                raise InputError(f"{self.path} {fault}; save each version as text, in one way")

    def _date_rejects(self, checked: Checked[Good], on_rejects: Callable[[Ints, Ints], None]) -> None:
        if not (checked.reasons.any() or self._untimed):
            self._last_ms = checked.times_ms[-1]
            return
        bad, times_ms = np.flatnonzero(checked.reasons), np.r_[self._last_ms, checked.times_ms]
        if not len(known_ms := times_ms[~np.isnan(times_ms)]):
            self._untimed.update(checked.reasons[bad].tolist())
            return
        self._last_ms = known_ms[-1]
        while self._untimed:
            reason, count = self._untimed.popitem()
            on_rejects(np.broadcast_to(int(known_ms[0]), count), np.full(count, reason, np.int8))
        if len(bad):
            on_rejects(filled_times(times_ms, 0)[bad + 1], checked.reasons[bad])
