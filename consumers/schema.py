"""Where a record keeps each of the things that we read, and the limits on what it may hold."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta, Struct, structs

from consumers.decoding.paths import Choice, choice_of, escaped, is_plain
from consumers.decoding.presets import preset_named
from core.errors import InputError

BINARY = ("0", "1")
CLASS = "{class}"
PATH_FIELDS = "score", "timestamp", "version", "weight", "prediction", "label", "id", "index"
POSITION = re.compile(r"(?:t:|LABEL_)?([0-9]{1,3})")  # what servers call a class that has no name

MOST_BYTES = 16 << 20
MOST_INFLATION = 200
MOST_ROWS = 100_000
MOST_CLASSES = 100

Wanted = str | int | bool | Annotated[tuple[str | int | bool, ...], Meta(min_length=1)]


class _Default(str):
    """A setting that was not given, which a preset may therefore give."""


class Source(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What predictions and labels have in common. A field whose path is None or empty is not read."""

    kind: ClassVar[str]

    preset: str | None = None
    within: tuple[str, ...] = ()
    filter: dict[str, Wanted] = {}
    route: str | None = _Default("")
    served_as: str | None = None
    id: str | None = _Default("id")
    index: str | None = None
    timestamp: str | None = _Default("timestamp")
    timezone: str = _Default("UTC")
    label: str | None = _Default("label")

    def __post_init__(self) -> None:
        for name, why in self.preset_settings.get("needs", {}).items():
            if not (given := getattr(self, name)) or isinstance(given, _Default):
                raise InputError(f"the preset {self.preset!r} needs `{name}`: {why}")
        for name in self.__struct_fields__:
            if isinstance(default := getattr(self, name), _Default):
                structs.force_setattr(self, name, self.preset_settings.get(name, str(default)))
        for path in filter(None, [*(getattr(self, name, None) for name in PATH_FIELDS), self.route, *self.filter]):
            self.choice(path.replace(CLASS, "0"))
        _require_zone(self.timezone)

    @property
    def preset_settings(self) -> dict[str, Any]:
        return preset_named(self.kind, self.preset)

    @property
    def hint(self) -> str:
        return self.preset_settings.get("hint", "")

    @property
    def conditions(self) -> dict[str, Wanted]:
        """All that a message must meet to be read."""
        route = {self.route: self.served_as} if self.route and self.served_as else {}
        return self.preset_settings.get("filter", {}) | route | self.filter

    @property
    def key_is_id(self) -> bool:
        """Whether the record's key serves where the id is missing."""
        return not (self.preset_settings.keys() & {"id", "id_within"} or "$" in (self.id or ""))

    def serving(self, model: str) -> Self:
        """A route leads to the model's own name, unless another is given."""
        return structs.replace(self, served_as=model) if self.route and not self.served_as else self

    def choice(self, path: str) -> Choice:
        within = (*self.within, *self.preset_settings.get("within", ()))
        found = choice_of(path, within)
        if path == self.id:
            return tuple(dict.fromkeys(found + choice_of(path, tuple(self.preset_settings.get("id_within", ())))))
        return found


class Fields(Source, frozen=True, forbid_unknown_fields=True, kw_only=True):
    kind: ClassVar[str] = "predictions"

    score: str = _Default("score")
    scale: Literal["probability", "logit", "percent"] = "probability"
    score_classes: Annotated[tuple[str | int, ...], Meta(max_length=MOST_CLASSES)] = ()
    version: str | None = _Default("version")
    weight: str | None = None
    prediction: str | None = None

    @property
    def score_pattern(self) -> tuple[str, str]:
        """What stands before and after a class's name in the path of its score."""
        before, marker, after = self.score.partition(CLASS)
        return (before, after) if marker else (f"{self.score}_", "")


class LabelFields(Fields, frozen=True, forbid_unknown_fields=True, kw_only=True):
    kind: ClassVar[str] = "labels"

    deleted: dict[str, Wanted] = {}

    @property
    def deletion(self) -> dict[str, Wanted]:
        """A message that meets any of these withdraws its label."""
        return self.preset_settings.get("deleted", {}) | self.deleted


@dataclass(frozen=True)
class Schema:
    fields: Fields
    classes: tuple[str, ...] = BINARY
    segments: tuple[str, ...] = ()
    positive: str | None = None  # a binary model's positive label, where that is not 1 or true
    features: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # the features whose numbers are names

    @cached_property
    def score_paths(self) -> list[str]:
        """One for each class, or else one for them all."""
        score, (before, after) = self.fields.score, self.fields.score_pattern
        if self.classes == BINARY:
            return [score.replace(CLASS, escaped(self.positive or "1"))]
        if CLASS in score or (is_plain(score) and not score.endswith("]")):
            return [before + escaped(name) + after for name in self.classes]
        return [score]

    @property
    def vector_path(self) -> str | None:
        """Where a record may have all its scores together."""
        return None if CLASS in self.fields.score else self.fields.score

    @property
    def label_paths(self) -> list[str]:
        """Of a record that is a label."""
        fields = self.fields
        return list(dict.fromkeys(filter(None, (fields.id, fields.index, fields.timestamp, fields.label))))

    @cached_property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([*self.checked_paths, *self.features]))

    @cached_property
    def checked_paths(self) -> list[str]:
        """Those for which a record can be rejected."""
        named = (self.vector_path, *(getattr(self.fields, name) for name in PATH_FIELDS if name != "score"))
        return list(dict.fromkeys([*self.score_paths, *filter(None, named), *self.segments]))

    @property
    def is_plain(self) -> bool:
        """Whether every record is one row, with fields that names and indexes alone lead to."""
        fields = self.fields
        is_deleting = isinstance(fields, LabelFields) and fields.deleted
        return not (fields.preset or fields.within or fields.conditions or is_deleting) and all(
            map(is_plain, self.paths)
        )

    def flat(self) -> "Schema":
        """For a file whose columns have the default names. Fields that are off stay off."""
        paths: dict[str, Any] = {name: getattr(self.fields, name) and name for name in PATH_FIELDS}
        if self.fields.preset:
            paths |= {name: name for name in ("timestamp", "version") if paths[name] == ""}
        kept = {name: getattr(self.fields, name) for name in ("timezone", "scale", "score_classes")}
        return replace(self, fields=Fields(**paths, **kept))

    def unfiltered(self) -> tuple[Any, ...]:
        """All but which messages are read. Readers that agree in this can share their work."""
        settings = structs.asdict(self.fields) | dict.fromkeys(("filter", "route", "served_as"))
        return self.fields.kind, settings, self.classes, self.segments, self.positive, self.features, self.categorical


def _require_zone(name: str) -> None:
    try:
        _ = name == "UTC" or ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"`timezone` is {name!r}; write an IANA name, such as Europe/Paris") from None
