"""Which of a file's columns holds each field. A file may use the default name where messages do not."""

import re
from collections.abc import Callable
from pathlib import Path

from consumers.schema import BINARY, Fields, Schema, steps
from consumers.values import canonical_label
from core.errors import InputError

PATH_FIELDS = ("score", "timestamp", "version", "weight", "prediction", "label", "id")


def find(names: list[str], *wanted: str) -> str | None:
    """The first that is there, exactly or but for case and spacing."""
    loose = {_plain(name): name for name in reversed(names)}
    return next((each if each in names else loose[_plain(each)] for each in wanted if _plain(each) in loose), None)


def is_known(schema: Schema) -> Callable[[str], bool]:
    known = set(map(_plain, (*schema.paths, *PATH_FIELDS)))
    return lambda name: _plain(name) in known or bool(class_columns([name], schema.fields))


def class_columns(names: list[str], fields: Fields) -> dict[str, str]:
    for before, after in fields.score_pattern, Fields().score_pattern:
        fitting = [name for name in names if name.lower().startswith(before.lower()) and name.endswith(after)]
        if fitting:
            return {name[len(before) : len(name) - len(after)].replace("\\.", "."): name for name in fitting}
    return {}


def sources(path: Path, names: list[str], schema: Schema, needs: tuple[str, ...]) -> dict[str, str | None]:
    """The file's column for each path. `needs` names the fields that it must have, besides any segments."""
    named = {field: where for field in PATH_FIELDS if field != "score" and (where := getattr(schema.fields, field))}
    found = {where: find(names, where, field) for field, where in named.items()}
    found |= {segment: find(names, segment) for segment in schema.segments}
    required = [*(named[field] for field in needs if field in named), *schema.segments]
    if "score" in needs:
        _refuse_another_score(path, names, schema, needs)
        found |= zip(schema.score_paths, _score_sources(path, names, schema), strict=True)
        required = schema.score_paths + required
    if missing := [where for where in required if found[where] is None]:
        shown = ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
        if "[0]." in shown[:5]:
            raise InputError(f"{path} is not JSON Lines: each line must hold one record, not a list of them")
        raise InputError(f"{path} has no column {missing[0]!r}; its columns are {shown or 'not readable'}")
    return found


def _refuse_another_score(path: Path, names: list[str], schema: Schema, needs: tuple[str, ...]) -> None:
    wanted = schema.fields.score
    is_flat = schema.classes == BINARY and len(steps(wanted)) == 1
    if is_flat and "label" not in needs and not find(names, wanted) and find(names, "score"):
        raise InputError(f"{path} has no column {wanted!r}, only 'score'; name that one if it is meant")


def _score_sources(path: Path, names: list[str], schema: Schema) -> list[str | None]:
    by_class = {canonical_label(name): column for name, column in class_columns(names, schema.fields).items()}
    if schema.classes != BINARY:
        return [
            find(names, where) or by_class.get(canonical_label(name))
            for name, where in zip(schema.classes, schema.score_paths, strict=True)
        ]
    single = find(names, schema.fields.score, "score")
    if single or len(by_class) != 2:
        return [single]
    positive = canonical_label(schema.positive or "1")
    if positive not in by_class or not (schema.positive or "0" in by_class):
        raise InputError(f"{path} has scores for {' and '.join(by_class)}; name the positive one with `positive`")
    return [by_class[positive]]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.replace("\\", "").replace("\ufeff", "").strip().casefold())
