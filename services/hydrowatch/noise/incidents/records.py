"""What the incidents service keeps of a channel."""

from dataclasses import dataclass, field
from typing import Self

from msgspec import Struct

from hydrowatch.core.messages.alerts import AcceptShift, EarlierAlert, Finding
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import OWN_LEVEL, WeeklyLevels

USUAL_WEEKS = 13
"""A hydrophone's usual coverage is the median of this many weeks."""


class Week(Struct, frozen=True, array_like=True, gc=False):
    """The fields of a ``WeeklyLevels`` message that the comparison and the labelling depend on."""

    p10: float | None
    closed: bool
    daily_p10: tuple[float | None, ...]
    calibrations: tuple[str, ...]
    coverage: float | None
    unusable_minutes: int

    @classmethod
    def of(cls, levels: WeeklyLevels) -> Self:
        closed = levels.status != "provisional"
        daily_p10, calibrations = tuple(levels.daily_p10[:7]), tuple(levels.calibrations)
        p10 = levels.p10 if closed else None
        return cls(p10, closed, daily_p10, calibrations, levels.coverage, levels.unusable_minutes)

    @property
    def origin(self) -> tuple[str, ...]:
        """The deployments or imports behind the week. Levels of different origins may differ by a step."""
        return tuple(entry for entry in self.calibrations if entry.startswith(OWN_LEVEL))

    @property
    def epochs(self) -> tuple[str, ...]:
        return tuple(entry for entry in self.calibrations if not entry.startswith(OWN_LEVEL))


Series = dict[int, Week]
"""The weeks of one channel and band, by their start."""


@dataclass
class Hydrophone:
    """All that is known of one channel."""

    name: str
    series: dict[str, Series] = field(default_factory=dict)
    """By band."""
    findings: list[Finding] = field(default_factory=list)
    accepts: list[AcceptShift] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    earlier: list[EarlierAlert] = field(default_factory=list)
