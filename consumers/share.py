"""All that one reader takes from some records, as plain data: the same whether a worker or the monitor decoded them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np

from consumers.checked import Checked, Good
from consumers.decoding.topic import Decoded, Reader
from consumers.kafka.fetched import Fetched
from consumers.records import Reason
from consumers.validation import filled_times
from core.bins import Ints, Mask


class Rejection(NamedTuple):
    """The records that were rejected for one reason, and an example."""

    reason: Reason
    records: int
    fault: str
    partition: int
    offset: int


class Passing(NamedTuple):
    """Records that tell how far each partition has come, where some were filtered out."""

    partitions: Ints
    times_ms: Ints


@dataclass(frozen=True, eq=False)
class Share(Generic[Good]):
    rows: Good
    partitions: Ints  # [row]
    taken: int  # messages that passed the filter
    filtered: int
    mismatch: str  # why none passed, if that was asked
    rejections: list[Rejection]
    reject_reasons: Ints  # [rejected record]
    reject_times_ms: Ints | None  # each goes with a good row's time, if there is one; its own is not to be trusted
    bad_labels: tuple[int, str]
    delays_ms: dict[int, int]  # by partition: from the latest good row's event to its record
    passing: Passing | None


def share_of(
    reader: Reader, decoded: Decoded[Good], fetched: Fetched, is_new: Mask | None = None, explains: bool = False
) -> Share[Good]:
    """`decoded` is of the records that are new, which by default is all. `explains` asks for the mismatch."""
    checked, count = decoded.checked, len(fetched.messages) if is_new is None else int(np.count_nonzero(is_new))
    messages = checked.messages if len(checked.rows) == len(checked.reasons) else checked.messages[checked.reasons == 0]
    filtered, is_filtering = count - len(decoded.taken) - len(decoded.unsure), reader.schema.fields.conditions
    return Share(
        checked.rows,
        fetched.partitions[messages],
        len(decoded.taken),
        filtered,
        _printable(decoded.mismatch()) if explains and filtered else "",
        _rejections(decoded, fetched),
        *_rejected(checked),
        (checked.bad_labels[0], _printable(checked.bad_labels[1])),
        _delays_ms(fetched, messages, checked.rows.times_ms) if is_filtering else {},
        _passing(fetched, is_new) if filtered else None,
    )


def named_rejects(decoded: Decoded[Good]) -> Iterator[tuple[int, str, str]]:
    """Each bad message's place in the batch, reason and fault."""
    return ((place, reason.name.lower(), fault) for place, reason, fault in decoded.rejects())


def _rejections(decoded: Decoded[Good], fetched: Fetched) -> list[Rejection]:
    return [
        Rejection(reason, count, _printable(fault), int(fetched.partitions[at]), fetched.messages[at].offset() or 0)
        for (at, reason, fault), count in decoded.summary()
    ]


def _rejected(checked: Checked[Good]) -> tuple[Ints, Ints | None]:
    is_bad = checked.reasons != Reason.NONE
    if not (len(checked.rows) and is_bad.any()):
        return checked.reasons[is_bad], None
    return checked.reasons[is_bad], filled_times(np.where(is_bad, np.nan, checked.times_ms), 0)[is_bad]


def _delays_ms(fetched: Fetched, messages: Ints, times_ms: Any) -> dict[int, int]:
    partitions = fetched.partitions[messages]
    lasts = np.full(partitions.max(initial=0) + 1, -1)
    lasts[partitions] = np.arange(len(partitions))
    return {
        number: max(0, fetched.messages[messages[last]].timestamp()[1] - int(times_ms[last]))
        for number, last in enumerate(lasts.tolist())
        if last >= 0
    }


def _passing(fetched: Fetched, is_new: Mask | None) -> Passing:
    places = fetched.tails if is_new is None else fetched.tails[is_new[fetched.tails]]
    return Passing(fetched.partitions[places], fetched.times_ms(places))


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
