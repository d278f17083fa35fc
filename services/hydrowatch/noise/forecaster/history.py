"""The weeks and results of one series. When a week changes, it and all later weeks are assessed again."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Self

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.times import week_number
from hydrowatch.noise.forecaster.assessment import WeekAssessor
from hydrowatch.noise.forecaster.operator_log import OperatorLog
from hydrowatch.noise.forecaster.records import SeriesState, Week, WeekResult


class SeriesHistory:
    def __init__(self, channel: str, band: str, settings: ForecasterSettings) -> None:
        self.channel, self.band, self.settings = channel, band, settings
        self.weeks: dict[int, Week] = {}
        self.winds_m_s: Mapping[int, float] = {}
        """The wind of each week's calmest hours, where it is known."""
        self.assessed: dict[int, WeekResult] = {}
        self.stale_from: int | None = None
        """The first week that still has to be assessed, or assessed again."""
        self.log = OperatorLog()

    @property
    def alerts(self) -> dict[str, Alert]:
        """The latest state of each alert, by its id."""
        return {alert.id: alert for n in sorted(self.assessed) for alert in self.assessed[n].alerts}

    def put(self, levels: WeeklyLevels) -> None:
        self.weeks[number := week_number(levels.week_ns)] = Week.of(levels)
        self.mark_stale(number)

    def mark_stale(self, number: int) -> None:
        self.stale_from = number if self.stale_from is None else min(number, self.stale_from)

    def advance(self, accepts: Sequence[AcceptShift], limit: int | None = None) -> range:
        """Assess up to ``limit`` stale weeks. Return the span of week numbers whose results were replaced."""
        if self.stale_from is None:
            return range(0)
        numbers = sorted(self.weeks)
        if numbers and self.weeks[numbers[-1]].closed:
            numbers.append(numbers[-1] + 1)
        # The forecast of the coming week moves when the last week does.
        first = min([self.stale_from, *self.assessed.keys() ^ set(numbers)])
        done = bisect_left(numbers, first)
        due, later = numbers[done:][:limit], numbers[done:][limit:] if limit else []
        span = range(first, later[0] if later else max([first, *numbers, *self.assessed]) + 1)
        for number in [number for number in self.assessed if number in span]:
            del self.assessed[number]
        if due:
            assessor = WeekAssessor(
                self.channel,
                self.band,
                self.weeks,
                accepts,
                self.settings,
                self.log,
                self.assessed,
                self.winds_m_s,
            )
            state = self.assessed[numbers[done - 1]].state if done else SeriesState()
            for number in due:
                self.assessed[number] = assessor.assess(number, state)
                state = self.assessed[number].state
        self.stale_from = later[0] if later else None
        return span

    def fork(self, end: int) -> Self:
        """Return an independent copy of the history before week ``end``."""
        fork = type(self)(self.channel, self.band, self.settings)
        fork.log, fork.winds_m_s = self.log, self.winds_m_s
        fork.weeks = {number: week for number, week in self.weeks.items() if number < end}
        fork.assessed = {number: self.assessed[number] for number in fork.weeks}
        return fork
