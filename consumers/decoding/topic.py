"""A batch of a topic's messages to checked rows for all its readers. Each message is parsed once, however many read it.

This step keeps no offsets and no time, and needs only the configuration and the registry.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Generic

import numpy as np

from consumers.checked import Checked, Good, Reject
from consumers.decoding.cells import Cells, is_whole_read_as_text, plain_paths
from consumers.decoding.headers import Headers
from consumers.decoding.json_payload import Hints, JsonPayloads, Payload
from consumers.decoding.paths import HEADERS, KEY, VALUE, Choice, Path, Plain, plain_start
from consumers.decoding.payloads import Payloads
from consumers.decoding.rows import RowReader
from consumers.decoding.selection import Condition, Selector, mismatch
from consumers.kafka.fetched import Fetched
from consumers.records import Fault, Reason
from consumers.registry.client import Registry
from consumers.registry.framing import KEY_HEADER, VALUE_HEADER
from consumers.schema import Schema
from consumers.validation import Envelope, check, check_labels
from core.bins import Ints, Mask

_READABLE = Reason.EMPTY, Reason.WRONG_TYPE  # a filter can tell that such a message lacks its field


@dataclass(frozen=True, eq=False)
class Reader:
    model: str
    schema: Schema
    of_labels: bool = False


@dataclass(frozen=True, eq=False)
class Decoded(Generic[Good]):
    """One reader's share of a batch. Messages are named by their place in it."""

    checked: Checked[Good]
    taken: Ints  # the messages that passed its filter
    unsure: Ints  # those too broken for its filter to judge, which may be another reader's
    faults: dict[int, Fault]  # by message, of the whole batch
    broken: dict[Reason, Ints]  # likewise, the messages that could not be parsed
    mismatch: Callable[[], str]  # why none was taken

    def rejects(self) -> Iterator[Reject]:
        """Each message that is rejected or has a rejected row, once, with its first fault."""
        yield from self.checked.rejects()
        yield from (Reject(place, self.faults[place].reason, self.faults[place].text) for place in self.unsure.tolist())

    def summary(self) -> Iterator[tuple[Reject, int]]:
        """For each reason, an example and the number of records."""
        checked = self.checked
        for reason, (record, fault) in checked.examples.items():
            yield Reject(int(checked.messages[record]), reason, fault), int(np.count_nonzero(checked.reasons == reason))
        for reason, places in self.broken.items() if len(self.unsure) else ():
            if len(ours := np.intersect1d(places, self.unsure, assume_unique=True)):
                yield Reject(int(ours[0]), reason, self.faults[ours[0]].text), len(ours)

    def among(self, is_kept: Mask) -> "Decoded[Good]":
        taken, unsure = self.taken[is_kept[self.taken]], self.unsure[is_kept[self.unsure]]
        return replace(self, checked=self.checked.of_messages(taken), taken=taken, unsure=unsure)


