"""A calibrator to store."""

import numpy as np

from core.spline_fit import fit_rows
from monitor.calibration.store import StoredCalibrator

CLASSES = ("0", "1")
CALIBRATOR = fit_rows(np.linspace(0, 1, 40)[:, None], np.arange(40) % 2, CLASSES)


def draft(model, version, calibrator, reason, digest=None):
    return StoredCalibrator(model, version, 0, 0, reason, digest, calibrator)
