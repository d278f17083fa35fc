"""Statistics of many minutes' spectra, as ``core.spectra.unpack`` gives them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.spectra import Spectra


def mean_levels(spectra: Spectra, minutes: NDArray[np.intp], bands: NDArray[np.intp]) -> Spectra:
    """Average power over cells. ``minutes`` and ``bands`` give the index at which each cell starts."""

    def total(values: Spectra) -> Spectra:
        return np.add.reduceat(np.add.reduceat(values, bands, axis=1), minutes, axis=0)

    known = ~np.isnan(spectra)
    power = np.exp(spectra * np.float32(np.log(10) / 10), where=known, out=np.zeros_like(spectra))
    with np.errstate(invalid="ignore", divide="ignore"):
        return 10 * np.log10(total(power) / total(known.astype(np.float32)))


def spectral_percentiles(spectra: Spectra, percentiles: Sequence[float]) -> Spectra:
    """Return (percentiles, bands): the lowest level that so many per cent of the minutes do not exceed."""
    ordered = np.sort(np.ascontiguousarray(spectra.T))  # NaN goes last
    known = (~np.isnan(ordered)).sum(axis=1)
    ranks = np.ceil(np.outer(known, percentiles) / 100).astype(int).clip(1) - 1
    return np.take_along_axis(ordered, ranks, axis=1).T


def level_shares(spectra: Spectra, bands: NDArray[np.intp], low: float, high: float) -> NDArray[np.float64]:
    """Return (groups of bands, 0.5 dB steps from ``low`` to ``high``): per cent of minutes per dB."""
    shares = []
    for levels in np.split(spectra, bands[1:], axis=1):
        known = levels[~np.isnan(levels)]
        counts, _ = np.histogram(known, round((high - low) / 0.5), (low, high))
        shares.append(100 * counts / max(len(known), 1) / 0.5)
    return np.array(shares)