class TopicDecoder:
    def __init__(self, readers: Sequence[Reader], registry: Registry) -> None:
        self._readers = readers
        self._filters = [Condition.each(each.schema.fields.conditions, each.schema.fields) for each in readers]
        self._selector = Selector(self._filters)
        alike: dict[str, list[int]] = {}
        for number, reader in enumerate(readers):
            alike.setdefault(repr((reader.of_labels, reader.schema.unfiltered())), []).append(number)
        self._groups = [(RowReader(readers[n[0]].schema, readers[n[0]].of_labels), n) for n in alike.values()]
        choices = [*self._selector.choices, *(choice for rows, _ in self._groups for choice in rows.choices)]
        is_inference = any(reader.schema.fields.preset_settings.get("inference") for reader in readers)
        self._values = Payloads(
            plain_paths(choices, VALUE), registry, is_inference, is_whole_read_as_text(choices), self._hints(choices)
        )
        checked = [*self._selector.choices, *(choice for rows, _ in self._groups for choice in rows.checked_choices)]
        self._featureless = JsonPayloads(plain_paths(checked, VALUE)) if len(checked) < len(choices) else None
        self._keys = Payloads(list(filter(None, plain_paths(choices, KEY))), registry)

    def decode(self, fetched: Fetched, latest_ms: float) -> dict[Reader, Decoded[Any]]:
        """An event after `latest_ms` is rejected. Raises RegistryUnavailable where a schema cannot be had yet."""
        payload = self._values.read(bodies := fetched.values(), partial(fetched.header, VALUE_HEADER))
        if self._featureless:
            self._mend_features(payload, bodies, self._featureless)
        return self._shared_out(fetched, payload, latest_ms)

    def _hints(self, choices: list[Choice]) -> Hints:
        exact = [*self._selector.choices, *(choice for rows, _ in self._groups for choice in rows.exact_choices)]
        named = [*self._selector.choices, *(choice for rows, _ in self._groups for choice in rows.named_choices)]
        return Hints(_numeric_paths(choices, exact), plain_paths(named, VALUE))

    def _mend_features(self, payload: Payload, bodies: list[Any], featureless: JsonPayloads) -> None:
        """JSON that is sound but for bytes that are not UTF-8 in its features is read with those replaced."""
        faults = payload.faults.items()
        suspects = [n for n, fault in faults if fault.reason == Reason.MALFORMED and bodies[n].startswith(b"{")]
        still = featureless.read([bodies[place] for place in suspects]).faults
        if places := [place for index, place in enumerate(suspects) if index not in still]:
            mended = [bodies[place].decode(errors="replace").encode() for place in places]
            payload.patch(places, self._values.read(mended, lambda _: None))

    def _shared_out(self, fetched: Fetched, payload: Payload, latest_ms: float) -> dict[Reader, Decoded[Any]]:
        cells, faults = self._cells(fetched, payload), payload.faults
        broken = _broken(faults)
        chosen = self._selector.select(cells, [place for places in broken.values() for place in places.tolist()])
        envelope, found = Envelope(fetched.times_ms, fetched.keys, latest_ms), {}
        for rows, numbers in self._groups:
            reader, shares = self._readers[numbers[0]], [chosen[number][0] for number in numbers]
            records = rows.read(cells, faults, taken := _union(shares, cells.count))
            checked = (check_labels if reader.of_labels else check)(records, reader.schema, envelope)
            for number, share in zip(numbers, shares, strict=True):
                part: Any = checked if len(share) == len(taken) else checked.of_messages(share)
                why = str if len(share) else partial(mismatch, self._filters[number], cells)
                found[self._readers[number]] = Decoded(part, *chosen[number], faults, broken, why)
        return found

    def _cells(self, fetched: Fetched, payload: Payload) -> Cells:
        headers = cache(lambda: Headers(fetched.headers()))
        keys = cache(lambda: self._keys.read(fetched.keys(), partial(fetched.header, KEY_HEADER)))

        @cache
        def source(path: Path) -> list[Any] | None:
            if path[0] == HEADERS:
                return headers().named(str(path[1])) if len(path) == 2 else None
            if path == (KEY,):
                return fetched.keys()
            return (payload if path[0] == VALUE else keys()).columns.get(path[1:])  # type: ignore[arg-type]

        return Cells(len(fetched.messages), source)


def _numeric_paths(choices: list[Choice], exact: list[Choice]) -> set[Plain]:
    """Those that lead straight to a numeric feature, and that nothing else reads."""
    straight = [each for each in choices if len(each) == 1 and plain_start(each[0]) == each[0] and each not in exact]
    others = plain_paths((each for each in choices if each not in straight), VALUE)
    paths = plain_paths(choices, VALUE)
    outer = {path[:length] for path in paths for length in range(len(path))}
    return set(plain_paths(straight, VALUE)) - set(others) - outer


def _broken(faults: dict[int, Fault]) -> dict[Reason, Ints]:
    reasons = {fault.reason for fault in faults.values()}.difference(_READABLE)
    return {each: np.array([n for n, fault in faults.items() if fault.reason == each]) for each in sorted(reasons)}


def _union(shares: list[Ints], count: int) -> Ints:
    if len(shares) == 1 or len(shares[0]) == count:
        return shares[0]
    is_taken = np.zeros(count, bool)
    is_taken[np.concatenate(shares)] = True
    return np.flatnonzero(is_taken)
