"""The texts that fields such as a version or a segment have had. msgspec reads a listed text with no new string."""

from collections.abc import Collection, Mapping
from typing import Any

from consumers.decoding.paths import Plain
from consumers.values import LONGEST_NAME

Known = tuple[tuple[Plain, tuple[str, ...]], ...]
_MOST_TEXTS = 500  # a field that has had more is left to be read as any other
_LEAST_MESSAGES, _MOST_MISSED = 1000, 0.002


class Vocabulary:
    def __init__(self, paths: Collection[Plain]) -> None:
        self.known: Known = ()
        self._texts = {path: set[str]() for path in paths}
        self._has_learned = False

    def follow(self, columns: Mapping[Plain, Any], messages: int, missed: int) -> None:
        """`missed` messages had a text that was not known. Only heavy traffic repays the learning."""
        if messages < _LEAST_MESSAGES or (self._has_learned and missed < messages * _MOST_MISSED):
            return
        for path, texts in self._texts.items():
            texts.update(cell for cell in columns.get(path, ()) if type(cell) is str)
        self._texts = {path: texts for path, texts in self._texts.items() if _are_names(texts)}
        self.known = tuple((path, tuple(sorted(texts))) for path, texts in self._texts.items() if texts)
        self._has_learned = True


def _are_names(texts: set[str]) -> bool:
    return len(texts) <= _MOST_TEXTS and all(len(text) <= LONGEST_NAME and text.isprintable() for text in texts)
