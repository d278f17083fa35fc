"""The present state of every channel, which ``status``, the page and the metrics share."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec
import sqlalchemy as sql
from msgspec.structs import replace

from hydrowatch.core.messages.alerts import FEED_PATTERNS, Alert
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import USABLE, MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.recordings import CorrectedResponses
from hydrowatch.core.messages.stream import Condition, StreamHealth
from hydrowatch.core.names import band_order
from hydrowatch.core.spans import Span
from hydrowatch.core.times import DAY, MINUTE, SECOND, WEEK, iso
from hydrowatch.results.gaps import Unfilled, read_unfilled
from hydrowatch.results.incidents import under_maintenance
from hydrowatch.results.newest import newest_identities
from hydrowatch.results.reader import EXCLUDED, Reader
from hydrowatch.results.recalibration import miscalibrated
from hydrowatch.results.store.schema import TABLES
from hydrowatch.results.store.state import RECORDER, STALLED, StoredState


@dataclass
class Channel:
    name: str
    history_ns: int
    """Data older than this on arrival is history."""
    now_ns: int
    """When it was read."""
    health: StreamHealth | None = None
    minute: MinuteLevels | None = None
    """The newest, leaving out the ragged end of a file and minutes in the future. It may be ``EXCLUDED``."""
    weeks: dict[str, Forecast] = field(default_factory=dict)
    """By band, the last week that has a P10."""
    thin: dict[str, WeeklyLevels] = field(default_factory=dict)
    """By band, the last closed week, if that has no P10."""
    weeks_end_ns: int | None = None
    """Where the data behind its weekly levels ends, which may be days before the last week does."""
    alerts: list[Alert] = field(default_factory=list)
    """The alerts that are open."""
    accepted: dict[str, Alert] = field(default_factory=dict)
    """By band, the last shift that was accepted as the new normal."""
    maintenance: Event | None = None
    """The operator's entry, while maintenance is going on."""
    unfilled: Unfilled | None = None
    miscalibrated: tuple[int, int] | None = None
    """The time of its minutes that were measured through a response which has since been corrected."""

    @property
    def live(self) -> bool:
        """Its newest data came from a live source while it was fresh. Falling silent does not end that."""
        latency_s = self.health.latency_s if self.health else None
        return latency_s is not None and latency_s * SECOND < self.history_ns

    @cached_property
    def condition(self) -> Condition | Literal["unchecked"]:
        """What the levels service found of the feed, for as long as that finding is recent."""
        if not (self.health and self.live):
            return "history"
        if self.now_ns > (self.health.valid_until_ns or 0):
            return "unchecked"
        for pattern in FEED_PATTERNS:  # On Kafka, an alert may be stored before the report that goes with it.
            if any(alert.pattern == pattern for alert in self.alerts):
                return pattern
        return self.health.condition or "unchecked"

    @property
    def data_end_ns(self) -> int | None:
        """Never in the future. Imported history has no stream, and ends with its last row."""
        ends: list[int] = []
        if self.health and self.health.data_end_ns:
            ends.append(min(self.health.data_end_ns, self.health.received_ns or self.now_ns, self.now_ns))
            if self.live:
                return ends[0]
        elif self.minute and not self.live:
            ends.append(self.minute.time_ns + MINUTE)
        if self.weeks_end_ns:
            ends.append(self.weeks_end_ns)
        return min(max(ends), self.now_ns) if ends else None

    @property
    def bands(self) -> list[str]:
        return sorted({*self.weeks, *self.thin, *(self.minute.levels if self.minute else ())}, key=band_order)

    @property
    def present_bands(self) -> list[str]:
        """The bands that are measured now, or for history all of them."""
        return (
            sorted(self.minute.levels, key=band_order)
            if self.live and self.minute and self.minute.levels
            else self.bands
        )

    @property
    def usable(self) -> bool:
        return self.minute is not None and self.minute.quality in USABLE

    def is_news(self, updated_ns: int, of_feed: bool = False) -> bool:
        """Whether an alert or incident whose latest evidence is of this time should reach a person.

        Its age is taken from the channel's newest data and not from the clock, so that an outage
        does not make an alert lapse. An episode from the past, which the forecaster opens on its way
        through imported or late data, is not news.
        """
        recent = of_feed or updated_ns > (self.data_end_ns or self.now_ns) - self.history_ns
        return self.live and recent and not self.maintenance

    @property
    def unused_advice(self) -> str | None:
        """A sentence on data that came too late to be used, with the command that takes it in."""
        if not (unused := self.health and self.health.unused):
            return None
        return (
            f"{self.name} has data that was not used, in {unused.minutes:,} of its minutes from "
            f"{iso(unused.start_ns)} to {iso(unused.end_ns)}. To take it in, run `hydrowatch replay --again "
            "FILES` on all files of that time, with your --inventory and --db "
            "(on Kafka: --kafka and --backfill)."
        )

    @property
    def recalibration_advice(self) -> str | None:
        """A sentence on minutes whose response has been corrected, with the command that mends them."""
        if not self.miscalibrated:
            return None
        start, end = map(iso, self.miscalibrated)
        return (
            f"The minutes of {self.name} from {start} to {end} were measured through a response that has "
            "since been corrected. To mend them, run `hydrowatch replay FILES --inventory FILE` on the files "
            f"of that time, or `hydrowatch replay --fdsn URL --channel {self.name} --from {start} "
            f"--to {end}`, with your --db (on Kafka, for files: --kafka and --backfill)."
        )


