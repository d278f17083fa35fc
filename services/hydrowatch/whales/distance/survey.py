"""A site under the selection rules: which calls count, and in which layout, SLNR bin and range bin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.whales.distance.rings import Rings, further_rings, nearest_rings
from hydrowatch.whales.distance.sensors import Array, Calls

UNDER_FLOOR, UNRATED, OUT_OF_RANGE, OUT_OF_BAND, NO_POSITION, NO_EFFORT = range(-1, -7, -1)
"""These are the kinds of call that are in no SLNR bin. An unrated call lacks a source or noise level."""
_MAX_RANKS = 4
"""A position takes two bearings, or three or four arrival times."""
_LARGE_ARRAY = 64
"""With more sensors, only the nearest range is fitted."""


@dataclass(frozen=True)
class ClassifiedCalls:
    """This holds what the selection rules found for a set of calls, with one value per call."""

    time_ns: np.ndarray
    ranges_m: np.ndarray
    """These are the ranges to the few nearest working sensors, with shape (ranks, calls)."""
    sensor: np.ndarray
    """The row of the array that is nearest."""
    source_level_db: np.ndarray
    slnr_db: np.ndarray
    layout: np.ndarray
    kind: np.ndarray
    """The number of the SLNR bin, or one of the negative kinds."""
    level_is_sound: np.ndarray
    """This marks the calls that are in an SLNR bin and pass the discrepancy rule."""

    @property
    def range_m(self) -> np.ndarray:
        return self.ranges_m[0]


class Survey:
    def __init__(self, array: Array, settings: CallsSettings) -> None:
        self.array, self.settings = array, settings
        self.layouts, self.epoch_layout = array.layouts(settings.min_sensors)
        self.range_edges = _edges(0, settings.max_range_m, settings.range_bin_m)
        self.slnr_edges = _edges(settings.slnr_floor_db, settings.slnr_top_db, settings.slnr_bin_db)
        self.near_range_m = min(settings.near_range_m, settings.max_range_m)
        sizes = [len(layout.sensors) for layout in self.layouts]
        self.ranks = min(_MAX_RANKS, *sizes) if max(sizes) <= _LARGE_ARRAY else 1
        self.shape = (self.ranks, len(self.layouts), len(self.slnr_edges) - 1, len(self.range_edges) - 1)
        self.area_m2, self.near_area_m2 = np.transpose(
            [layout.area([settings.max_range_m, self.near_range_m]) for layout in self.layouts]
        )

    @cached_property
    def rings(self) -> list[Rings]:
        """By the range to the nearest sensor, then to the second nearest, and so on."""
        layouts, edges = self.layouts, self.range_edges
        return [nearest_rings(layouts, edges), *further_rings(layouts, edges, self.ranks)]

    def layout_at(self, time_ns: np.ndarray) -> np.ndarray:
        """Return the number of the layout at each time, or -1 where there is no effort."""
        return self.epoch_layout[np.searchsorted(self.array.changes_ns, time_ns, "right")]

    def measure(self, calls: Calls) -> ClassifiedCalls:
        settings, time_ns = self.settings, np.asarray(calls["time_ns"], np.int64)

        def column(name: str) -> np.ndarray:
            return np.broadcast_to(np.asarray(calls.get(name, np.nan), float), len(time_ns))

        layout, (ranges_m, sensor) = self.layout_at(time_ns), self.array.ranges(calls, self.ranks)
        range_m, source = ranges_m[0], column("source_level_db")
        if np.isnan(source).any():
            derived = column("received_level_db") + settings.transmission_loss_db(np.minimum(range_m, 1e9))
            source = np.where(np.isnan(source), derived, source)
        # Levels come with few decimals: 140.1 − 88.1 belongs in the bin that starts at 52.
        slnr = np.round(source - column("noise_level_db"), 9)
        kind = np.searchsorted(self.slnr_edges[:-1], slnr, "right") - 1
        kind[np.isnan(slnr)] = UNRATED
        kind[range_m > settings.max_range_m] = OUT_OF_RANGE
        kind[(column("low_hz") < settings.low_hz) | (column("high_hz") > settings.high_hz)] = OUT_OF_BAND
        kind[np.isnan(range_m)] = NO_POSITION
        kind[layout < 0] = NO_EFFORT
        sound = (kind >= 0) & ~(column("discrepancy_db") > settings.max_discrepancy_db)
        return ClassifiedCalls(time_ns, ranges_m, sensor, source, slnr, layout, kind, sound)

    def count(self, calls: ClassifiedCalls) -> np.ndarray:
        """Count the calls by rank, layout, SLNR bin and ring. A fit needs nothing else."""
        (_, _, bins, width), size = self.shape, np.prod(self.shape[1:])
        first = np.where(calls.kind >= 0, (calls.layout * bins + calls.kind) * width, size)
        cells = (first + rings.index(r) for rings, r in zip(self.rings, calls.ranges_m, strict=True))
        return np.reshape([np.bincount(cell, minlength=size)[:size] for cell in cells], self.shape)


def _edges(low: float, high: float, step: float) -> np.ndarray:
    """The last bin may be narrower."""
    return np.r_[low + step * np.arange(np.ceil((high - low) / step - 1e-9)), high]
