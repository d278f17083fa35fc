"""A site holds the sensors and settings with which its detections are located."""

from collections.abc import Iterator

import numpy as np

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.whales.distance.sensors import Array
from hydrowatch.whales.locator.arrivals import Arrivals, Layout
from hydrowatch.whales.locator.exposure import Exposure
from hydrowatch.whales.locator.fixes import Fix, localized_call
from hydrowatch.whales.locator.matching import Matcher


class Site:
    def __init__(self, name: str, array: Array, settings: Settings) -> None:
        self.name, self.layout, self.settings = name, Layout(array, settings.locator.call_depth_m), settings

    def fixes(self, arrivals: Arrivals) -> Iterator[Fix]:
        return Matcher(arrivals, self.layout, self.settings).fixes()

    def call(self, fix: Fix, arrivals: Arrivals, exposure: Exposure) -> LocalizedCall:
        """Return the fix as a call. Its cSEL is that of the nearest sensor that received airgun pulses."""
        call = localized_call(fix, arrivals, self.layout, self.name, self.settings)
        nearest_first = np.argsort(np.abs(self.layout.places - fix.place), kind="stable")
        sensors = (self.layout.array.names[row] for row in nearest_first)
        call.csel_db = exposure.nearest(sensors, first_arrival_ns(fix, arrivals))
        return call


def first_arrival_ns(fix: Fix, arrivals: Arrivals) -> int:
    return int(arrivals.table["time_ns"][fix.members].min())
