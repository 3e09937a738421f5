"""The headers of a batch of messages, by name in lower case. Where a name repeats, the last counts."""

from functools import cached_property
from itertools import repeat
from operator import itemgetter
from typing import Any

from consumers.records import is_constant

Pairs = list[tuple[str, bytes | None]]


class Headers:
    def __init__(self, of_messages: list[Pairs | None]) -> None:
        self._of_messages = of_messages

    def named(self, name: str) -> list[Any]:
        return self._at_one_place(name) or self._anywhere(name)

    def _at_one_place(self, name: str) -> list[Any] | None:
        """A producer writes its headers in one order, which is far quicker to confirm than to search."""
        first = next(iter(self._of_messages), None) or []
        places = [place for place, (spelling, _) in enumerate(first) if spelling.lower() == name]
        if len(places) != 1 or not self._are_as_many:
            return None
        pairs = list(map(itemgetter(places[0]), self._of_messages))  # type: ignore[arg-type]
        if is_constant(pairs):
            return [pairs[0][1]] * len(pairs)
        is_same = [spelling for spelling, _ in pairs].count(pairs[0][0]) == len(pairs)
        return [value for _, value in pairs] if is_same else None

    @cached_property
    def _are_as_many(self) -> bool:
        return all(self._of_messages) and len(set(map(len, self._of_messages))) == 1  # type: ignore[arg-type]

    def _anywhere(self, name: str) -> list[Any]:
        found: list[Any] = [None] * len(self._of_messages)
        for number, spelling in enumerate(self._spellings.get(name, ()) if any(self._of_messages) else ()):
            spelt = list(map(dict.get, self._maps, repeat(spelling)))
            found = [old if new is None else new for old, new in zip(found, spelt, strict=True)] if number else spelt
        return found

    @cached_property
    def _maps(self) -> list[dict[str, bytes | None]]:
        return [dict(pairs) if pairs else {} for pairs in self._of_messages]

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for spelling in sorted(set[str]().union(*self._maps)):
            found.setdefault(spelling.lower(), []).append(spelling)
        return found
