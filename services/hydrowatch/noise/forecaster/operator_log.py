"""The operator's events, as far as they act on a channel's baselines."""

from collections import Counter

from msgspec import Struct

from hydrowatch.core.times import HOUR, WEEK
from hydrowatch.noise.forecaster.records import week_ns, week_number

_HARMLESS_NS = 5 * HOUR
"""This is 3% of a week, which can move its P10 no further than to its P7 or P13."""


class OperatorLog(Struct, frozen=True):
    left_out: tuple[tuple[int, int], ...] = ()
    """The start and end, in nanoseconds, of maintenance and of excluded spans."""
    new_sensors: tuple[int, ...] = ()
    """The times at which the level may step by any amount."""

    def excluded_weeks(self, first: int, last: int) -> set[int]:
        """Return the weeks, from ``first`` to ``last``, that are left out or that mix two sensors."""
        lost: Counter[int] = Counter()
        for start_ns, end_ns in self.left_out:
            for week in range(max(first, week_number(start_ns)), min(last, week_number(end_ns)) + 1):
                lost[week] += min(end_ns, week_ns(week + 1)) - max(start_ns, week_ns(week))
        for time_ns in self.new_sensors:
            if first <= (week := week_number(time_ns)) <= last:
                lost[week] += min(time_ns - week_ns(week), week_ns(week + 1) - time_ns)
        return {week for week, lost_ns in lost.items() if lost_ns > _HARMLESS_NS}

    def sensor_weeks(self) -> tuple[int, ...]:
        """Return the first week of each new sensor."""
        return tuple(sorted({week_number(time_ns + WEEK - _HARMLESS_NS - 1) for time_ns in self.new_sensors}))

    def touches(self, start_ns: int, end_ns: int) -> bool:
        return any(start < end_ns and start_ns < end for start, end in self.left_out) or any(
            start_ns < time_ns < end_ns for time_ns in self.new_sensors
        )

    def first_difference(self, other: "OperatorLog") -> int | None:
        """Return the first week whose result may differ under the other log."""
        starts = [start_ns for start_ns, _ in set(self.left_out) ^ set(other.left_out)]
        starts += set(self.new_sensors) ^ set(other.new_sensors)
        return week_number(min(starts)) if starts else None
