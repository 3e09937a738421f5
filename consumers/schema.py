"""Where a record keeps each of the things that we read."""

import re
from dataclasses import dataclass
from functools import cached_property

import msgspec

from core.errors import InputError

BINARY = ("0", "1")
MOST_CLASSES = 100
CLASS = "{class}"


class Fields(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Paths such as `output.probabilities[1]`. A field whose path is None or empty is not read."""

    score: str = "score"
    timestamp: str | None = "timestamp"
    version: str | None = "version"
    weight: str | None = None
    prediction: str | None = None
    label: str | None = "label"
    id: str | None = "id"

    @property
    def score_pattern(self) -> tuple[str, str]:
        """What stands before and after a class's name in the path of its score."""
        before, marker, after = self.score.partition(CLASS)
        return (before, after) if marker else (f"{self.score}_", "")


@dataclass(frozen=True)
class Schema:
    fields: Fields
    classes: tuple[str, ...] = BINARY
    segments: tuple[str, ...] = ()
    positive: str | None = None  # a binary model's positive label, where that is not 1 or true

    @cached_property
    def score_paths(self) -> list[str]:
        before, after = self.fields.score_pattern
        each_class = [before + escaped(name) + after for name in self.classes]
        return [self.fields.score] if self.classes == BINARY else each_class

    @property
    def label_paths(self) -> list[str]:
        """Of a record that is a label."""
        return list(dict.fromkeys(filter(None, (self.fields.id, self.fields.timestamp, self.fields.label))))

    @cached_property
    def paths(self) -> list[str]:
        named = (getattr(self.fields, name) for name in Fields.__struct_fields__ if name != "score")
        return list(dict.fromkeys([*self.score_paths, *filter(None, named), *self.segments]))


def steps(path: str) -> list[str | int]:
    """`a.b[1]` is ["a", "b", 1]. A backslash makes the next character part of a name."""
    name = r"(?:\\.|[^.\[\\])+"
    if not re.fullmatch(rf"(?:{name}|\[\d{{1,4}}\])(?:\.{name}|\[\d{{1,4}}\])*", path):
        raise InputError(f"{path!r} is not a field path; write one like output.probabilities[1]")
    found = re.findall(rf"\[(\d+)\]|({name})", path)
    return [int(index) if index else re.sub(r"\\(.)", r"\1", key) for index, key in found]


def escaped(name: str) -> str:
    return re.sub(r"([.\[\\])", r"\\\1", name)
