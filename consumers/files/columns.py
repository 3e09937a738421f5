"""Which of a file's columns holds each field. A file may use the default name where messages do not."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from consumers.decoding.paths import VALUE, is_plain, steps
from consumers.schema import BINARY, PATH_FIELDS, Fields, LabelFields, Schema
from consumers.values import canonical_label
from core.errors import InputError


def find(names: list[str], *wanted: str) -> str | None:
    """The first that is there, exactly or but for case and spacing."""
    loose = _by_plain_name(tuple(names))
    return next((each if each in names else loose[_plain(each)] for each in wanted if _plain(each) in loose), None)


@lru_cache(16)
def _by_plain_name(names: tuple[str, ...]) -> dict[str, str]:
    return {_plain(name): name for name in reversed(names)}


def is_known(schema: Schema) -> Callable[[str], bool]:
    known = set(map(_plain, (*schema.paths, *schema.fields.filter, *PATH_FIELDS)))
    return lambda name: _plain(name) in known or bool(class_columns([name], schema.fields))


def class_columns(names: list[str], fields: Fields) -> dict[str, str]:
    for before, after in fields.score_pattern, ("score_", ""):
        pattern = re.compile(f"{_loosely(before)}.*{_loosely(after)}", re.IGNORECASE | re.DOTALL)
        if fitting := list(filter(pattern.fullmatch, names)):
            return {name[len(before) : len(name) - len(after)].replace("\\.", "."): name for name in fitting}
    return {}


def score_columns(names: list[str], fields: Fields) -> list[str]:
    single = find(names, fields.score, "score")
    return [single] if single else list(class_columns(names, fields).values())


def refuse_repeats(path: Path, names: list[str], wanted: Iterable[str]) -> None:
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{path} has more than one column {repeated[0]!r}")


def sources(path: Path, names: list[str], schema: Schema, needs: tuple[str, ...]) -> dict[str, str | None]:
    """The file's column for each path. `needs` names the fields that it must have, besides any segments."""
    named = {field: where for field in PATH_FIELDS if field != "score" and (where := getattr(schema.fields, field))}
    found = {where: find(names, where, field) for field, where in named.items()}
    found |= {where: find(names, where) for where in schema.segments}
    found = {where: find(names, where) for where in schema.features} | found
    required = [*(named[field] for field in needs if field in named), *schema.segments]
    if "score" in needs:
        _refuse_another_score(path, names, schema, needs)
        found |= zip(schema.score_paths, _score_sources(path, names, schema), strict=True)
        required = schema.score_paths + required
    if missing := [where for where in required if found[where] is None]:
        raise _no_column(path, names, missing[0], schema)
    _refuse_rivals(path, names, found)
    return found


def is_layered(names: list[str], schema: Schema, needs: tuple[str, ...]) -> bool:
    """Whether the file holds messages, which need the decoder's layers, and not simply a column for each field."""
    fields, main = schema.fields, "score" if "score" in needs else "label"
    has_main = bool(find(names, getattr(fields, main) or "id", main) or class_columns(names, fields))
    if schema.is_plain:
        is_vector = main == "score" and schema.classes != BINARY and not class_columns(names, fields)
        unread = [path for path in schema.paths if not find(names, path) and (path != fields.score or not has_main)]
        return any(_has_top(names, schema, path) for path in [*unread, *[fields.score] * is_vector])
    if "id" in needs and fields.id and "(" in fields.id and _has_top(names, schema, fields.id):
        return True
    deleted = fields.deletion if isinstance(fields, LabelFields) else {}
    tops = {
        top for path in (getattr(fields, main) or "id", *fields.conditions, *deleted) for top in _tops(schema, path)
    }
    return not has_main or bool(tops.intersection(map(_top, names)).difference(PATH_FIELDS))


def has_field(names: list[str], schema: Schema, path: str, *default: str) -> bool:
    """Only a path of plain names can be followed to its end without reading the records."""
    is_named = not (schema.fields.preset or schema.fields.within) and is_plain(path) and "[" not in path
    return bool(find(names, path, *default)) or (not is_named and _has_top(names, schema, path))


def require_tops(path: Path, names: list[str], schema: Schema, needs: tuple[str, ...]) -> None:
    """A required field that cannot be in the file would otherwise be read as missing from each record."""
    required = [*schema.segments, *(getattr(schema.fields, field) for field in needs if schema.is_plain)]
    for where in filter(None, required):
        if where != schema.fields.score and "$" not in where and not _has_top(names, schema, where):
            raise _no_column(path, names, where, schema)


def require_label_times(path: Path, names: list[str], schema: Schema) -> None:
    if not _has_top(names, schema, where := schema.fields.timestamp or "timestamp"):
        raise _no_column(path, names, where, schema)


def _has_top(names: list[str], schema: Schema, path: str) -> bool:
    return not _tops(schema, path).isdisjoint(map(_top, names))


def _tops(schema: Schema, path: str) -> set[str]:
    return {str(choice[1]) for choice in schema.fields.choice(path) if choice[0] == VALUE and len(choice) > 1}


def _top(name: str) -> str:
    return re.split(r"(?<!\\)[.\[]", name)[0].replace("\\", "")


def _no_column(path: Path, names: list[str], wanted: str, schema: Schema) -> InputError:
    if names and all(name.startswith("[") for name in names):
        return InputError(f"{path} is not JSON Lines: each line must hold one record, not a list of them")
    shown = ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
    said = f"{path} has no column {wanted!r}; its columns are {shown or 'not readable'}"
    return InputError(". ".join([said, *_cures(wanted, schema.fields)]))


def _cures(wanted: str, fields: Fields) -> Iterator[str]:
    if wanted in PATH_FIELDS:
        yield f"Rename yours, or name it with `{wanted}` under [models.NAME.{fields.kind}] in a configuration"
    if wanted == "score":
        yield "For several classes, name a column score_<class> for each"
    if isinstance(fields, LabelFields) and wanted == fields.timestamp:
        yield "A label is used only from the time that it arrived, so the file must give that time"
        yield "If labels were known at once, put them in a `label` column of the predictions instead"


def _refuse_rivals(path: Path, names: list[str], found: dict[str, str | None]) -> None:
    """Of `Score` and `SCORE`, neither has the better claim to be `score`."""
    for wanted, column in found.items():
        rivals = (
            [name for name in dict.fromkeys(names) if _plain(name) == _plain(column)]
            if column and column != wanted
            else []
        )
        if len(rivals) > 1:
            raise InputError(f"{path} has columns {rivals[0]!r} and {rivals[1]!r}, and either could be {wanted!r}")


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
    single = find(names, schema.score_paths[0], "score")
    if schema.fields.scale == "logit" and len(by_class) == 2 and single in (None, *by_class.values()):
        fault = "has a logit for each of two classes, and one alone gives no probability"
        raise InputError(f"{path} {fault}; save the positive one less the other, as `score`")
    if single or len(by_class) != 2:
        return [single]
    positive = canonical_label(schema.positive or "1")
    if positive not in by_class or not (schema.positive or "0" in by_class):
        raise InputError(f"{path} has scores for {' and '.join(by_class)}; name the positive one with `positive`")
    return [by_class[positive]]


def _loosely(text: str) -> str:
    """A pattern in which a space, `-` and `_` are alike."""
    return "[ _-]".join(map(re.escape, re.split("[ _-]", text)))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.replace("\\", "").replace("\ufeff", "").strip().casefold())
