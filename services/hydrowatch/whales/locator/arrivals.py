"""The locator holds a site's detections as columns, and its sensors as points in a plane."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hydrowatch.core.messages.detections import Clip
from hydrowatch.whales.distance.sensors import Array

MEASURES = (
    "duration_s",
    "low_hz",
    "high_hz",
    "rms_db",
    "snr_db",
    "noise_db",
    "background_db",
    "bearing_deg",
    "bearing_error_deg",
    "partial",
)
"""These columns have the names of the fields of a Detection. An unknown value is NaN."""
ARRIVAL = np.dtype([("time_ns", "i8"), ("row", "i8"), *((name, "f8") for name in MEASURES)])
"""``row`` is the index of the detecting sensor in the site's array."""


@dataclass
class Layout:
    """Calls are located in this plane. It uses the sensors' x and y if they have them, and otherwise a
    projection of their latitude and longitude. A place is a complex number, east + i north, in metres.
    """

    array: Array
    call_depth_m: float

    def __post_init__(self) -> None:
        self.places = self.array.xy @ np.array([1, 1j])
        self.below_call_m = np.nan_to_num(self.array.depth_m - self.call_depth_m)
        self.is_triplet = len({name.lower() for name in self.array.names}) == 3
        self.north_rad = self.array.north_rad

    def rows(self, sensors: Iterable[str], time_ns: np.ndarray) -> np.ndarray:
        """Return each detection's row of the array, or -1 if its sensor is unknown or was not working."""
        names = np.char.lower(np.array(list(sensors), str))
        rows = np.full(len(names), -1)
        for row, name in enumerate(self.array.names):
            working = (self.array.start_ns[row] <= time_ns) & (time_ns < self.array.end_ns[row])
            rows[(names == name.lower()) & working] = row
        return rows


@dataclass
class Arrivals:
    table: np.ndarray
    """The table has one row of type ``ARRIVAL`` for each detection."""
    clips: list[Clip | None] | None = None
    call_types: list[str] | None = None
