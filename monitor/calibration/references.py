"""A model's classes and fields, and its reference: scores and labels from a hold-out set."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as replace_fields

from consumers.files.reading import classes_in, has_fields, read_rows
from consumers.files.rows import FileRows
from consumers.records import Reason
from consumers.schema import BINARY, CLASS, Schema
from core.bins import sigmoid
from core.causes.baseline import Baseline
from core.errors import InputError
from core.learning import Reference
from core.rows import UNKNOWN, Rows
from monitor.calibration.reference_sample import Sample
from monitor.config import Model

log = logging.getLogger(__name__)

MOST_ROWS, MOST_SCORES = 2_000_000, 10_000_000  # that are kept of a reference


@dataclass(frozen=True, eq=False)
class ReferenceRows:
    version: str | None  # None where the reference names none
    rows: Rows  # all labelled
    digest: str  # of what is fitted, not of the file's bytes
    baseline: Baseline

    def summary(self) -> Reference:
        return Reference.from_rows(self.rows, self.baseline)


def schema_of(model: Model, sample: Path | None = None) -> Schema:
    """The classes are as configured, or else as the score columns of the reference or the sample say."""
    sample = Path(model.reference) if model.reference else sample
    classes = tuple(map(str, model.classes or ())) or (classes_in(sample, model.predictions) if sample else BINARY)
    if classes != BINARY and model.positive is not None:
        raise InputError(f"`positive` is for a binary model, but {sample} has scores for {len(classes)} classes")
    if classes == BINARY and model.predictions.scale == "logit" and CLASS in model.predictions.score:
        raise InputError("one class's logit gives no probability; give the path of both, or of their difference")
    positive = None if model.positive is None else str(model.positive)
    return Schema(model.predictions, classes, model.segments, positive, model.features, model.categorical_features)


def label_schema(model: Model, schema: Schema) -> Schema:
    return replace(schema, fields=model.labels.fields(schema.fields), segments=(), features=())


def read_reference(
    path: Path, schema: Schema, version: str | None = None, label: str | None = None
) -> list[ReferenceRows]:
    """One for each model version that the file names, unless `version` says whose it is.

    Rows with no score or no label are left out. Any other fault is refused: it may be a sign that the rest mislead.
    The logged decision, and each segment and feature, are kept where the file has them.
    `label` is the labels' own path, which serves where the file has neither the predictions' nor the default.
    """
    own = schema.fields.label or "label"
    if not label or label == own or has_fields(path, schema, (own, "label")) or not has_fields(path, schema, (label,)):
        label = own
    schema = replace(schema, fields=replace_fields(schema.fields, id=None, label=label))
    schema = replace(schema, segments=tuple(each for each in schema.segments if has_fields(path, schema, (each,))))
    by_version, with_features = _labelled(read_rows(path, schema, needs=("label",)), schema)
    if schema.positive is not None and not any(np.any(rows.labels == 1) for rows in by_version.values()):
        raise InputError(f"{path} has no row with the positive label {schema.positive!r}")
    _refuse_probabilities(path, schema.fields.scale, by_version)

    def of(name: str, version: str | None) -> ReferenceRows:
        baseline = Baseline.from_rows(with_features.get(name, by_version[name]), schema.segments, schema.features)
        return ReferenceRows(version, by_version[name], _digest(by_version[name]), baseline)

    if version is None:
        named = set(by_version) != {""}
        return [of(name, name if named else None) for name in by_version]
    if len(by_version) > 1 and version not in by_version:
        raise InputError(f"{path} has rows of versions {', '.join(map(repr, by_version))}, and none of {version!r}")
    return [of(version if version in by_version else next(iter(by_version)), version)]


def _labelled(found: FileRows[Rows], schema: Schema) -> tuple[dict[str, Rows], dict[str, Rows]]:
    """Rows with their features are sampled apart, so that naming a feature does not change what is fitted."""
    sample = Sample(min(MOST_ROWS, MOST_SCORES // len(schema.classes)))
    with_features = Sample(min(MOST_ROWS, MOST_SCORES // (len(schema.classes) + len(schema.features))))
    for rows in found.batches():
        if faults := [fault for reason, fault in found.examples.items() if reason != Reason.MISSING_SCORE]:
            raise InputError(f"{found.path}, {faults[0]}")
        if rows.labels is not None:
            rows = rows[np.flatnonzero(rows.labels != UNKNOWN)]
            sample.add(replace(rows, features=()))
            if schema.features:
                with_features.add(rows)
    if not (labelled := sample.offered.total()):
        example = "".join(f" ({fault})" for fault in found.examples.values())
        raise InputError(f"{found.path} has no row with both a score and a label{example}")
    by_version = sample.by_version()
    has_positives = any(np.any(rows.labels == 1) for rows in by_version.values())
    if has_positives and (doubt := found.doubt_of_negatives()):
        raise InputError(f"{doubt}; mend any typo, and give all negatives one label")
    if skipped := found.rejected.total() + found.accepted - labelled:
        log.warning("%s: left out %d rows that lack a score or a label", found.path, skipped)
    if (kept := sum(map(len, by_version.values()))) < labelled:
        log.info("%s: using a random sample of %d of its %d labelled rows", found.path, kept, labelled)
    return by_version, with_features.by_version()


def _refuse_probabilities(path: Path, scale: str, by_version: dict[str, Rows]) -> None:
    """A reference is read on the model's scale, which would squeeze probabilities into a narrow range."""
    lowest, highest = {"logit": (0.5, sigmoid(np.ones(1))[0]), "percent": (0, 0.01)}.get(scale, (1, 0))
    for scores in (rows.scores for rows in by_version.values()):
        if scale == "logit" and scores.shape[1] > 1:  # no class is then more than e times as likely as another
            scores = scores / (scores + scores.min(axis=1, keepdims=True) + 1e-300)
        if lowest - 1e-9 <= scores.min() and scores.max() <= highest + 1e-9:
            raise InputError(f"{path} has only scores from 0 to 1, but `scale` is {scale!r}; save them on that scale")


def _digest(rows: Rows) -> str:
    columns = [each for each in (rows.scores, rows.labels, rows.weights, rows.predicted) if each is not None]
    return hashlib.sha256(np.column_stack(columns).astype("<f4").tobytes()).hexdigest()
