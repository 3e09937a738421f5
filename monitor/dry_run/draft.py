"""A model's settings with some changes, which can be tried on messages and written out as TOML."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import tomli_w

from consumers.decoding.topic import Reader
from consumers.schema import Schema
from monitor.calibration.references import label_schema
from monitor.config import Model
from monitor.topic_settings import Labels, Predictions

PREDICTIONS, LABELS = "predictions", "labels"
Settings = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Draft:
    name: str
    model: Model
    schema: Schema
    changed: frozenset[str] = frozenset()  # the tables that differ from the configuration's
    added: Settings = field(default_factory=dict)  # to the model's own table
    undecided: tuple[str, ...] = ()  # either may be the positive class; the first stands in

    @property
    def is_changed(self) -> bool:
        return bool(self.changed or self.added or self.undecided)

    def source(self, kind: str) -> Any:
        return getattr(self.model, kind)

    def reader(self, kind: str) -> Reader:
        return Reader(
            self.name, label_schema(self.model, self.schema) if kind == LABELS else self.schema, kind == LABELS
        )

    def given(self, kind: str) -> Settings:
        """What a user must write to get this table."""
        source = self.source(kind)
        preset, usual = source.preset_settings, msgspec.to_builtins(type(source)())
        usual |= {name: preset[name] for name in usual.keys() & preset.keys() - {"filter", "within", "deleted"}}
        usual |= self._implied(kind)
        kept, routed = {*preset.get("needs", ()), "topic"}, ("served_as", self.name)
        settings = {"topic": source.topic} | msgspec.to_builtins(source)
        given = {name: value for name, value in settings.items() if value != usual[name] or name in kept}
        return {name: value for name, value in given.items() if value is not None and (name, value) != routed}

    def amended(self, kind: str, **changes: Any) -> "Draft":
        """None takes a setting away. Raises ValueError if the result is not valid."""
        settings = self._implied(kind) | self.given(kind) | changes
        settings = {key: value for key, value in settings.items() if value is not None}
        source: Any = msgspec.convert(settings, Labels if kind == LABELS else Predictions).serving(self.name)
        if source == self.source(kind):
            return self
        model = msgspec.structs.replace(self.model, **{kind: source})
        schema = replace(self.schema, fields=model.predictions)
        return replace(self, model=model, schema=schema, changed=self.changed | {kind})

    def with_classes(self, names: list[str]) -> "Draft":
        """Of two, only the user can say which is positive."""
        if len(names) > 2:
            return replace(self, schema=replace(self.schema, classes=tuple(names)), added={"classes": names})
        return replace(self, schema=replace(self.schema, positive=names[0]), undecided=tuple(names))

    def toml(self, document: Settings) -> list[str]:
        """`document` is the configuration that options stood in for, if they did."""
        own = document.get("models", {}).get(self.name, {}) | self.added
        tables = {kind: self.given(kind) for kind in (PREDICTIONS, LABELS) if kind in self.changed or kind in own}
        own |= {"positive": self.undecided[0]} if self.undecided else {}
        own = {key: value for key, value in own.items() if value is not None and value is not False}
        lines = _lines(document | {"models": {self.name: own | tables}})
        if self.undecided:
            choices = [_lines({"positive": name})[0] for name in self.undecided]
            place = lines.index(choices[0])
            lines[place : place + 1] = ["# Choose one:", *(f"# {choice}" for choice in choices)]
        return lines

    def _implied(self, kind: str) -> Settings:
        """Beside a topic of labels, the predictions' own `label` is off unless it is set."""
        return {"label": ""} if kind == PREDICTIONS and self.model.labels.topic else {}


def _lines(document: Settings) -> list[str]:
    """With TOML's own escapes for what a terminal would obey, so that they survive pasting."""
    lines = tomli_w.dumps(document).replace("${", "$${").rstrip("\n").split("\n")
    return ["".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in line) for line in lines]
