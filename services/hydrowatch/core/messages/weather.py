"""The weather above a hydrophone."""

from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from hydrowatch.core.messages.base import Deletable, Name, Nanoseconds
from hydrowatch.core.times import HOUR, WEEK, week_start

HOURS = WEEK // HOUR
STRONGEST_M_S = 90
"""No steady wind reaches this. Weather files write 99 and more for a missing value."""


class Wind(Deletable, kw_only=True):
    """One import's wind speeds in one week. Where imports share an hour, the higher revision holds."""

    topic = "weather.wind"
    table = "wind"
    identity = ("channel", "week_ns", "import_id")
    time_field = "week_ns"
    fact = True

    channel: Name
    week_ns: Nanoseconds
    import_id: str = ""
    speeds_m_s: list[Annotated[float, Meta(ge=0, le=STRONGEST_M_S)] | None]
    """The mean of each of the week's 168 hours, or null where it is unknown."""

    def __post_init__(self) -> None:
        if len(self.speeds_m_s) != HOURS or week_start(self.week_ns) != self.week_ns:
            raise ValueError(f"speeds_m_s must have {HOURS} hours, and week_ns must be a Monday at 00:00 UTC")

    def without(self, start_ns: int, end_ns: int) -> Self | None:
        """Take out the hours that start within the span."""
        hours = zip(range(self.week_ns, self.week_ns + WEEK, HOUR), self.speeds_m_s, strict=True)
        kept = [None if start_ns <= hour_ns < end_ns else speed for hour_ns, speed in hours]
        if kept == self.speeds_m_s:
            return None
        return self.withdrawn() if kept.count(None) == HOURS else replace(self, speeds_m_s=kept)
