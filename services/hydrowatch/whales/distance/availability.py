"""The availability function: how much sea lies at each range from the nearest sensor.

The places nearest to one sensor form its Voronoi cell. The union of discs of radius r is therefore
each sensor's own disc, less what lies beyond the edges of its cell, and that has a closed form.
"""

import numpy as np
from numpy.typing import ArrayLike

from hydrowatch.core.errors import InputError

MAX_SENSORS = 500
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class Availability:
    """This gives the area around sensors. Their ``positions``, (n, 2), are in the unit of the ranges."""

    def __init__(self, positions: ArrayLike = ((0.0, 0.0),)) -> None:
        points = np.asarray(positions, float)
        if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
            raise InputError("sensor positions must be pairs of finite numbers, x and y")
        if not 1 <= len(points) <= MAX_SENSORS:
            raise InputError(f"an array has 1 to {MAX_SENSORS} sensors, not {len(points)}")
        self.sensors, self.positions = points, np.unique(points + 0.0, axis=0)
        edges = [_cell_edges(np.delete(self.positions, i, 0) - at) for i, at in enumerate(self.positions)]
        self._distance, self._first, self._last = np.concatenate(edges, axis=1)

    def perimeter(self, r: ArrayLike) -> np.ndarray:
        """Return L(r), the length of the line whose points are at range r from the nearest sensor."""
        r = np.asarray(r, float)
        first, last = self._cut(r)
        return r * (2 * np.pi * len(self.positions) - (last - first).sum(-1))

    def area(self, r: ArrayLike) -> np.ndarray:
        """Return the area within range r, which is the integral of L."""
        r = np.asarray(r, float)
        first, last = self._cut(r)
        triangles = self._distance**2 * (np.tan(last) - np.tan(first))
        return (r * self.perimeter(r) + triangles.sum(-1)) / 2

    def quadrature(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ranges and weights, both (bins, 4), such that Σ weight f(range) is a bin's ∫ f L dr.

        The ranges depend on the edges alone, and a bin's weights add up to its exact area.
        """
        nodes = edges[:-1, None] + np.diff(edges)[:, None] * (_NODES + 1) / 2
        weights = self.perimeter(nodes) * _WEIGHTS
        return nodes, weights * (np.diff(self.area(edges)) / weights.sum(1))[:, None]

    def _cut(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the angles, from each edge's normal, between which the circle lies beyond that edge."""
        reach = np.arccos(self._distance / np.maximum(r[..., None], self._distance))
        return np.clip(self._first, -reach, reach), np.clip(self._last, -reach, reach)


def _cell_edges(others: np.ndarray) -> np.ndarray:
    """Return the distance, first angle and last angle of each Voronoi edge of a sensor at the origin."""
    half = np.hypot(*others.T) / 2
    normal = others / (2 * half[:, None])
    # The place s along bisector i is on this side of bisector j if s × slope[i, j] <= room[i, j].
    slope = np.outer(normal[:, 0], normal[:, 1]) - np.outer(normal[:, 1], normal[:, 0])
    room = half - half[:, None] * (normal @ normal.T)
    np.fill_diagonal(room, np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        limit = room / slope
    first = np.max(limit, axis=1, where=slope < 0, initial=-np.inf)
    last = np.min(limit, axis=1, where=slope > 0, initial=np.inf)
    real = (first < last) & ~((slope == 0) & (room < 0)).any(axis=1)
    return np.array([half, np.arctan2(first, half), np.arctan2(last, half)])[:, real]
