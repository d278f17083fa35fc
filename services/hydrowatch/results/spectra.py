"""Statistics over the minutes of an array of (minutes, bands) in dB, with NaN for a missing level."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hydrowatch.core.spectra import Floats, Spectra


def mean_levels(spectra: Spectra, weights: ArrayLike = 1) -> Spectra:
    """Average the power in each band. ``weights`` says how many minutes each row stands for."""
    known = ~np.isnan(spectra)
    weights = np.broadcast_to(np.asarray(weights, np.float32), len(spectra))
    power = np.exp(spectra * np.float32(np.log(10) / 10), where=known, out=np.zeros_like(spectra))
    with np.errstate(invalid="ignore", divide="ignore"):
        levels: Spectra = 10 * np.log10(weights @ power / (weights @ known))
    return levels


def percentiles(levels: NDArray[np.floating], percents: Sequence[float]) -> Floats:
    """Return (percentiles, bands) as ``numpy.nanpercentile`` does, but without a call for each band."""
    ordered = np.sort(np.ascontiguousarray(levels.T))  # NaN goes last
    ranks = np.outer(((~np.isnan(ordered)).sum(axis=1) - 1).clip(0), percents) / 100
    lower, upper = (np.take_along_axis(ordered, whole(ranks).astype(int), 1) for whole in (np.floor, np.ceil))
    found: Floats = (lower + (upper - lower) * (ranks % 1)).T
    return found
