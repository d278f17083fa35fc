"""Which services exist, what each reads and makes, and what its results rest on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import TOPICS
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.service import Service

FLEET = "fleet"
"""The one key of a service that takes the messages of all keys."""


@dataclass(frozen=True)
class Entry:
    """Enough to route messages to a service without importing it and its numerical libraries."""

    home: str
    streamed: Sequence[str] = ()
    """The input topics of which the runner keeps nothing."""
    kept: Sequence[str] = ()
    """The input topics of which the runner keeps each row's latest revision, in ``Service.rows``."""
    results: Sequence[str] = ()
    """The output topics that the runner compares with what it has published, and withdraws from."""
    recalled: Sequence[Stored] = ()
    """The service's own stored rows that a rebuild gives back to it, after its input."""
    settings: Sequence[str] = ()
    """If one of these changes, or the version does, every key is rebuilt. A service that measures waveforms
    has none, because those are not stored."""
    files: Sequence[str] = ()
    """The settings that name files whose content counts likewise."""
    serves: Callable[[Settings, str], bool] = lambda settings, key: True
    """Tells whether the settings are meant for a key. If they are not, they are no reason to rebuild it."""
    reads_spectra: bool = False
    """A rebuild gives it the stored minutes whole."""
    whole_fleet: bool = False
    """One instance takes the messages of all keys. On Kafka, one worker reads all partitions."""
    served_with: str | None = None
    """On Kafka it has no process of its own, and runs in that of this other service."""

    @cached_property
    def topics(self) -> list[str]:
        return [*self.kept, *self.streamed]

    @cached_property
    def fed(self) -> set[str]:
        """The topics whose stored rows a rebuild gives to ``Service.handle``."""
        return {*self.topics, *(stored.topic for stored in self.recalled)}

    @cached_property
    def stored(self) -> list[Stored]:
        """The rows that a rebuild reads, in order."""
        inputs = [topic for topic in self.topics if TOPICS[topic].table]
        compared = [Stored(topic) for topic in self.results if topic not in self.fed]
        lean = {} if self.reads_spectra else {_MINUTES.topic: _MINUTES}
        return [*(lean.get(topic, Stored(topic)) for topic in inputs), *self.recalled, *compared]

    def basis(self, settings: Settings) -> str:
        """Return a digest of the version and of the settings that the results rest on, if any."""
        if not self.settings:
            return ""
        paths = [Path(attrgetter(name)(settings)) for name in self.files]
        contents = [path.read_bytes() for path in paths if path.is_file()]
        values = [_version(), attrgetter(*self.settings)(settings), contents]
        return sha256(msgspec.msgpack.encode(values, order="deterministic")).hexdigest()[:16]


_MINUTES = Stored("levels.minute", without=("spectrum", "pulses", "tones", "decidecades"))
_CALL_FILES = ("calls.sensors", "calls.land", "calls.model")

# Upstream first: the embedded runner makes one pass in this order.
SERVICES = {
    "levels": Entry(
        "hydrowatch.noise.levels.service:Levels",
        streamed=["seed.packets", "levels.measured", "removals"],
        kept=["events"],
        recalled=[_MINUTES, Stored("stream.health"), Stored("anomalies")],
    ),
    "percentiles": Entry(
        "hydrowatch.noise.percentiles.service:Percentiles",
        streamed=["levels.minute"],
        kept=["events", "levels.removed", "levels.pruned", "levels.imported", "levels.imported-rows"],
        results=["levels.weekly"],
        recalled=[Stored("levels.weekly")],
        settings=["percentiles"],
    ),
    "acute": Entry(
        "hydrowatch.noise.acute.service:Acute",
        streamed=["levels.imported", "levels.minute"],
        kept=["events", "positions", "levels.removed", "levels.pruned", "levels.imported-rows"],
        results=["findings"],
        settings=["acute", "sites", "levels.bands", "levels.decidecades"],
        reads_spectra=True,
        whole_fleet=True,
        served_with="percentiles",
    ),
    "forecaster": Entry(
        "hydrowatch.noise.forecaster.service:Forecaster",
        kept=["alerts.accepted", "events", "weather.wind", "levels.weekly"],
        results=["forecasts", "baselines", "findings"],
        settings=["forecaster"],
    ),
    "incidents": Entry(
        "hydrowatch.noise.incidents.service:Incidents",
        kept=["levels.weekly", "findings", "alerts.accepted", "alerts.earlier", "events", "positions"],
        results=["anomalies", "incidents", "sites"],
        settings=["forecaster", "sites"],
        whole_fleet=True,
        served_with="forecaster",
    ),
    "router": Entry("hydrowatch.whales.detector.router:Router", streamed=["seed.packets", "removals"]),
    "detector": Entry(
        "hydrowatch.whales.detector.service:Detector",
        streamed=["seed.sensors", "calls.searched", "removals.sensors"],
        recalled=[Stored("calls.detected", without=("calls", "pulses"), key=("site", "sensor"))],
    ),
    "exclusions": Entry(
        "hydrowatch.whales.locator.exclusions:Exclusions",
        kept=["events"],
        results=["calls.excluded"],
        recalled=[Stored("calls.excluded", key=("channel",))],
        settings=["detector.sites"],
        served_with="locator",
    ),
    "locator": Entry(
        "hydrowatch.whales.locator.service:Locator",
        kept=["calls.excluded", "calls.verdicts", "calls.imported", "calls.detected"],
        results=[
            "calls.localized",
            "calls.bearings",
            "calls.effort",
            "calls.counts",
            "calls.detectability",
            "calls.false",
            "airguns.exposure",
        ],
        settings=["detector.sites", "locator", "calls"],
        files=_CALL_FILES,
        serves=lambda settings, site: site in settings.detector.sites,
    ),
    "calls": Entry(
        "hydrowatch.whales.density.service:DensityService",
        kept=["calls.localized", "calls.effort", "calls.false"],
        results=["calls.density", "calls.maps"],
        settings=["calls"],
        files=_CALL_FILES,
        serves=lambda settings, site: bool(settings.calls.sensors),
    ),
}


def service_class(name: str) -> type[Service]:
    kind: type[Service] = resolve_name(SERVICES[name].home)
    return kind


@cache
def _version() -> str:
    return version("hydrowatch")
