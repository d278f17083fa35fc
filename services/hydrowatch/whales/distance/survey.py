"""A site under the selection rules: when it listened, which calls count, and in which cell and SLNR bin.

A layout says how many sensors work at each of the places of the site. Several are (layouts, places).
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.times import DAY, HOUR, LATEST
from hydrowatch.whales.distance.availability import Availability
from hydrowatch.whales.distance.cells import SeaCells, nearest
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.sensors import CallColumns, SensorArray

UNDER_FLOOR, UNRATED, OUT_OF_RANGE, OUT_OF_BAND, NO_POSITION, NO_EFFORT = range(-1, -7, -1)
"""These are the kinds of call that are in no SLNR bin. An unrated call has no known SLNR."""
SPAN = np.dtype(
    [("start_ns", "<i8"), ("end_ns", "<i8"), ("layout", "<i4"), ("ambient", "<f8"), ("share", "<f8")]
)
"""A span is a step of the noise record: its layout (-1 if too few worked), noise, and share recorded.

Its noise is NaN where there is no record.
"""
FAINT_SHARE = 1 / 6
"""This share of a set of calls, those with the lowest SLNR, counts as its faint ones."""
_MAX_PLACES, _MAX_LAYOUTS = 2000, 500
_VAGUE, _NEAR_M = 2.0, 250.0
"""An error of position of this many times the range leaves a call's source level unknown."""


