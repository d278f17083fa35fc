"""A near-real-time monitor of low-frequency ocean noise and whale calls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hydrowatch.core.errors import HydrowatchError

if TYPE_CHECKING:
    from hydrowatch.noise.forecaster.baseline import fit_baseline
    from hydrowatch.noise.levels.api import band_levels
    from hydrowatch.results.api import open as open
    from hydrowatch.whales.distance.detection import fit_detection

# `open` is left out, so that `from hydrowatch import *` does not hide the built-in one.
__all__ = ["HydrowatchError", "band_levels", "fit_baseline", "fit_detection"]

# Imported on first use, so that the command line starts without the numerical libraries.
_HOMES = {
    "band_levels": "hydrowatch.noise.levels.api",
    "fit_baseline": "hydrowatch.noise.forecaster.baseline",
    "fit_detection": "hydrowatch.whales.distance.detection",
    "open": "hydrowatch.results.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hydrowatch' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
