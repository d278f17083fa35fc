"""The sea within Rmax, cut into rings by the range to the nearest sensor, or to a further one."""

from dataclasses import dataclass

import numpy as np

from hydrowatch.whales.distance.availability import Availability

_POINTS = 60_000
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass(frozen=True)
class Rings:
    edges: np.ndarray
    nodes: np.ndarray
    """Ranges within each ring: (rings, 4)."""
    weights: np.ndarray
    """The area in m² that each of those ranges stands for: (layouts, rings, 4)."""

    def index(self, range_m: np.ndarray) -> np.ndarray:
        """Rings are (a, b], and equally wide but for the last, which also takes NaN."""
        ring = range_m / self.edges[1]
        np.fmin(np.ceil(ring, out=ring), len(self.nodes), out=ring)
        return np.maximum(ring.astype(np.int32) - 1, 0)


def nearest_rings(layouts: list[Availability], edges: np.ndarray) -> Rings:
    rules = [layout.quadrature(edges) for layout in layouts]
    return Rings(edges, rules[0][0], np.array([weights for _, weights in rules]))


def further_rings(layouts: list[Availability], edges: np.ndarray, ranks: int) -> list[Rings]:
    """As many rings as ``edges`` has, for each of the second to the ``ranks``-th nearest sensor.

    Their areas are sampled on a spiral around each sensor, scaled to the exact areas by nearest range.
    """
    samples, found = [_sample(layout, edges) for layout in layouts if ranks > 1], []
    for rank in range(1, ranks):
        fine = np.linspace(0, max(ranges[:, rank].max() for ranges, _ in samples), 4 * len(edges) - 3)
        areas = np.array([np.histogram(ranges[:, rank], fine, weights=area)[0] for ranges, area in samples])
        nodes = ((fine[1:] + fine[:-1]) / 2).reshape(-1, 4)
        found.append(Rings(fine[::4], nodes, np.maximum(areas, 1e-3).reshape(len(layouts), -1, 4)))
    return found


def _sample(layout: Availability, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For places all over the area: their sorted ranges to the sensors, and the area that each stands for."""
    turn = np.arange(_POINTS // len(layout.positions)) + 0.5
    radius = turn / len(turn) * edges[-1]
    spiral = radius * np.exp(1j * _GOLDEN_ANGLE * turn)
    places = (layout.positions @ [1, 1j])[:, None] + spiral
    ranges = np.abs(places[..., None] - layout.sensors @ [1, 1j])
    ranges = np.sort(ranges[ranges.min(-1) > radius - 1e-3])
    ring = np.searchsorted(edges[1:-1], ranges[:, 0])
    area = ranges[:, 0] / np.bincount(ring, ranges[:, 0])[ring] * np.diff(layout.area(edges))[ring]
    return ranges, area