@dataclass(frozen=True)
class ClassifiedCalls:
    """This holds what the selection rules found for a set of calls, with one value per call."""

    time_ns: np.ndarray
    range_m: np.ndarray
    """The range to the nearest working sensor."""
    sensor: np.ndarray
    """The number of that sensor's place."""
    blur: np.ndarray
    """The standard error of the position as a share of the range. It is NaN where none is given."""
    source_level_db: np.ndarray
    noise_db: np.ndarray
    slnr_db: np.ndarray
    ambient: np.ndarray
    """The noise record's level at the call's time, or NaN."""
    layout: np.ndarray
    """A row of ``layouts``, or -1."""
    cell: np.ndarray
    kind: np.ndarray
    """The number of the SLNR bin, or one of the negative kinds."""
    level_is_sound: np.ndarray
    """This marks the calls that are in an SLNR bin and pass the discrepancy rule."""
    may_be_false: np.ndarray
    """This marks the fixes that a detector made, and that no analyst has confirmed."""
    layouts: np.ndarray
    spans: np.ndarray

    @cached_property
    def hour_db(self) -> np.ndarray:
        """The mean noise of the calls in each call's hour, to half a decibel.

        One call's noise level has an error, which is large beside what tells one day from another.
        """
        known, hour = self.kind >= 0, np.cumsum(np.diff(self.time_ns // HOUR, prepend=0) != 0)
        mean_db = np.bincount(hour, np.where(known, self.noise_db, 0)) / np.bincount(hour, known).clip(1)
        return np.round(2 * mean_db)[hour] / 2

    def above(self, floor: int) -> "ClassifiedCalls":
        """Return the same calls, with those of the SLNR bins below this one put under the floor."""
        return replace(self, kind=np.where((self.kind >= 0) & (self.kind < floor), UNDER_FLOOR, self.kind))

    def take(self, chosen: np.ndarray) -> "ClassifiedCalls":
        """Return the calls that a mask marks."""
        if chosen.all():
            return self
        return replace(self, **{f.name: getattr(self, f.name)[chosen] for f in fields(self)[:-2]})


class Survey:
    def __init__(self, array: SensorArray, settings: CallsSettings) -> None:
        self.array, self.settings = array, settings
        self.places, place_of_row = np.unique(array.xy @ [1, 1j], return_inverse=True)
        if len(self.places) > _MAX_PLACES:
            raise InputError(f"a site's sensors may stand in {_MAX_PLACES:,} places at most")
        rows = np.arange(len(place_of_row))
        self._rows_to_places = sparse.csr_array((np.ones(len(rows), np.int16), (rows, place_of_row)))
        working = array.working(np.r_[-LATEST, array.changes_ns]).astype(np.int16) @ self._rows_to_places
        self._least = min(settings.min_sensors, working.sum(1).max())
        self.layouts, self.epoch_layout = self._numbered(np.zeros_like(working[:0]), working)
        """These are the layouts of the sensors table, and the number of each epoch's."""
        if len(self.layouts) > _MAX_LAYOUTS:
            raise InputError(f"a site may have {_MAX_LAYOUTS} different layouts of working sensors at most")
        count = np.ceil((settings.slnr_top_db - settings.slnr_floor_db) / settings.slnr_bin_db - 1e-9)
        self.slnr_edges = np.r_[
            settings.slnr_floor_db + settings.slnr_bin_db * np.arange(count), settings.slnr_top_db
        ]
        self.bins = len(self.slnr_edges) - 1
        self.near_range_m = min(settings.near_range_m, settings.max_range_m)
        self.on_land = lambda place: np.zeros(len(place), bool)
        if settings.land:
            from hydrowatch.whales.distance.land import read_land

            self.on_land = read_land(Path(settings.land), array)
        self.cells = SeaCells(self.places, settings, self.on_land)

    def area_km2(self, layouts: np.ndarray, range_m: float) -> np.ndarray:
        """Return the area of water within a range of each layout's sensors."""
        if self.settings.land:
            return np.array([max(self.cells.area_within(layout, range_m).sum(), 1e-3) for layout in layouts])
        xy = np.column_stack([self.places.real, self.places.imag])
        return np.array([Availability(xy[layout > 0]).area(range_m) for layout in layouts]) / 1e6

    def layout_at(self, time_ns: np.ndarray) -> np.ndarray:
        """Return the number of the layout by the sensors table, or -1 where too few sensors work."""
        return self.epoch_layout[np.searchsorted(self.array.changes_ns, time_ns, "right")]

    def measure(self, calls: CallColumns, noise: NoiseRecord | None = None) -> ClassifiedCalls:
        """Classify calls that are in time order. A noise record gives the layouts on its days."""
        settings, time_ns = self.settings, np.asarray(calls["time_ns"], np.int64)

        def column(name: str) -> np.ndarray:
            return np.broadcast_to(np.asarray(calls.get(name, np.nan), float), len(time_ns))

        layouts, spans = self._spans(noise) if noise else (self.layouts, np.zeros(0, SPAN))
        layout, ambient = self.layout_at(time_ns), np.full(len(time_ns), np.nan)
        if noise:
            first_ns, end_ns = recorded_days(spans)
            inside = (first_ns <= time_ns) & (time_ns < end_ns)
            step = noise.step_at(time_ns[inside])
            layout[inside] = np.r_[spans["layout"], -1][step]
            ambient[inside] = np.r_[spans["ambient"], np.nan][step]
        place = self.array.positions(calls)
        range_m, sensor, cell = self._locate(place, layouts, layout)
        source, noise_db = column("source_level_db"), column("noise_level_db")
        if np.isnan(source).any():
            derived = column("received_level_db") + settings.transmission_loss_db(range_m)
            source = np.where(np.isnan(source), derived, source)
        # Levels come with few decimals: 140.1 − 88.1 belongs in the bin that starts at 52.
        slnr = np.round(source - noise_db, 9)
        kind = np.searchsorted(self.slnr_edges[:-1], slnr, "right") - 1
        blur = column("uncertainty_m") / np.maximum(range_m, _NEAR_M)
        kind[np.isnan(slnr) | (blur > _VAGUE)] = UNRATED
        kind[range_m > settings.max_range_m] = OUT_OF_RANGE
        if settings.land:
            kind[self.on_land(place)] = OUT_OF_RANGE
        kind[(column("low_hz") < settings.low_hz) | (column("high_hz") > settings.high_hz)] = OUT_OF_BAND
        kind[np.isnan(place)] = NO_POSITION
        kind[layout < 0] = NO_EFFORT
        sound = (kind >= 0) & ~(column("discrepancy_db") > settings.max_discrepancy_db)
        levels, may_be_false = (source, noise_db, slnr, ambient), column("confirmed") == 0
        return ClassifiedCalls(
            time_ns, range_m, sensor, blur, *levels, layout, cell, kind, sound, may_be_false, layouts, spans
        )

    def _locate(
        self, place: np.ndarray, layouts: np.ndarray, layout: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each call's range to the nearest working sensor, that sensor's place, and the cell."""
        unknown = np.isnan(place)
        place = np.where(unknown, 0, place)
        sensor, range_m = nearest(place, self.places)
        cell = self.cells.of(place, sensor, range_m)
        beside_idle = np.flatnonzero((layouts[layout, sensor] == 0) & (layout >= 0))
        for number, rows in pd.Index(beside_idle).groupby(layout[beside_idle]).items():
            working = np.flatnonzero(layouts[number])
            own, range_m[rows] = nearest(place[rows], self.places[working])
            sensor[rows] = working[own]
        range_m[unknown | (layout < 0)] = np.nan
        return range_m, sensor, cell

    def _spans(self, noise: NoiseRecord) -> tuple[np.ndarray, np.ndarray]:
        works, level_db, share = noise.listening(self.array)
        changed = np.r_[True, (works[1:] != works[:-1]).any(1)][: len(works)]
        layouts, numbers = self._numbered(
            self.layouts, works[changed].astype(np.int16) @ self._rows_to_places
        )
        spans = np.zeros(len(works), SPAN)
        spans["start_ns"], spans["end_ns"] = noise.start_ns, noise.start_ns + noise.step_ns
        spans["layout"], spans["ambient"], spans["share"] = numbers[changed.cumsum() - 1], level_db, share
        return layouts, spans

    def _numbered(self, known: np.ndarray, working: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        enough = working.sum(1) >= self._least
        distinct, first, row = np.unique(np.vstack([known, working[enough]]), True, True, axis=0)
        order = np.argsort(np.minimum(first, len(known)), kind="stable")
        numbers = np.full(len(working), -1)
        numbers[enough] = np.argsort(order)[row[len(known) :]]
        return distinct[order], numbers


def recorded_days(spans: np.ndarray) -> tuple[int, int]:
    """Return the start of a noise record's first day and the end of its last, or an empty period."""
    if not len(spans):
        return 0, 0
    return int(spans["start_ns"][0] // DAY * DAY), int(-(-spans["end_ns"][-1] // DAY) * DAY)
