"""Which calibrator serves which model version. None ever serves a version that it was not made for."""

import logging
import shlex
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread

import numpy as np

from consumers.files.spreadsheet import plain_version
from consumers.schema import Schema
from core.calibrator import Calibrator
from core.cells import Layout
from core.errors import InputError
from core.estimation import realized_metrics
from core.learning import Reference
from core.metrics import METRICS
from core.rows import Rows
from core.series import OTHER_VERSIONS
from core.spline_fit import fit_rows
from monitor.calibration.format import StoredCalibrator
from monitor.calibration.references import ReferenceRows, read_reference
from monitor.calibration.store import CalibratorStore, describe
from monitor.calibration.watch import CalibratorWatch
from monitor.config import Model

log = logging.getLogger(__name__)

_STORE_PATIENCE_S, _STORE_POLL_S = 5, 0.005


class Supply:
    """A reference serves the version that it names, or else the first one seen. Subclasses keep the calibrators."""

    def __init__(self, name: str, model: Model, schema: Schema, store_flags: list[str]) -> None:
        self._name, self._model, self._classes, self._store_flags = name, model, schema.classes, store_flags
        path, label = model.reference, model.labels.label
        references = read_reference(Path(path), schema, model.reference_version, label) if path else []
        self._unplaced = [(each, self._fitted(each)) for each in references]
        self.owners: dict[str, str] = {}  # the version that each unnamed reference went to, by its digest
        self._summaries: dict[str, Reference] = {}  # of the reference file, by version

    def get(self, version: str) -> StoredCalibrator | None:
        raise NotImplementedError

    def reference(self, version: str) -> Reference | None:
        """That of the version's calibrator. If it is the model's own file, it has the fields that are named now."""
        stored, own = self.get(version), self._summaries.get(version)
        found = stored.reference if stored else None
        return own if own and found and own.counts.equals(found.counts) else found

    def wait_for(self, versions: Sequence[str]) -> None:
        """Rows of these versions are about to have their features counted, in the bins of their references."""

    def place_references(self, first_seen: str | None = None) -> None:
        unplaced, self._unplaced = self._unplaced, []
        for reference, calibrator in unplaced:
            named, digest = reference.version, reference.digest
            version = named if named is not None else self.owners.get(digest, first_seen)
            if version is None:
                self._unplaced.append((reference, calibrator))
                continue
            if named is None and digest not in self.owners and version:
                log.info(
                    "the reference names no version, so it serves the first seen: %s", describe(self._name, version)
                )
            self.owners[digest] = version
            reason = f"fitted on {Path(self._model.reference or '').name}"
            self._place(version, reference)
            summary = self._summaries[version] = reference.summary()
            self.offer(StoredCalibrator(self._name, version, 0, 0, reason, digest, calibrator, summary))

    def notice(self, rows: Rows) -> None:
        if self._unplaced and len(rows) and rows.times_ms is not None:
            first = np.argmin(rows.times_ms)
            self.place_references("" if rows.versions is None else rows.versions.names[rows.versions.codes[first]])

    def advice(self, version: str) -> str:
        if version == OTHER_VERSIONS:
            return f"these rows are of versions past the first {self._model.max_versions}; raise `max_versions`"
        if twin := self._twin_of(version):
            return f"no calibrator for this version, but the reference has {twin!r}; if they are one, write both alike"
        flags = [*self._store_flags, "--model", self._name, *(["--model-version", version] if version else [])]
        command = shlex.join(["cbpe-monitor", "calibrate", "HOLDOUT_FILE", *flags])
        return f"no calibrator for this version; run `{command}`, or set `assume_calibrated`"

    def offer(self, draft: StoredCalibrator) -> None:
        raise NotImplementedError

    def may_replace(self, version: str) -> bool:
        """False while the version is pinned."""
        raise NotImplementedError

    def _place(self, version: str, reference: ReferenceRows) -> None:
        """A reference has found its version."""

    def _twin_of(self, version: str) -> str | None:
        """A version in the reference that differs only as 7.0 does from 7."""
        others = self._summaries.keys() - {version}
        return min((each for each in others if plain_version(each) == plain_version(version)), default=None)

    def _fitted(self, reference: ReferenceRows) -> Calibrator:
        assert reference.rows.labels is not None
        try:
            return fit_rows(reference.rows.scores, reference.rows.labels, self._classes, reference.rows.weights)
        except InputError as error:
            raise InputError(f"cannot calibrate on {self._model.reference}: {error}") from None


