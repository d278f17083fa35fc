"""Alert episodes, and the operator's answer to them."""

from typing import Literal

from hydrowatch.core.messages.base import Message, Name, Nanoseconds


class Alert(Message, kw_only=True):
    """The latest state of one episode. Its id stays the same from raised to cleared."""

    topic = "anomalies"
    table = "alerts"
    identity = ("id",)

    id: Name
    channel: Name
    band: str = ""
    """Empty if the whole channel is concerned."""
    kind: Literal["ocean", "instrument"]
    pattern: Literal["shift", "extreme-week", "early-warning", "silence"]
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
    model: str | None = None
    """The version of the baseline that raised it."""
    summary: str


class AcceptShift(Message, kw_only=True):
    """An operator takes an alert's shift as the new normal."""

    topic = "alerts.accepted"
    table = "accepts"
    identity = ("alert_id",)

    channel: Name
    alert_id: Name
    as_of_ns: Nanoseconds = 0
    """The alert's ``updated_ns`` as the operator saw it. Forecasts up to then stay as they were."""
