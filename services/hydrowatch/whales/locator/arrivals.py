"""The locator holds a site's sensors as points in a plane, and its detections as columns."""

from collections.abc import Iterable, Sequence

import numpy as np

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.detections import Snippet
from hydrowatch.whales.distance.sensors import SensorArray

MEASURES = (
    *("duration_s", "low_hz", "high_hz", "rms_db", "snr_db", "noise_db", "background_db"),
    *("bearing_deg", "bearing_error_deg", "partial"),
)
"""These columns have the names of the fields of a Detection. An unknown value is NaN."""
ARRIVAL = np.dtype([("time_ns", "i8"), ("row", "i8"), *((name, "f8") for name in MEASURES)])
"""``row`` is the index of the detecting sensor in the site's array."""
SPEED_ERROR = 0.015
"""The relative standard error of the speed of sound."""


class Plane:
    """A site's calls are located in the plane of its array's ``xy``. A place is east + i north, in metres."""

    def __init__(self, site: str, array: SensorArray, settings: Settings) -> None:
        self.site, self.array, self.settings = site, array, settings
        self.places = array.xy @ np.array([1, 1j])
        self.is_triplet = len({name.lower() for name in array.names}) == 3
        baseline_m, locator = np.abs(self.places[:, None] - self.places).max(), settings.locator
        self.max_delay_s = float(1.05 * baseline_m / locator.sound_speed_m_s + 5 * locator.timing_error_s + 1)
        """The longest time that a call can take from one sensor to another."""

    def rows(self, sensors: Iterable[str], time_ns: np.ndarray | int) -> np.ndarray:
        """Return each detection's row of the array, or -1 if its sensor is unknown or was not working."""
        names = np.char.lower(np.array(list(sensors), str))
        rows = np.full(len(names), -1)
        for row, name in enumerate(self.array.names):
            working = (self.array.start_ns[row] <= time_ns) & (time_ns < self.array.end_ns[row])
            rows[(names == name.lower()) & working] = row
        return rows


class Arrivals:
    """A site's detections. ``table`` has a row of type ``ARRIVAL`` for each, and so has every array here."""

    def __init__(
        self, plane: Plane, table: np.ndarray, call_types: Sequence[str], clips: Sequence[Snippet | None] = ()
    ) -> None:
        self.plane, self.table, self.call_types, self.clips = plane, table, call_types, clips
        rows, locator = table["row"], plane.settings.locator
        self.places, self.partial = plane.places[rows], table["partial"] > 0
        self.below_call_m = np.nan_to_num(plane.array.depth_m - locator.call_depth_m)[rows]
        self.times, self.durations = middles(table), np.nan_to_num(table["duration_s"])
        self.bearings = np.radians(table["bearing_deg"]) + plane.array.north_rad[rows]
        """In radians, clockwise from the y axis."""
        errors_deg = np.hypot(locator.bearing_error_deg, np.nan_to_num(table["bearing_error_deg"]))
        self.bearing_errors = np.radians(errors_deg)


def middles(table: np.ndarray) -> np.ndarray:
    """Return the seconds from the first row to each call's middle, which noise shifts less than its onset."""
    return (table["time_ns"] - table["time_ns"][:1]) / 1e9 + np.nan_to_num(table["duration_s"]) / 2
