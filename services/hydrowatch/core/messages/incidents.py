"""Sites, the incidents at them, and the operator's log."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, AcutePattern
from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds
from hydrowatch.core.times import LATEST, iso_date

EventKind = Literal["maintenance", "new-sensor", "exclude", "retired", "note"]
MAX_EVENT_TEXT = 2000


class Incident(Message, kw_only=True):
    """The latest state of one event at a site, across its bands and hydrophones."""

    topic = "incidents"
    key_field = "site"
    table = "incidents"
    identity = ("id",)

    id: Name
    site: Name
    """A hydrophone that stands alone is a site of its own name."""
    kind: Literal["ocean", "instrument"]
    pattern: Literal["shift", "drift", "extreme-week", "early-warning", AcutePattern]
    status: Literal["raised", "updated", "cleared", "accepted", "withdrawn"]
    """``withdrawn``: corrected data no longer supports it, or its alerts belong to another incident."""
    direction: Literal["low", "high"]
    onset_ns: Nanoseconds
    raised_ns: Nanoseconds
    updated_ns: Nanoseconds
    """The event time of its latest evidence."""
    cleared_ns: Nanoseconds | None = None
    """Null exactly while one of its alerts is open."""
    accepted_ns: Nanoseconds | None = None
    """When an operator accepted it, by the clock. Null if it was accepted because it lasted."""
    last_ns: Nanoseconds | None = None
    """The start of the last week, or day, that belongs to any of its alerts."""
    confirmed_ns: Nanoseconds | None = None
    """The time in the data from which people are told of an acute incident. Null while it is too short."""
    channel: Name
    """The hydrophone of the largest change. ``band``, ``direction`` and the sizes describe that change."""
    band: Name
    shift_db: float
    shift_u_db: float | None
    mean_db: float | None = None
    peak_db: float | None = None
    drift_db_per_year: float | None = None
    channels: list[str]
    bands: list[str]
    alerts: list[str]
    """The ids of its alerts."""
    summary: str

    @property
    def is_passing(self) -> bool:
        """Whether it is an acute event that is still too short to tell anybody of."""
        return self.pattern in ACUTE_PATTERNS and self.confirmed_ns is None

    def withdrawn(self) -> Self:
        ended_ns, summary = self.cleared_ns or self.updated_ns, f"Withdrawn: {self.summary}"
        return replace(self, status="withdrawn", cleared_ns=ended_ns, summary=summary)


class Event(Message, kw_only=True):
    """An entry in the operator's log."""

    topic = "events"
    table = "events"
    identity = ("id",)
    fact = True

    id: Name
    channel: Name
    kind: EventKind
    start_ns: Nanoseconds
    end_ns: Nanoseconds | None = None
    """Not included. Without it, ``new-sensor`` and ``note`` are moments, and the other kinds go on."""
    text: Annotated[str, Meta(max_length=MAX_EVENT_TEXT, pattern=r"^[^\x00]*$")] = ""
    status: Literal["logged", "withdrawn"] = "logged"
    logged_ns: Nanoseconds = 0
    """When the operator entered it, by the clock."""

    @classmethod
    def of(
        cls, channel: str, kind: EventKind, start_ns: int, end_ns: int | None = None, text: str = ""
    ) -> Self:
        """An entry with the same channel, kind and start replaces this one. Notes also differ by text."""
        digest = sha256(f"{channel}\0{kind}\0{start_ns}\0{text if kind == 'note' else ''}".encode())
        name = f"E{iso_date(start_ns).replace('-', '')}-{digest.hexdigest()[:8]}"
        return cls(id=name, channel=channel, kind=kind, start_ns=start_ns, end_ns=end_ns, text=text)

    def renamed(self, channel: str) -> Self:
        name = self.of(channel, self.kind, self.start_ns, self.end_ns, self.text).id
        return replace(self, id=name, channel=channel)

    @property
    def left_out(self) -> tuple[int, int] | None:
        """The span whose data does not count, if there is one."""
        if self.status == "withdrawn" or self.kind == "note":
            return None
        if self.kind == "new-sensor":
            return (self.start_ns, self.end_ns) if self.end_ns else None
        return self.start_ns, self.end_ns or LATEST


def retired_from(events: Iterable[Event]) -> int:
    """Return when these events of one hydrophone take it out of service, or ``LATEST``."""
    return min((event.start_ns for event in events if event.kind == "retired"), default=LATEST)


class Position(Deletable, kw_only=True):
    """Where a hydrophone lay during one deployment or response epoch, by its metadata."""

    topic = "positions"
    table = "positions"
    identity = ("channel", "calibration")
    fact = True

    channel: Name
    calibration: str = ""
    """As in the minutes that were recorded there."""
    time_ns: Nanoseconds = 0
    """A time at which it lay there."""
    latitude: Annotated[float, Meta(ge=-90, le=90)]
    longitude: Annotated[float, Meta(ge=-180, le=360)]
    depth_m: float | None = None


def latest_positions(positions: Iterable[Position]) -> dict[str, Position]:
    """Return where each channel is now."""
    return {one.channel: one for one in sorted(positions, key=lambda one: (one.time_ns, one.revision))}


class SiteMember(Deletable, kw_only=True):
    """The site that a hydrophone belongs to."""

    topic = "sites"
    table = "sites"
    identity = ("channel",)

    channel: Name
    site: Name
    source: Literal["setting", "table", "coordinates", "alone"]
    compared_with: list[str] = []
    """The hydrophones with which it has shared enough weeks to be compared."""
