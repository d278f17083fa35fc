"""The logarithm of an uneven density is a sum of Gaussian bumps.

There are three families: broad round bumps, fine round ones, and parallel strips. Strips are there because
migration corridors, shelf edges and coasts vary across one direction only. A bump is a row of its x, y,
width and length in metres, and the direction across it in radians.
"""

import numpy as np

from hydrowatch.whales.distance.cells import Cells

FIELDS = 5
_FINE, _BROAD = 1 / 4, 2 / 3
"""Bumps are these shares of Rmax apart. On a large array, they move apart until there are few enough."""
_MAX_BUMPS, _WIDTH, _ENDLESS_M = 160, 0.85, 1e9
_DIRECTIONS = np.radians(np.arange(180))


def bump_families(cells: Cells, loud_calls: np.ndarray) -> list[np.ndarray]:
    """Cover the cells with bumps. The strips follow the loudest calls, which are counted by cell."""
    middle, spacing = cells.place.mean(), _FINE * cells.edges_m[-1]
    offset = cells.place - middle
    while len(np.unique(np.round(offset / spacing))) > _MAX_BUMPS:
        spacing *= 1.1

    def family(offset: np.ndarray, apart: float, length: float, direction: float) -> np.ndarray:
        centres = middle + np.unique(np.round(offset / apart)) * apart * np.exp(1j * direction)
        return np.array([(at.real, at.imag, _WIDTH * apart, _WIDTH * length, direction) for at in centres])

    across = max(_DIRECTIONS, key=lambda angle: _contrast(cells, loud_calls, angle, spacing / 2))
    strips = family((offset * np.exp(-1j * across)).real, spacing, _ENDLESS_M, across)
    return [*(family(offset, apart, apart, 0) for apart in (spacing, spacing * _BROAD / _FINE)), strips]


def bump_values(bumps: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Return the value of each bump at each place x + iy: (places, bumps)."""
    x, y, width, length, direction = bumps.T
    offset = (place[:, None] - (x + 1j * y)) * np.exp(-1j * direction)
    return np.exp(-((offset.real / width) ** 2 + (offset.imag / length) ** 2) / 2)


def _contrast(cells: Cells, calls: np.ndarray, direction: float, width_m: float) -> float:
    """Return the log-likelihood of the calls under a density that varies in this direction alone."""
    across = (cells.place * np.exp(-1j * direction)).real / width_m
    part, strip = np.modf(across - across.min())
    strips = np.r_[strip, strip + 1].astype(int)
    seen, area = (np.bincount(strips, np.r_[v * (1 - part), v * part]) for v in (calls, cells.area_km2))
    return float(seen[seen > 0] @ np.log(seen[seen > 0] / area[seen > 0]))
