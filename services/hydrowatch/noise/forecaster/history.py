"""The weeks and results of one series. When a week changes, it and all later weeks are assessed again."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import Self

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.messages.alerts import AcceptShift, Alert
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.times import week_number
from hydrowatch.noise.forecaster.assessment import WeekAssessor
from hydrowatch.noise.forecaster.records import SeriesFacts, SeriesState, WeekResult
from hydrowatch.noise.wind import calm_winds


@dataclass
class SeriesHistory(SeriesFacts):
    assessed: dict[int, WeekResult] = field(default_factory=dict)
    stale_from: int | None = 0
    """The first week that still has to be assessed, or assessed again."""

    @property
    def alerts(self) -> dict[str, Alert]:
        """The latest state of each alert, by its id."""
        return {alert.id: alert for n in sorted(self.assessed) for alert in self.assessed[n].alerts}

    def advance(self, limit: int | None = None) -> range:
        """Assess up to ``limit`` stale weeks. Return the span of week numbers whose results were replaced."""
        if self.stale_from is None:
            return range(0)
        numbers = sorted(self.weeks)
        if numbers and self.weeks[numbers[-1]].is_closed:
            numbers.append(numbers[-1] + 1)
        # The forecast of the coming week moves when the last week does.
        first = min([self.stale_from, *self.assessed.keys() ^ set(numbers)])
        done = bisect_left(numbers, first)
        due, later = numbers[done:][:limit], numbers[done:][limit:] if limit else []
        span = range(first, later[0] if later else max([first, *numbers, *self.assessed]) + 1)
        self.assessed = {number: result for number, result in self.assessed.items() if number not in span}
        if due:
            assessor = WeekAssessor(self, self.assessed)
            state = self.assessed[numbers[done - 1]].state if done else SeriesState()
            for number in due:
                self.assessed[number] = assessor.assess(number, state)
                state = self.assessed[number].state
        self.stale_from = later[0] if later else None
        return span

    def fork(self, onset: int, later: dict[int, WeeklyLevels]) -> Self:
        """Return an assessed copy that has the ``later`` weeks in place of those from ``onset`` on."""
        weeks = {number: week for number, week in self.weeks.items() if number < onset} | later
        fork = replace(self, weeks=weeks, stale_from=onset)
        fork.advance()
        return fork


def histories(
    weeks: Iterable[WeeklyLevels],
    settings: ForecasterSettings,
    events: Sequence[Event] = (),
    winds: Sequence[Wind] = (),
    accepts: Sequence[AcceptShift] = (),
) -> Iterator[SeriesHistory]:
    """Yield a history for each channel and band, with no week assessed yet."""
    for channel, own in groupby(sorted(weeks, key=attrgetter("channel", "band")), attrgetter("channel")):
        winds_m_s = calm_winds(wind for wind in winds if wind.channel == channel)
        sensors_ns = new_sensors(event for event in events if event.channel == channel)
        for band, rows in groupby(own, attrgetter("band")):
            numbered = {week_number(row.week_ns): row for row in rows}
            yield SeriesHistory(channel, band, settings, numbered, winds_m_s, sensors_ns, accepts)


def new_sensors(events: Iterable[Event]) -> list[int]:
    return [event.start_ns for event in events if event.kind == "new-sensor" and not event.is_withdrawn]
