"""What the incidents service knows of a channel."""

from dataclasses import dataclass, field

from hydrowatch.core.messages.alerts import AcceptShift, EarlierAlert, Finding
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels

USUAL_WEEKS = 13
"""A hydrophone's usual coverage is the median of this many weeks."""

Weeks = dict[int, WeeklyLevels]
"""The weeks of one channel and band, by their start."""


@dataclass
class Hydrophone:
    """All that is known of one channel."""

    name: str
    series: dict[str, Weeks] = field(default_factory=dict)
    """By band."""
    findings: list[Finding] = field(default_factory=list)
    accepts: list[AcceptShift] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    earlier: list[EarlierAlert] = field(default_factory=list)
