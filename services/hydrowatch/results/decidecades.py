"""Decidecade levels from stored spectra, so that no band has to be chosen before the data is read."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.spectra import (
    DECIDECADES,
    WHOLE_HZ_BANDS,
    Floats,
    band_edges_hz,
    decidecades,
    regroup,
    unpack,
)

APPROXIMATE = "approximate"
"""The flag of a level that could be more than ``_MOST_ERROR_DB`` from the exact one."""
_MOST_ERROR_DB = 0.2


def decidecade_levels(
    packed: Sequence[bytes], exact: Sequence[bytes | None], names: Sequence[str]
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return (minutes, names) of mean density, NaN past a spectrum's end, and which are ``APPROXIMATE``.

    ``packed`` has each minute's spectrum, and ``exact`` its low decidecades. Where a minute lacks these, a
    1 Hz band that an edge cuts is shared out by width, though all its power may lie on one side.
    """
    columns = [list(DECIDECADES).index(name) for name in names]
    measured = decidecades(np.empty((len(exact), 0), np.float32), exact)[:, columns]
    if not (lacking := np.isnan(measured)).any():
        return measured.round(2), lacking
    spectra, errors = unpack(packed), np.zeros_like(measured)
    edges_hz, levels = band_edges_hz(spectra.shape[1]), decidecades(spectra, exact)[:, columns]

    def band_level(low_hz: float, high_hz: float) -> Floats:
        density = regroup(spectra, edges_hz, np.array([low_hz, high_hz]))[:, 0]
        return np.asarray(density + 10 * np.log10(high_hz - low_hz), float)

    for column, (_, low_hz, high_hz) in enumerate(DECIDECADES[name] for name in names):
        # Above the 1 Hz bands, the edges are those of millidecades.
        if high_hz <= edges_hz[-1] and low_hz < WHOLE_HZ_BANDS and lacking[:, column].any():
            first, last = edges_hz.searchsorted([low_hz, high_hz])
            least, most = band_level(*edges_hz[[first, last - 1]]), band_level(*edges_hz[[first - 1, last]])
            level = levels[:, column] + 10 * np.log10(high_hz - low_hz)
            errors[:, column] = np.maximum(most - level, level - least)
    return levels.round(2), lacking & (errors > _MOST_ERROR_DB)
