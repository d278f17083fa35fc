"""A site holds the sensors and settings with which its detections are located."""

import numpy as np

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.calls import CallBearing, LocalizedCall
from hydrowatch.whales.distance.sensors import Array
from hydrowatch.whales.locator.arrivals import Arrivals, Layout
from hydrowatch.whales.locator.exposure import Exposure
from hydrowatch.whales.locator.fixes import Fix, localized_call


class Site:
    def __init__(self, name: str, array: Array, settings: Settings) -> None:
        self.name, self.layout, self.settings = name, Layout(array, settings.locator.call_depth_m), settings

    def is_deployed(self, sensor: str, time_ns: int) -> bool:
        """Say whether the time lies in one of the sensor's working periods in the sensors table."""
        return bool(self.layout.rows([sensor], np.array([time_ns]))[0] >= 0)

    def bearing(self, fix: Fix, arrivals: Arrivals) -> CallBearing:
        """Return a triplet's fix as a bearing, with the levels and band at the nearest hydrophone."""
        assert fix.direction
        call = localized_call(fix, arrivals, self.layout, self.name, self.settings)
        north = np.angle(np.exp(1j * self.layout.north_rad[arrivals.table["row"][fix.members]]).sum())
        measures = ("received_level_db", "noise_level_db", "low_hz", "high_hz", "duration_s")
        return CallBearing(
            site=self.name,
            time_ns=first_arrival_ns(fix, arrivals),
            id=call.id,
            bearing_deg=round(float(np.degrees(fix.direction.radians - north) % 360), 2),
            bearing_error_deg=round(fix.direction.error_deg, 2),
            **{name: getattr(call, name) for name in measures},
        )

    def call(self, fix: Fix, arrivals: Arrivals, exposure: Exposure) -> LocalizedCall:
        """Return the fix as a call. Its cSEL is that of the nearest sensor that received airgun pulses."""
        call = localized_call(fix, arrivals, self.layout, self.name, self.settings)
        nearest_first = np.argsort(np.abs(self.layout.places - fix.place), kind="stable")
        sensors = (self.layout.array.names[row] for row in nearest_first)
        call.csel_db = exposure.nearest(sensors, first_arrival_ns(fix, arrivals))
        call.call_type = (arrivals.call_types and arrivals.call_types[fix.members[0]]) or None
        return call


def first_arrival_ns(fix: Fix, arrivals: Arrivals) -> int:
    return int(arrivals.table["time_ns"][fix.members].min())
