"""Estimate a classifier's performance without labels. These names are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from core.errors import InputError
    from core.estimation import Estimate
    from monitor.api import Performance, estimate
    from monitor.spline_calibrator import SplineCalibrator
    from monitor.xray.model_xray import ModelXRay

__all__ = ["Estimate", "InputError", "ModelXRay", "Performance", "SplineCalibrator", "estimate"]

_HOMES = {
    "Estimate": "core.estimation",
    "InputError": "core.errors",
    "ModelXRay": "monitor.xray.model_xray",
    "Performance": "monitor.api",
    "SplineCalibrator": "monitor.spline_calibrator",
    "estimate": "monitor.api",
}


def __getattr__(name: str) -> Any:
    """Imported on first use: scikit-learn takes seconds, and the command line starts from this package too."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