def read_stalled(reader: Reader) -> dict[str, int]:
    """Read which services on Kafka leave their input unread, and since when."""
    saved = StoredState(reader.database, RECORDER).read(*STALLED)
    return msgspec.msgpack.decode(saved, type=dict[str, int]) if saved else {}


def read_feeds(reader: Reader, history_days: float) -> list[Channel]:
    """Read only each channel's health, open alerts and maintenance, which is all that notifying takes."""
    return _ChannelsByName(reader, history_days, time.time_ns(), {}).in_order()


def read_channels(
    reader: Reader, history_days: float, now_ns: int | None = None, /, **only: Any
) -> list[Channel]:
    """Read every hydrophone that has a stream, a weekly series or an open alert, or only one ``channel``."""
    fleet = _ChannelsByName(reader, history_days, now_ns or time.time_ns(), only)
    newest = reader.between(0, fleet.now_ns).newest(MinuteLevels, **only)
    left_out: dict[str, list[Span]] = defaultdict(list)
    for event in reader.read(Event, **only):
        left_out[event.channel] += filter(None, [event.left_out])
    for minute in [*newest, *_reported_minutes(reader, only)]:
        own = left_out.get(minute.channel, ())
        excluded = any(start < minute.time_ns + MINUTE and end > minute.time_ns for start, end in own)
        fleet[minute.channel].minute = replace(minute, quality=EXCLUDED) if excluded else minute
    for week in reader.newest(Forecast, unless=["pending"], **only):
        fleet[week.channel].weeks[week.band] = week
    for last in _last_closed_weeks(reader, only):
        channel = fleet[last.channel]
        is_empty = last.p10 is None and last.provisional_p10 is None
        end_ns = last.until_ns or last.week_ns + (0 if is_empty else WEEK)
        channel.weeks_end_ns = max(channel.weeks_end_ns or 0, end_ns)
        if last.status == "thin":
            channel.thin[last.band] = last
    for corrected in reader.read(CorrectedResponses, **only):
        if corrected.channel in fleet:
            fleet[corrected.channel].miscalibrated = miscalibrated(reader, corrected)
    for alert in sorted(reader.read(Alert, status="accepted", **only), key=lambda alert: alert.onset_ns):
        fleet[alert.channel].accepted[alert.band] = alert
    for name, unfilled in read_unfilled(reader, fleet.now_ns, **only).items():
        if name in fleet:
            fleet[name].unfilled = unfilled
    return fleet.in_order()


class _ChannelsByName(dict[str, Channel]):
    """Channels by name. One is added when a row first names it."""

    def __init__(self, reader: Reader, history_days: float, now_ns: int, only: dict[str, Any]) -> None:
        self.now_ns, self._history_ns = now_ns, int(history_days * DAY)
        self._maintenance = under_maintenance(reader, now_ns)
        # Alerts first: the health that is read after them is at least as new as they are.
        for alert in reader.read(Alert, cleared_ns=None, **only):
            self[alert.channel].alerts.append(alert)
        for health in reader.read(StreamHealth, skipped=False, **only):
            self[health.channel].health = health

    def __missing__(self, name: str) -> Channel:
        self[name] = Channel(name, self._history_ns, self.now_ns, maintenance=self._maintenance.get(name))
        return self[name]

    def in_order(self) -> list[Channel]:
        return [self[name] for name in sorted(self)]


def _last_closed_weeks(reader: Reader, only: dict[str, Any]) -> list[WeeklyLevels]:
    table = TABLES[WeeklyLevels]
    last_closed = newest_identities(table, [table.c.status != "provisional"], only)
    return reader.database.read(WeeklyLevels, sql.tuple_(*table.primary_key).in_(last_closed))


def _reported_minutes(reader: Reader, only: dict[str, Any]) -> list[MinuteLevels]:
    """Read the minute that each live channel's report names as its newest."""
    named = reader.query(StreamHealth, ["channel", "minute_ns"], **only)
    live = named.where(TABLES[StreamHealth].c.latency_s.is_not(None))
    return reader.database.read(MinuteLevels, sql.tuple_(*TABLES[MinuteLevels].primary_key).in_(live))
