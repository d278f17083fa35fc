"""Decidecade levels from stored spectra, so that no band has to be chosen before the data is read."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from hydrowatch.core.names import band_around
from hydrowatch.core.spectra import band_edges_hz, regroup, unpack

DECIDECADES = {band.name: band for band in (band_around(10 ** (index / 10)) for index in range(10, 56))}
"""From 10 Hz up, by name. A lower one would be too narrow for a spectrum's 1 Hz bands."""


def decidecade_levels(packed: Sequence[bytes], names: Sequence[str]) -> list[dict[str, float]]:
    """Return each spectrum's mean density in those of the named bands that it covers whole."""
    spectra = unpack(packed)
    edges_hz = band_edges_hz(spectra.shape[1])
    found: list[dict[str, float]] = [{} for _ in packed]
    for name, low_hz, high_hz in (DECIDECADES[name] for name in names):
        if high_hz <= edges_hz[-1]:
            column = regroup(spectra, edges_hz, np.array([low_hz, high_hz]))[:, 0].astype(float).round(2)
            for levels, level_db in zip(found, column.tolist(), strict=True):
                if not isnan(level_db):
                    levels[name] = level_db
    return found
