"""The headers of a batch of messages, by name in lower case. Where a name repeats, the last counts."""

from functools import cached_property
from itertools import repeat
from typing import Any

Pairs = list[tuple[str, bytes | None]]


class Headers:
    def __init__(self, of_messages: list[Pairs | None]) -> None:
        self._of_messages = of_messages

    def named(self, name: str) -> list[Any]:
        found: list[Any] = [None] * len(self._of_messages)
        for number, spelling in enumerate(self._spellings.get(name, ())):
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
