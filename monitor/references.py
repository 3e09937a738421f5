"""A model's classes and fields, and its reference: scores and labels from a hold-out set."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as replace_fields

from consumers.files import classes_in, read_rows, without
from consumers.schema import BINARY, Fields, Schema
from consumers.validation import Reason
from core.errors import InputError
from core.rows import UNKNOWN, Rows
from monitor.config import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ReferenceRows:
    version: str | None  # None where the reference names none
    rows: Rows  # all labelled
    digest: str  # of what is fitted, not of the file's bytes


def schema_of(model: Model, sample: Path | None = None) -> Schema:
    """The classes are as configured, or else as the score columns of the reference or the sample say."""
    sample = Path(model.reference) if model.reference else sample
    classes = tuple(map(str, model.classes or ())) or (classes_in(sample, model.predictions) if sample else BINARY)
    if classes != BINARY and model.positive is not None:
        raise InputError(f"`positive` is for a binary model, but {sample} has scores for {len(classes)} classes")
    return Schema(model.predictions, classes, model.segments, None if model.positive is None else str(model.positive))


def label_schema(model: Model, schema: Schema) -> Schema:
    fields = Fields(id=model.labels.id, timestamp=model.labels.timestamp, label=model.labels.label, version=None)
    return replace(schema, fields=fields, segments=())


def read_reference(path: Path, schema: Schema, version: str | None = None) -> list[ReferenceRows]:
    """One for each model version that the file names, unless `version` says whose it is.

    Rows with no score or no label are left out. Any other fault is refused: it may be a sign that the rest mislead.
    """
    schema = replace(schema, fields=replace_fields(schema.fields, label=schema.fields.label or "label"))
    found = read_rows(path, replace(without(schema, "id", "prediction"), segments=()), needs=("label",))
    if faults := [fault for reason, fault in found.examples.items() if reason != Reason.MISSING_SCORE]:
        raise InputError(f"{path}, {faults[0]}")
    labelled = np.zeros(0, int) if found.rows.labels is None else np.flatnonzero(found.rows.labels != UNKNOWN)
    if not len(labelled):
        raise InputError(f"{path} has no row with both a score and a label")
    if skipped := len(found.rejected_reasons) + len(found.rows) - len(labelled):
        log.warning("%s: left out %d rows that lack a score or a label", path, skipped)
    if schema.positive is not None and not np.any(found.rows.labels == 1):
        raise InputError(f"{path} has no row with the positive label {schema.positive!r}")
    by_version = _by_version(found.rows[labelled])
    if version is None:
        named = set(by_version) != {""}
        return [ReferenceRows(name if named else None, rows, _digest(rows)) for name, rows in by_version.items()]
    if len(by_version) > 1 and version not in by_version:
        raise InputError(f"{path} has rows of versions {', '.join(map(repr, by_version))}, and none of {version!r}")
    rows = by_version[version] if version in by_version else next(iter(by_version.values()))
    return [ReferenceRows(version, rows, _digest(rows))]


def _by_version(rows: Rows) -> dict[str, Rows]:
    assert rows.versions is not None
    codes, names = rows.versions.codes, rows.versions.names
    present = np.flatnonzero(np.bincount(codes))
    if len(present) > 100:
        raise InputError(f"the reference names {len(present)} model versions; is its `version` column something else?")
    return {names[code]: rows[np.flatnonzero(codes == code)] for code in present}


def _digest(rows: Rows) -> str:
    assert rows.labels is not None
    columns = [rows.scores, rows.labels, *([] if rows.weights is None else [rows.weights])]
    return hashlib.sha256(np.column_stack(columns).astype("<f4").tobytes()).hexdigest()