class LiveSupply(Supply):
    """Follows the store, and publishes the reference's calibrator to it."""

    def __init__(self, name: str, model: Model, schema: Schema, store_flags: list[str], watch: CalibratorWatch):
        super().__init__(name, model, schema, store_flags)
        self._watch = watch
        self._versions: set[str] = set()
        self._patience_s = float(_STORE_PATIENCE_S)

    def recall_owners(self, store: CalibratorStore) -> None:
        """A monitor that has lost its state must not give an old reference to a new version."""
        for digest in (each.digest for each, _ in self._unplaced if each.version is None):
            if digest not in self.owners:
                answer: Future[str | None] = Future()
                Thread(target=self._ask_owner, args=(store, digest, answer), daemon=True).start()
                with suppress(TimeoutError):
                    if (owner := answer.result(_STORE_PATIENCE_S)) is not None:
                        self.owners[digest] = owner

    def follow(self, versions: set[str]) -> None:
        for version in versions - self._versions - {OTHER_VERSIONS}:
            self._watch.watch(self._name, version, self._classes)
        for version in self._versions - versions - set(self.owners.values()):
            self._watch.forget(self._name, version)
        self._versions = versions

    def wait_for(self, versions: Sequence[str]) -> None:
        """A store that does not answer holds up reading only once."""
        room = max(self._model.max_versions - len(self._versions), 0)
        new = [name for name in versions if name not in self._versions][:room]
        self.follow(self._versions.union(new))
        while self._patience_s > 0 and not all(map(self.is_settled, new)):
            time.sleep(_STORE_POLL_S)
            self._patience_s -= _STORE_POLL_S
        self._patience_s = _STORE_PATIENCE_S if self._patience_s > 0 else 0

    def is_settled(self, version: str) -> bool:
        """Until the store has answered, it is too soon to say which calibrator a version has, if any."""
        return version == OTHER_VERSIONS or self._watch.checked(self._name, version)

    def get(self, version: str) -> StoredCalibrator | None:
        return self._watch.get(self._name, version)

    def offer(self, draft: StoredCalibrator) -> None:
        self._watch.offer(draft)

    def may_replace(self, version: str) -> bool:
        return not self._watch.is_pinned(self._name, version)

    def _ask_owner(self, store: CalibratorStore, digest: str, answer: "Future[str | None]") -> None:
        try:
            answer.set_result(store.version_with_digest(self._name, digest))
        except InputError:  # the watch reports on the store
            answer.set_result(None)


class ReplaySupply(Supply):
    """Writes nothing. It reads the store only for a version that no reference serves."""

    def __init__(self, name: str, model: Model, schema: Schema, store_flags: list[str], store: CalibratorStore | None):
        super().__init__(name, model, schema, store_flags)
        self._store = store
        self._known: dict[str, StoredCalibrator | None] = {}
        self._references: dict[str, Rows] = {}
        self._reference_metrics: dict[str, dict[str, float]] = {}
        self._pinned: set[str] = set()
        self.place_references()

    def get(self, version: str) -> StoredCalibrator | None:
        if version not in self._known:
            self._known[version] = self._in_store(version)
        return self._known[version]

    def advice(self, version: str) -> str:
        if self._store or version == OTHER_VERSIONS or self._twin_of(version):
            return super().advice(version)
        return "no calibrator for this version; give a --reference that has rows of it, or --assume-calibrated"

    def offer(self, draft: StoredCalibrator) -> None:
        self._known[draft.version] = draft

    def may_replace(self, version: str) -> bool:
        return version not in self._pinned

    def reference_metrics(self, version: str, layout: Layout) -> dict[str, float]:
        """As realized on the version's reference, if it has one."""
        if (rows := self._references.pop(version, None)) is not None:
            layout = replace(layout, weighted=rows.weights is not None)
            self._reference_metrics[version] = realized_metrics(layout.cells(layout.count(rows)), METRICS)
        return self._reference_metrics.get(version, {})

    def _place(self, version: str, reference: ReferenceRows) -> None:
        self._references[version] = reference.rows

    def _in_store(self, version: str) -> StoredCalibrator | None:
        if self._store is None:
            return None
        if (pinned := self._store.pinned(self._name, version)) is not None:
            self._pinned.add(version)
        usable = (each for each in self._store.history(self._name, version) if each.calibrator.classes == self._classes)
        return next((each for each in usable if pinned in (None, each.number)), None)
