"""Which services exist, and what they read."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import NamedTuple

from hydrowatch.core.service import Service


class Entry(NamedTuple):
    """Enough to route messages to a service without importing it and its numerical libraries."""

    home: str
    topics: Iterable[str]


# Upstream first: the embedded runner makes one pass in this order.
SERVICES = {
    "levels": Entry("hydrowatch.noise.levels.service:Levels", ["seed.packets", "levels.measured"]),
    "percentiles": Entry(
        "hydrowatch.noise.percentiles.service:Percentiles", ["levels.minute", "levels.imported"]
    ),
    "forecaster": Entry(
        "hydrowatch.noise.forecaster.service:Forecaster", ["levels.weekly", "alerts.accepted"]
    ),
    "router": Entry("hydrowatch.whales.detector.router:Router", ["seed.packets"]),
    "detector": Entry("hydrowatch.whales.detector.service:Detector", ["seed.sensors"]),
    "locator": Entry("hydrowatch.whales.locator.service:Locator", ["calls.detected"]),
    "calls": Entry("hydrowatch.whales.density.service:Calls", ["calls.localized"]),
}


def service_class(name: str) -> type[Service]:
    kind: type[Service] = resolve_name(SERVICES[name].home)
    return kind
