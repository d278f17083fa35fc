"""The present state of every channel, which ``status``, the page and the metrics share."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.messages.stream import StreamHealth
from hydrowatch.core.names import band_edges
from hydrowatch.core.times import DAY, SECOND, WEEK
from hydrowatch.results.reader import Reader


@dataclass
class Channel:
    name: str
    history_ns: int
    """Data older than this on arrival is history."""
    health: StreamHealth | None = None
    minute: MinuteLevels | None = None
    weeks: dict[str, Forecast] = field(default_factory=dict)
    """By band, the last week that has a P10."""
    models: dict[str, Baseline] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)
    """The alerts that are open."""

    @property
    def live(self) -> bool:
        """Its newest data came from a live source while it was fresh. Falling silent does not end that."""
        latency_s = self.health.latency_s if self.health else None
        return latency_s is not None and latency_s * SECOND < self.history_ns

    @property
    def data_end_ns(self) -> int | None:
        """Imported history has no stream, and ends with its last week."""
        if self.health and self.health.data_end_ns:
            return self.health.data_end_ns
        return max((week.week_ns + WEEK for week in self.weeks.values()), default=None)

    @property
    def bands(self) -> list[str]:
        return sorted({*self.weeks, *(self.minute.levels if self.minute else ())}, key=_band_order)

    @property
    def usable(self) -> bool:
        return self.minute is not None and self.minute.quality in USABLE

    def is_news(self, alert: Alert) -> bool:
        """Whether an open alert should reach a person.

        Its age is taken from the channel's newest data and not from the clock, so that an outage
        does not make an alert lapse. An episode from the past, which the forecaster opens on its way
        through imported or late data, is not news.
        """
        if not (self.health and self.live):
            return False
        newest_ns = min(self.health.data_end_ns or 0, self.health.received_ns or 0)  # a clock may run ahead
        return alert.pattern == "silence" or alert.updated_ns > newest_ns - self.history_ns


def _band_order(band: str) -> tuple[float, float, str]:
    """Sort bands from low to high, with a wide band after those within it. Other names come last."""
    try:
        low, high = band_edges(band)
    except InputError:
        return inf, inf, band
    return high, -low, band


def read_channels(reader: Reader, history_days: float, **only: Any) -> list[Channel]:
    """Read every hydrophone that has a stream, a weekly series or an open alert, or only one ``channel``."""
    channels: dict[str, Channel] = {}

    def of(name: str) -> Channel:
        return channels.setdefault(name, Channel(name, int(history_days * DAY)))

    # Alerts first: the health that is read after them is at least as new as they are.
    for alert in reader.read(Alert, cleared_ns=None, **only):
        of(alert.channel).alerts.append(alert)
    for health in reader.read(StreamHealth, skipped=False, **only):
        of(health.channel).health = health
    for minute in reader.newest(MinuteLevels, **only):
        of(minute.channel).minute = minute
    for week in reader.newest(Forecast, unless=["pending"], **only):
        of(week.channel).weeks[week.band] = week
    for model in reader.newest(Baseline, **only):
        of(model.channel).models[model.band] = model
    return [channels[name] for name in sorted(channels)]
