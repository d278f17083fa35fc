"""Which services exist, what they read, and which stored results restore their state."""

from collections.abc import Iterable, Sequence
from pkgutil import resolve_name
from typing import NamedTuple

from hydrowatch.core.messages import TOPICS
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.service import Service


class Entry(NamedTuple):
    """Enough to route messages to a service without importing it and its numerical libraries."""

    home: str
    topics: Iterable[str]
    restored_from: Sequence[Stored] | None = None
    """The rows that ``Service.restore`` gets, in this order. By default they are the stored input."""
    whole_fleet: bool = False
    """One instance takes the messages of all keys. On Kafka, one worker reads all partitions."""
    served_with: str | None = None
    """On Kafka it has no process of its own, and runs in that of this other service."""

    @property
    def stored(self) -> Sequence[Stored]:
        if self.restored_from is None:
            return [Stored(topic) for topic in self.topics if TOPICS[topic].table]
        return self.restored_from


_MINUTES = Stored("levels.minute", without=("spectrum",))
_OF_SITES = ("levels.weekly", "findings", "alerts.accepted", "events", "positions")


# Upstream first: the embedded runner makes one pass in this order.
SERVICES = {
    "levels": Entry(
        "hydrowatch.noise.levels.service:Levels",
        ["seed.packets", "levels.measured"],
        [_MINUTES, Stored("stream.health"), Stored("anomalies")],
    ),
    "percentiles": Entry(
        "hydrowatch.noise.percentiles.service:Percentiles",
        ["levels.minute", "levels.imported", "levels.imported-rows", "events"],
        [_MINUTES, Stored("levels.imported-rows"), Stored("events"), Stored("levels.weekly")],
    ),
    "forecaster": Entry(
        "hydrowatch.noise.forecaster.service:Forecaster",
        ["levels.weekly", "alerts.accepted", "events"],
        [
            *map(Stored, ("anomalies", "findings", "levels.weekly", "alerts.accepted", "events")),
            Stored("forecasts", own=True),
            Stored("baselines", own=True),
        ],
    ),
    "incidents": Entry(
        "hydrowatch.noise.incidents.service:Incidents",
        _OF_SITES,
        [Stored(topic) for topic in (*_OF_SITES, "anomalies", "incidents", "sites")],
        whole_fleet=True,
        served_with="forecaster",
    ),
    "router": Entry("hydrowatch.whales.detector.router:Router", ["seed.packets"]),
    "detector": Entry(
        "hydrowatch.whales.detector.service:Detector",
        ["seed.sensors"],
        [Stored("calls.detected", without=("calls", "pulses"), key=("site", "sensor"))],
    ),
    "locator": Entry(
        "hydrowatch.whales.locator.service:Locator",
        ["calls.detected"],
        [Stored("calls.detected"), Stored("calls.localized", own=True), Stored("calls.bearings", own=True)],
    ),
    "calls": Entry(
        "hydrowatch.whales.density.service:Calls",
        ["calls.localized", "calls.effort"],
        [Stored("calls.localized"), Stored("calls.effort"), Stored("calls.density", own=True)],
    ),
}


def service_class(name: str) -> type[Service]:
    kind: type[Service] = resolve_name(SERVICES[name].home)
    return kind
