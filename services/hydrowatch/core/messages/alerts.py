"""Alert episodes, and the operator's answer to them."""

from typing import Literal, Self, get_args

from msgspec.structs import replace

from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds
from hydrowatch.core.messages.stream import FeedPattern
from hydrowatch.core.times import HOUR

FEED_PATTERNS: tuple[FeedPattern, ...] = get_args(FeedPattern)
AcutePattern = Literal["loud", "pulses", "tone", "gain", "limit"]
ACUTE_PATTERNS: tuple[AcutePattern, ...] = get_args(AcutePattern)
PAUSE_NS = 12 * HOUR
"""An acute event that comes back within this time, as a survey does after a turn, is the same incident."""
Ending = Literal["returned", "overtaken", "accepted", "lasted", "replaced", "retired", "lapsed"]
SENSOR_CHANGE_DB = 10
"""A lasting shift of this size is more often the sensor than the sea."""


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
    pattern: Literal["shift", "drift", "extreme-week", "early-warning", AcutePattern, FeedPattern]
    status: Literal["raised", "updated", "cleared", "accepted", "withdrawn"]
    """``withdrawn``: corrected data no longer supports it."""
    direction: Literal["low", "high"] | None = None
    onset_ns: Nanoseconds
    raised_ns: Nanoseconds
    updated_ns: Nanoseconds
    """The event time of its latest evidence."""
    cleared_ns: Nanoseconds | None = None
    """Null exactly while the episode is open."""
    ending: Ending | None = None
    """Why an episode of weeks ended: the level came back, a larger shift took over, an operator accepted it,
    it lasted, the sensor was changed or retired, or the baseline had to be learned anew."""
    last_ns: Nanoseconds | None = None
    """The start of its last week, or of an early warning's last day. ``onset_ns`` starts the first."""
    shift_db: float | None = None
    """The mean of its latest four weeks while it is open or if it is a drift, and else ``mean_db``."""
    shift_u_db: float | None = None
    mean_db: float | None = None
    """The mean of observed minus expected level over its own weeks."""
    peak_db: float | None = None
    """Observed minus expected level in the week that lay furthest in its direction."""
    drift_db_per_year: float | None = None
    """The slope through a drift's weeks, once they span half a year."""
    level_db: float | None = None
    """The measured level itself. Only acute alerts have it."""
    confirmed_ns: Nanoseconds | None = None
    """The time in the data from which people are told of an acute alert. Null while it is too short."""
    compared_with: list[str] = []
    """If not empty, the sizes are measured from these hydrophones of the site, and not from a baseline."""
    young: bool = False
    """The series had less than a year of history, so this may be a season that it has not seen yet."""
    model: str | None = None
    """The version of the baseline that raised it. Null if the comparison of hydrophones did."""
    summary: str

    @property
    def is_passing(self) -> bool:
        """Whether it is an acute event that is still too short to tell anybody of, as a passing ship is."""
        return self.pattern in ACUTE_PATTERNS and self.confirmed_ns is None

    @property
    def doubts_sensor(self) -> bool:
        """Whether it is an instrument's fault, or a shift too large for the sea that has not gone back."""
        lasting = self.pattern not in ACUTE_PATTERNS and self.status != "cleared"
        return self.kind == "instrument" or (lasting and abs(self.shift_db or 0) >= SENSOR_CHANGE_DB)

    def withdrawn(self) -> Self:
        ended_ns, summary = self.cleared_ns or self.updated_ns, f"Withdrawn: {self.summary}"
        return replace(self, status="withdrawn", cleared_ns=ended_ns, summary=summary)


class Alert(Finding, kw_only=True):
    """The latest state of one episode. Its id stays the same from raised to cleared."""

    topic = "anomalies"
    table = "alerts"

    incident: str | None = None
    """The id of the incident that it is part of. Alerts about a channel's stream are part of none."""
    accepted_ns: Nanoseconds | None = None
    """When an operator accepted it, by the clock. Null if it was accepted because it lasted."""


class AcceptShift(Deletable, kw_only=True):
    """An operator takes a series' shift as the new normal. It holds whatever id the alert later gets."""

    topic = "alerts.accepted"
    table = "accepts"
    identity = ("channel", "alert_id")
    fact = True

    channel: Name
    alert_id: Name
    """The alert that the operator saw."""
    band: str = ""
    direction: Literal["low", "high"] | None = None
    """Without this and the band, only the alert with that id is accepted."""
    as_of_ns: Nanoseconds = 0
    """The alert's ``updated_ns`` as the operator saw it. Forecasts up to then stay as they were."""
    accepted_ns: Nanoseconds | None = None
    """When the operator accepted it, by the clock."""
    ocean: bool = False
    """The ocean's change was accepted for the whole site, which settles no fault found by comparison."""

    @classmethod
    def of(cls, alert: Finding, accepted_ns: int | None = None) -> Self:
        return cls(
            channel=alert.channel,
            alert_id=alert.id,
            band=alert.band,
            direction=alert.direction,
            as_of_ns=alert.updated_ns,
            accepted_ns=accepted_ns,
        )

    def settles(self, alert: Finding) -> bool:
        """Tell whether this accepts an alert as it stands."""
        same = (alert.channel, alert.band, alert.direction) == (self.channel, self.band, self.direction)
        named = same and alert.onset_ns < self.as_of_ns if self.band else alert.id == self.alert_id
        return named and self.as_of_ns <= alert.updated_ns and not (self.ocean and alert.compared_with)


class EarlierAlert(Deletable, kw_only=True):
    """An alert that an earlier release announced. The episode that takes its place keeps its ids."""

    topic = "alerts.earlier"
    table = "earlier_alerts"
    identity = ("id",)

    id: Name
    channel: Name
    band: Name
    direction: Literal["low", "high"]
    compared: bool
    """It came from the comparison of hydrophones, and not from a baseline."""
    onset_ns: Nanoseconds
    updated_ns: Nanoseconds
    incident: str | None = None
    site: str | None = None
