"""What `calibrate` and `calibrators` do and say, apart from their command line."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from consumers.schema import BINARY, Schema
from core.calibrator import Calibrator
from core.errors import InputError
from core.held_out import FOLDS, held_out_probabilities, quality
from core.labels.rejoin import own_labels
from core.rows import Rows
from core.spline_fit import fit_rows
from core.spline_settings import SplineSettings
from core.times import iso_time
from monitor.calibration.format import StoredCalibrator
from monitor.calibration.references import ReferenceRows, read_reference, schema_of
from monitor.calibration.store import CalibratorStore, UnusableFileError, describe
from monitor.config import Config, Model, load_config


@dataclass(frozen=True)
class Target:
    """One model version's calibrators."""

    store: CalibratorStore
    model: str
    version: str

    def __str__(self) -> str:
        return describe(self.model, self.version)


@dataclass(frozen=True)
class Selection:
    """What the command line chose. Whatever it leaves out is filled in only where there is no doubt."""

    config_path: Path | None
    model: str | None
    version: str | None
    location: str | None

    @cached_property
    def config(self) -> Config:
        return load_config(self.config_path) if self.config_path else Config(models={self.model or "": Model()})

    @cached_property
    def store(self) -> CalibratorStore:
        return CalibratorStore(self.location or self.config.calibrator_location)

    def stored(self) -> list[Target]:
        """Those in the store that match."""
        matching = [
            Target(self.store, model, version)
            for model, version in self.store.models()
            if self.model in (None, model) and self.version in (None, version)
        ]
        if not matching:
            whose = " for that model or version" if self.model or self.version else ""
            raise InputError(f"{self.store} has no calibrator{whose}")
        return matching

    def only_stored(self) -> Target:
        if self.model is not None and self.version is not None:
            return Target(self.store, self.model, self.version)
        model = self.config.model_named(self.model)[0] if self.config_path else self.model
        matching = Selection(self.config_path, model, self.version, self.location).stored()
        if len(matching) > 1:
            raise InputError(f"choose with --model and --model-version: there are {', '.join(map(str, matching))}")
        return matching[0]

    def destination(self, version: str | None) -> Target:
        """Where a new calibrator goes, given the version that the file or the command line names."""
        if self.config_path is None and self.model is None:
            raise InputError("say whose calibrator this is with --config or --model, or only look with --dry-run")
        model = self.config.model_named(self.model)[0]
        if version is None and (named := [each for owner, each in self.store.models() if owner == model and each]):
            raise InputError(f"choose with --model-version: model {model!r} has {', '.join(map(repr, named))}")
        return Target(self.store, model, version or "")


def calibrate_file(
    path: Path, selection: Selection, flags: dict[str, Any], settings: SplineSettings, reason: str, dry_run: bool
) -> Iterator[str]:
    """Fit each model version in the file, and yield the lines to print. Nothing is written unless all can be fitted."""
    model = selection.config.model_named(selection.model)[1].with_settings(flags)
    schema = schema_of(model, path)
    references = read_reference(path, schema, selection.version, model.labels.label)
    targets = [None if dry_run else selection.destination(reference.version) for reference in references]
    fits = [_fit(reference.rows, schema, settings) for reference in references]
    for reference, target, calibrator in zip(references, targets, fits, strict=True):
        whose = f" of version {reference.version!r}" if reference.version else ""
        yield f"Fitted on {calibrator.rows:,} rows{whose}, {_about_classes(schema)}."
        if not all(curve.converged for curve in calibrator.curves):
            yield "Warning: the solver stopped before it converged."
        yield from _held_out_report(reference.rows, schema, settings)
        yield from _save(target, calibrator, reason, reference) if target else ["Dry run: nothing was written."]


def _fit(rows: Rows, schema: Schema, settings: SplineSettings) -> Calibrator:
    assert rows.labels is not None
    return fit_rows(rows.scores, rows.labels, schema.classes, rows.weights, settings)


def _about_classes(schema: Schema) -> str:
    if schema.classes == BINARY:
        return f"with {schema.positive or '1'!r} as the positive label"
    return f"with classes {', '.join(schema.classes)}"


def _held_out_report(rows: Rows, schema: Schema, settings: SplineSettings) -> Iterator[str]:
    rows = rows[np.lexsort((own_labels(rows), *rows.scores.T))]  # so that the folds do not depend on the file's order
    assert rows.labels is not None
    try:
        held_out = held_out_probabilities(rows.scores, rows.labels, schema.classes, rows.weights, settings)
    except InputError as error:
        yield f"Too few rows to judge it on held-out ones: without a fold, {error}."
        return
    before, after = (quality(scores, rows.labels, rows.weights) for scores in (rows.scores, held_out))
    yield f"{f'Held out, {FOLDS} folds':<20}{'before':>10}{'after':>10}"
    yield f"{'log loss':<20}{before.log_loss:>10.4f}{after.log_loss:>10.4f}"
    yield f"{'calibration error':<20}{before.calibration_error:>10.4f}{after.calibration_error:>10.4f}"


def _save(target: Target, calibrator: Calibrator, reason: str, reference: ReferenceRows) -> Iterator[str]:
    summary = reference.summary()
    draft = StoredCalibrator(target.model, target.version, 0, 0, reason, reference.digest, calibrator, summary)
    stored = target.store.publish(draft)
    yield f"Wrote calibrator {stored.number} of {target} to {target.store}."
    if (pinned := target.store.pinned(target.model, target.version)) is not None:
        yield f"It is not in use while {pinned} is pinned: see `cbpe-monitor calibrators unpin`."


def listed(target: Target) -> Iterator[str]:
    """A line for each calibrator, newest first. Damaged files are shown too."""
    store, model, version = target.store, target.model, target.version
    yield str(target)
    try:
        pinned = store.pinned(model, version)
    except UnusableFileError as error:
        pinned = None
        yield f"  {error}"
    found_in_use = False
    for number in reversed(store.listing(model, version).stamps):
        try:
            stored = store.load(model, version, number)
        except UnusableFileError as error:
            yield f"{number:>5}  {error}"
            continue
        in_use = not found_in_use and (pinned is None or number <= pinned)
        found_in_use |= in_use
        state = "pinned" if number == pinned else "in use" if in_use else ""
        created = iso_time(stored.created_ms // 1000 * 1000)
        rows = stored.calibrator.rows
        yield f"{number:>5}  {state:<6}  {created}  {rows:>11,} rows  {stored.reason}"
