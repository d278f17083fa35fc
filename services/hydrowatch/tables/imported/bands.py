"""Densities in the wanted bands, from the bins of a spectrum or from narrower bands."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.names import Band

Floats = NDArray[np.float64]

_TOLERANCE = 0.005
"""This share of a band, or 0.02 dB, may be missing or counted twice, as edges are written rounded."""
_HOLE = 1.6
"""A spectrum lacks a bin where one spacing is this many times the next."""
_WIDEST_BIN = 0.3
"""A bin that is wider than 1 Hz and than this share of its frequency is only a sample of a spectrum."""


class Parts(NamedTuple):
    """The edges of the bins or bands that a file gives densities for."""

    low_hz: Floats
    high_hz: Floats

    @classmethod
    def of_bins(cls, centres_hz: Floats) -> "Parts":
        """Put edges midway between centres, which are in rising order. A bin beside a hole gets no width."""
        if len(centres_hz) < 2:
            return cls(centres_hz, centres_hz)
        gaps = np.diff(centres_hz)
        below, above = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
        widest = np.maximum(below, above)
        sound = (widest <= _HOLE * np.minimum(below, above)) & (widest <= 1 + _WIDEST_BIN * centres_hz)
        return cls(centres_hz - sound * below / 2, centres_hz + sound * above / 2)

    def weights(self, bands: Iterable[Band]) -> dict[str, Floats]:
        """For each band that the parts cover just once, return the share of it that each part holds."""
        weights = {}
        for name, low_hz, high_hz in bands:
            shared_hz = (np.minimum(self.high_hz, high_hz) - np.maximum(self.low_hz, low_hz)).clip(0)
            shared_hz[shared_hz < _TOLERANCE * (self.high_hz - self.low_hz)] = 0
            if abs(shared_hz.sum() / (high_hz - low_hz) - 1) <= _TOLERANCE:
                weights[name] = shared_hz / shared_hz.sum()
        return weights


def mean_density(densities_db: Floats, weights: Floats) -> Floats:
    """Average (rows, parts) in power. A row that lacks a part of the band has no level."""
    used = weights > 0
    return 10 * np.log10(10 ** (densities_db[:, used] / 10) @ weights[used])
