"""Whether each sampled version has a calibrator, and whether its reference resembles the stream."""

import numpy as np

from consumers.schema import Schema
from core.bins import Floats, bin_of, sigmoid
from core.checks.evidence import ks_doubt
from core.errors import InputError
from core.learning import Reference
from core.rows import Rows
from monitor.calibration.store import CalibratorStore
from monitor.calibration.supply import ReplaySupply
from monitor.config import Model
from monitor.dry_run.agreement import BACKWARDS
from monitor.dry_run.report import Report, listed

_CUTS = sigmoid(np.linspace(-16, 16, 257))
_UNLIKE = 0.25  # a gap between two distributions that ordinary drift seldom reaches


class DrySupply(ReplaySupply):
    def recall_owners(self, store: CalibratorStore) -> None:
        """As in `run`, a reference that names no version stays with the one that it first served."""
        for digest in (each.digest for each, _ in self._unplaced):
            if (owner := store.version_with_digest(self._name, digest)) is not None:
                self.owners[digest] = owner

    def forget_store(self) -> None:
        self._store = None


def check_calibrators(
    supply: DrySupply, store: CalibratorStore, model: Model, schema: Schema, rows: Rows, report: Report
) -> None:
    versions = rows.versions_or_blank
    names = np.array(versions.names, object)[versions.codes]
    seen = sorted(set(names))[: model.max_versions]
    try:
        supply.recall_owners(store)
        supply.notice(rows)
        found = {name: supply.get(name) for name in seen}
    except InputError as error:
        report.warn(str(error))
        supply.forget_store()
        supply.notice(rows)
        found = {name: supply.get(name) for name in seen}
    if len(set(names)) > model.max_versions:
        report.warn(f"the sample has {len(set(names)):,} versions, past `max_versions`; is `version` the right field?")
    if (lacking := [name for name in seen if found[name] is None]) and not model.assume_calibrated:
        whose = f"version {listed(lacking)}" if any(lacking) else "rows that name no version"
        advice = "set `reference` to a hold-out set, run `cbpe-monitor calibrate`, or set `assume_calibrated`"
        (report.warn if len(lacking) < len(seen) else report.problem)(
            f"no calibrator, and so no estimates, for {whose}; {advice}"
        )
    for name, stored in found.items():
        if stored and stored.reference:
            whose = "the reference" + f" of version {name!r}" * bool(name)
            for said in _misfits(stored.reference, rows.scores[names == name], schema.classes):
                report.warn(f"{whose} {said}")


def _misfits(reference: Reference, scores: Floats, classes: tuple[str, ...]) -> list[str]:
    counts, found = reference.positives + reference.negatives, []
    if counts.shape[0] != scores.shape[1]:
        return [f"has scores for other classes than the stream's {len(classes)}"]
    below = reference.negatives.cumsum(axis=1) - reference.negatives / 2
    pairs = reference.positives.sum(axis=1) @ reference.negatives.sum(axis=1)
    if (reference.positives * below).sum() < BACKWARDS * pairs:
        found.append("scores its positives lower than its negatives: it may hold the wrong class's probability")
    gaps = [_widest_gap(*each) for each in zip(counts, scores.T, strict=True)]
    gap, said = gaps[worst := int(np.argmax([gap for gap, _ in gaps]))]
    if gap < _UNLIKE + ks_doubt(len(scores), reference.rows):
        return found
    cause = "It may be of another model or version, or the stream has drifted far"
    if len(counts) == 1 and _widest_gap(counts[0], 1 - scores[:, 0])[0] < gap / 2:
        cause = "1 - score does resemble it, so one of the two is likely the wrong class's probability"
    elif len(counts) > 1 and min(_widest_gap(counts[worst], each)[0] for each in scores.T) < gap / 2:
        cause = "Another class's scores do resemble it, so check the order in `score_classes`"
    of_class = f"for class {classes[worst]!r}, " * (len(counts) > 1)
    return [*found, f"does not resemble the stream: {of_class}{said}. {cause}"]


def _widest_gap(counts: Floats, scores: Floats) -> tuple[float, str]:
    """Kolmogorov and Smirnov's distance between a histogram and some scores, and where it lies, in words."""
    cuts = np.r_[_CUTS, np.quantile(scores, np.linspace(0, 1, 101))]
    of_reference = (counts.cumsum() / counts.sum())[bin_of(cuts)]
    of_stream = np.searchsorted(np.sort(bin_of(scores)), bin_of(cuts), side="right") / len(scores)
    at = np.argmax(gaps := abs(of_reference - of_stream))
    said = f"{of_reference[at]:.0%} of its scores are at most {cuts[at]:.3g}, and {of_stream[at]:.0%} of the stream's"
    return gaps[at], said
