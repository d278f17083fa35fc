"""The operator's events, as far as they act on a channel's baselines.

Maintenance and excluded spans are not here, because their time is left out of the weekly levels.
"""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.times import HOUR, WEEK, week_number

_HARMLESS_NS = 5 * HOUR
"""This is 3% of a week, which can move its P10 no further than to its P7 or P13."""


class OperatorLog(Struct, frozen=True):
    new_sensors: tuple[int, ...] = ()
    """The times at which the level may step by any amount."""

    @classmethod
    def of(cls, events: Iterable[Event]) -> Self:
        logged = (event for event in events if event.kind == "new-sensor" and event.status == "logged")
        return cls(tuple(sorted(event.start_ns for event in logged)))

    def sensor_weeks(self) -> list[int]:
        """Return the first whole week of each new sensor."""
        return sorted({_first_whole_week(time_ns) for time_ns in self.new_sensors})

    def mixed_weeks(self) -> set[int]:
        """Return the weeks whose P10 rests on two sensors."""
        return {
            week
            for time_ns in self.new_sensors
            if (week := week_number(time_ns + _HARMLESS_NS)) < _first_whole_week(time_ns)
        }


def _first_whole_week(time_ns: int) -> int:
    return week_number(time_ns + WEEK - _HARMLESS_NS - 1)
