"""Learning from labels: refitting the calibrator, and following its drift between refits. See docs/drift.md."""

from core.learning.counts import LabelledCounts
from core.learning.drift import DriftModel
from core.learning.reference import Reference
from core.learning.refitting import Refit, refit

__all__ = ["DriftModel", "LabelledCounts", "Reference", "Refit", "refit"]
