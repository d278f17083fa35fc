"""Baseline models and their forecasts."""

from typing import Literal, Self

from hydrowatch.core.messages.base import Message, Name, Nanoseconds


class Forecast(Message, kw_only=True):
    """What the baseline expected of one week's P10 before it saw that week, and what came."""

    topic = "forecasts"
    table = "forecasts"
    identity = ("channel", "band", "week_ns")
    time_field = "week_ns"

    channel: Name
    band: Name
    week_ns: Nanoseconds
    status: Literal["learning", "pending", "scored", "excluded", "withdrawn"]
    """``learning``: the series is too young to judge. ``pending``: the week after the last one with
    a P10. ``excluded``: the operator's log leaves the week out, or it spans two sensors.
    ``withdrawn``: the week has no P10 after all, and the row is to be ignored."""
    observed_db: float | None = None
    expected_db: float | None = None
    """The normal level. The shift of an open episode is not in it, and an accepted one is."""
    u_db: float | None = None
    """The standard uncertainty of the observed level around the expected one."""
    alert: Literal["low", "high"] | None = None
    """The direction of the episode that was open when the week closed."""
    model: str | None = None
    """The version of the baseline that made the forecast."""
    wind_db: float | None = None
    """The part of ``expected_db`` that the week's wind adds, against the usual wind. Null if the wind is
    unknown, or explains nothing in this series."""

    def withdrawn(self) -> Self:
        return type(self)(channel=self.channel, band=self.band, week_ns=self.week_ns, status="withdrawn")


class Baseline(Message, kw_only=True):
    """One training of a series' baseline. Of a series' rows not withdrawn, the latest is in force."""

    topic = "baselines"
    table = "baselines"
    identity = ("channel", "band", "week_ns")
    time_field = "week_ns"

    channel: Name
    band: Name
    week_ns: Nanoseconds
    """The last week that it was trained on."""
    status: Literal["fitted", "failed", "withdrawn"]
    """After ``failed``, ``model`` and ``parameters`` are those of the last good fit, which stays in use."""
    model: str | None = None
    """The version: the last week of training, and a digest of the parameters."""
    weeks: int = 0
    """How many weeks it rests on."""
    parameters: dict[str, float] = {}
    """The kernel's amplitudes in dB and length scales in years."""
    note: str = ""
    """Why the fit failed."""

    def withdrawn(self) -> Self:
        return type(self)(channel=self.channel, band=self.band, week_ns=self.week_ns, status="withdrawn")
