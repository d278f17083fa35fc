"""The map of density. Its logarithm is a sum of Gaussian bumps, whose heights change with the date.

There are four families: round bumps and parallel strips, each broad and fine. Strips are there because
migration corridors, shelf edges and coasts vary across one direction only.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from hydrowatch.core.times import DAY
from hydrowatch.whales.distance.cells import SeaCells

_BROAD, _FINE = 2 / 3, 1 / 3
"""Bumps are these shares of Rmax apart, and as wide. On a large array they move apart."""
FAMILIES = 4
_MOST_BUMPS = 80
_DIRECTIONS = 60


class MapPeriods(NamedTuple):
    """Runs of whole days, each of which has one map. Only those that have calls are kept."""

    number: np.ndarray
    length_ns: int

    @classmethod
    def of(cls, time_ns: np.ndarray, most: int) -> "MapPeriods":
        """Choose the shortest periods of which no more than ``most`` hold the given times."""
        days, length = np.unique(time_ns // DAY), 1
        while len(np.unique(days // length)) > most:
            length += 1 + length // most
        return cls(np.unique(days // length) if len(days) else np.zeros(1, int), length * DAY)

    def at(self, time_ns: np.ndarray) -> np.ndarray:
        """Return the index of the period that holds each time, or else of the nearest."""
        return np.searchsorted((self.number[1:] + self.number[:-1]) / 2, time_ns // self.length_ns)


def bump_families(cells: SeaCells, loud_calls: np.ndarray) -> list[np.ndarray]:
    """Return the value of each family's bumps on the patches, (patches, bumps).

    The strips follow the loudest calls, which are counted by period and patch.
    """
    place, unit_m = cells.patch_place - cells.patch_place.mean(), cells.edges_m[-1]
    while len(np.unique(np.round(place / (_FINE * unit_m)))) > _MOST_BUMPS:
        unit_m *= 1.1

    def family(offset: np.ndarray, apart: float) -> np.ndarray:
        scaled = offset / (apart * unit_m)
        return np.exp(-(np.abs(scaled[:, None] - np.unique(np.round(scaled))) ** 2) / 2)

    def contrast(across: np.ndarray) -> float:
        """The log-likelihood of the calls under a density that varies only across the strips."""
        strips = family(across, _FINE / 3)
        seen = loud_calls @ strips
        return float(xlogy(seen, seen / (cells.patch_km2 @ strips)).sum())

    turns = np.exp(-1j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)
    across = max((place * turns[:, None]).real, key=contrast)
    return [family(place, _BROAD), family(place, _FINE), family(across, _BROAD), family(across, _FINE * 0.6)]
