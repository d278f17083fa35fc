"""The study area, which is the sea within Rmax of any sensor, cut into cells.

Cells are parts of rings around the nearest sensor. They are small near it, where faint calls are heard, and
large far away, where positions are rough. The map of density is smooth, so it has one value for each patch,
which is all cells whose middles lie in one square.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError

RANKS = 4
"""A position takes two bearings, or three or four arrival times, so no further sensor matters."""
_PATCHES_PER_RMAX = 12
_CHUNK = 8192
"""Places are handled in chunks of this size, so that they stay in the processor's cache."""
_RING_GROWTH, _WIDEST_RING = 0.17, 1 / 15
_ACROSS_RING, _ACROSS_SECTOR = (np.arange(21) * [[1], [13]] % 21 + 0.5) / 21
"""Each cell is sampled on a Fibonacci lattice, so that no straight border meets its samples in step."""


def nearest(place: np.ndarray, sensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of the sensor nearest to each place, and its range. All are given as x + iy."""
    number, least = np.zeros(len(place), np.int16), np.full(len(place), np.inf)
    for first in range(0, len(place), _CHUNK):
        part = slice(first, first + _CHUNK)
        x, y, own, squared = place[part].real.copy(), place[part].imag.copy(), number[part], least[part]
        for index, sensor in enumerate(sensors.tolist()):
            candidate = (x - sensor.real) ** 2 + (y - sensor.imag) ** 2
            own += (candidate < squared) * (index - own)
            np.minimum(squared, candidate, out=squared)
    return number, np.sqrt(least, out=least)


class SeaCells:
    def __init__(
        self, sensors: np.ndarray, settings: CallsSettings, on_land: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._sensors, self.edges_m = sensors, _ring_edges(settings)
        self._sectors = int(np.clip(240 // len(sensors), 12, 24))
        widths = np.diff(self.edges_m)

        sensor, ring, sector = np.indices((len(sensors), len(widths), self._sectors, 1), sparse=True)[:3]

        def place(across_ring: np.ndarray | float, across_sector: np.ndarray) -> np.ndarray:
            """Return places in each cell, with the shape (sensors, rings, sectors, places)."""
            radius = self.edges_m[ring] + widths[ring] * across_ring
            return sensors[sensor] + radius * np.exp(2j * np.pi * (sector + across_sector) / self._sectors)

        samples = place(_ACROSS_RING, _ACROSS_SECTOR)
        own = nearest(samples.ravel(), sensors)[0].reshape(samples.shape) == sensor
        area = own * np.abs(samples - sensors[sensor]) * widths[ring]
        area *= 2 * np.pi / self._sectors / len(_ACROSS_RING) / 1e6
        middles = place(0.5, (area @ _ACROSS_SECTOR / np.maximum(area.sum(3), 1e-30))[..., None])[..., 0]
        area[own] *= ~on_land(samples[own])
        water = area.sum(3)
        if not (kept := water > 0).any():
            raise InputError(f"{settings.land}: all of the area within range of the sensors is land")
        self._number = np.where(kept, kept.cumsum().reshape(kept.shape) - 1, -1)
        self.place, self._width_m = middles[kept], widths[kept.nonzero()[1]]
        self.area_km2 = water[kept]
        """The area of water in each cell."""
        self.patch_m = settings.max_range_m / _PATCHES_PER_RMAX
        self.patch = np.unique_inverse(np.round((self.place - sensors[0]) / self.patch_m)).inverse_indices
        self._patches = sparse.csr_array((np.ones(len(self)), (self.patch, np.arange(len(self)))))
        self.patch_km2 = self.by_patch(self.area_km2)
        self.patch_place = self.by_patch(self.area_km2 * self.place) / self.patch_km2

    def by_patch(self, values: np.ndarray) -> np.ndarray:
        """Sum values, whose last axis is the cells, over each patch."""
        return (self._patches @ values.reshape(-1, len(self)).T).T.reshape(*values.shape[:-1], -1)

    def __len__(self) -> int:
        return len(self.place)

    def of(self, place: np.ndarray, sensor: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """Return the cell of each place from its ``nearest`` sensor and range, or -1 if it is in none."""
        sector = np.floor(np.angle(place - self._sensors[sensor]) * (self._sectors / (2 * np.pi))).astype(int)
        return self._number[sensor, np.searchsorted(self.edges_m[1:-1], range_m), sector]

    def ranges_m(self, layout: np.ndarray) -> np.ndarray:
        """Return the ranges to the nearest few working sensors, (RANKS, cells). The furthest may repeat."""
        working = self._sensors.repeat(layout)
        ranges = np.sort(np.abs(working[:, None] - self.place), axis=0)
        return np.maximum(ranges[np.minimum(np.arange(RANKS), len(working) - 1)], 1.0)

    def area_within(self, layout: np.ndarray, limit_m: float) -> np.ndarray:
        """Return the km² of each cell that lie within a limit of range from the working sensors."""
        return self.area_km2 * np.clip((limit_m - self.ranges_m(layout)[0]) / self._width_m + 0.5, 0, 1)


def _ring_edges(settings: CallsSettings) -> np.ndarray:
    edges = [0.0]
    for end in sorted({min(settings.near_range_m, settings.max_range_m), settings.max_range_m}):
        while edges[-1] < end:
            width = max(
                settings.range_bin_m, min(_RING_GROWTH * edges[-1], _WIDEST_RING * settings.max_range_m)
            )
            edges.append(edges[-1] + width if edges[-1] + 1.4 * width < end else end)
    return np.array(edges)
