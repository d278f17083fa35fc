"""Alert episodes, and the operator's answer to them."""

from typing import Literal, get_args

from hydrowatch.core.messages.base import Message, Name, Nanoseconds
from hydrowatch.core.messages.stream import FeedPattern

FEED_PATTERNS: tuple[FeedPattern, ...] = get_args(FeedPattern)


class Finding(Message, kw_only=True):
    """An episode as one series' baseline sees it. The incidents service makes an alert of it."""

    topic = "findings"
    table = "findings"
    identity = ("id",)

    id: Name
    channel: Name
    band: str = ""
    """Empty if the whole channel is concerned."""
    kind: Literal["ocean", "instrument"]
    pattern: Literal["shift", "drift", "extreme-week", "early-warning", FeedPattern]
    status: Literal["raised", "updated", "cleared", "accepted", "withdrawn"]
    """``withdrawn``: corrected data no longer supports it."""
    direction: Literal["low", "high"] | None = None
    onset_ns: Nanoseconds
    raised_ns: Nanoseconds
    updated_ns: Nanoseconds
    """The event time of its latest evidence."""
    cleared_ns: Nanoseconds | None = None
    """Null exactly while the episode is open."""
    shift_db: float | None = None
    shift_u_db: float | None = None
    drift_db_per_year: float | None = None
    young: bool = False
    """The series had less than a year of history, so this may be a season that it has not seen yet."""
    model: str | None = None
    """The version of the baseline that raised it. Null if the comparison of hydrophones did."""
    summary: str


class Alert(Finding, kw_only=True):
    """The latest state of one episode. Its id stays the same from raised to cleared."""

    topic = "anomalies"
    table = "alerts"

    compared_with: list[str] = []
    """If not empty, the sizes are measured from these hydrophones of the site, and not from a baseline."""
    incident: str | None = None
    """The id of the incident that it is part of. Alerts about a channel's stream are part of none."""
    accepted_ns: Nanoseconds | None = None
    """When an operator accepted it, by the clock. Null if it was accepted because it lasted."""


class AcceptShift(Message, kw_only=True):
    """An operator takes an alert's shift as the new normal."""

    topic = "alerts.accepted"
    table = "accepts"
    identity = ("alert_id",)

    channel: Name
    alert_id: Name
    as_of_ns: Nanoseconds = 0
    """The alert's ``updated_ns`` as the operator saw it. Forecasts up to then stay as they were."""
    accepted_ns: Nanoseconds | None = None
    """When the operator accepted it, by the clock."""
