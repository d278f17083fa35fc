"""The weeks of a series that the baseline may use, and the sources that they come from.

A source is an import of levels, a recorder's deployment, or else the channel's calibrated measurement.
A new response epoch is no new source: it is meant to keep the level, so a step there raises an alert.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from hydrowatch.core.messages.levels import OWN_LEVEL, WeeklyLevels
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import HOUR, WEEK, WEEKS_PER_YEAR, week_number
from hydrowatch.noise.episodes.deviations import Indices
from hydrowatch.noise.forecaster.effects import Effects, Link
from hydrowatch.noise.forecaster.records import SeriesFacts, SeriesState

_OFFSET_SCATTER_DB, _OFFSET_WEEKS = 0.5, 2
"""The scatter of imported around measured weeks is taken as this, with the weight of so many weeks."""
_SAME_SEASON_WEEKS = 4
_HARMLESS_NS = 5 * HOUR
"""This much of another sensor is 3% of a week, which can move its P10 no further than to its P7 or P13."""


class UsableWeeks:
    def __init__(self, series: SeriesFacts) -> None:
        first_whole = {at: week_number(at + WEEK - _HARMLESS_NS - 1) for at in series.new_sensors_ns}
        self._sensors = sorted(set(first_whole.values()))
        self.excluded = {n - 1 for at, n in first_whole.items() if week_number(at + _HARMLESS_NS) < n}
        """The weeks whose P10 rests on two sensors or sources."""
        self._sources: list[tuple[int, int]] = []
        self._overlaps: list[tuple[int, int, int, float]] = []
        numbers: dict[str, int] = {}
        levels = {}
        for number, week in sorted(series.weeks.items()):
            names = {name if name.startswith(OWN_LEVEL) else "" for name in week.calibrations} or {""}
            if len(names) > 1:
                self.excluded.add(number)
            if number in self.excluded or is_empty(week):
                continue
            source = numbers.setdefault(names.pop(), len(numbers))
            if not self._sources or source != self._sources[-1][1]:
                self._sources.append((number, source))
            if week.is_closed and week.p10 is not None:
                levels[number] = week.p10
                if week.imported_p10 is not None and week.imported_from in numbers:
                    self._overlaps.append(
                        (number, numbers[week.imported_from], source, week.p10 - week.imported_p10)
                    )
        self._weeks, self._levels = np.array(list(levels), np.intp), np.array(list(levels.values()), float)

    def count(self, start: int, end: int) -> int:
        return int(self._weeks.searchsorted(end) - self._weeks.searchsorted(start))

    def since(self, start: int) -> Indices:
        return self._weeks[self._weeks.searchsorted(start) :]

    def between(self, start: int, end: int, hidden: Iterable[tuple[int, int]]) -> tuple[Indices, Floats]:
        """Return the weeks from ``start`` to before ``end`` that lie in no hidden span, and their levels."""
        kept = np.zeros(len(self._weeks), bool)
        kept[slice(*self._weeks.searchsorted((start, end)))] = True
        for first, stop in self._weeks.searchsorted(np.array(list(hidden)).reshape(-1, 2)).tolist():
            kept[first:stop] = False
        return self._weeks[kept], self._levels[kept]

    def season_seen(self, start: int, week: int) -> bool:
        """Say whether an earlier year, from ``start`` on, has a level at about this time of year."""
        years = range(1, int((week - start) / WEEKS_PER_YEAR + 0.01) + 1)
        earlier = (week - round(year * WEEKS_PER_YEAR) for year in years)
        return any(self.count(then - _SAME_SEASON_WEEKS, then + _SAME_SEASON_WEEKS + 1) for then in earlier)

    def changes(self, after: int, until: int) -> list[int]:
        """Return the weeks after one, up to another, in which a new sensor or source began."""
        firsts = {source: week for week, source in reversed(self._sources) if source}
        weeks = [*self._sensors, *firsts.values()]
        return sorted(week for week in weeks if after < week <= until)

    def effects(self, now: int, state: SeriesState) -> Effects:
        """Return the effects as they are known before week ``now`` closes."""
        differences = defaultdict(list)
        for week, imported, measured, difference_db in self._overlaps:
            if week < now:
                differences[imported, measured].append(difference_db)
        sensors = [week for week in self._sensors if week <= now]
        # A sensor that was replaced may have drifted unnoticed, which must not set the new one's trend.
        lives = pairwise(sorted({self._sources[0][0], *sensors}))
        return Effects(
            (*state.steps, *sensors),
            (*state.ramps, *lives),
            tuple(source for source in self._sources if source[0] <= now),
            tuple(Link(*pair, *_offset(values)) for pair, values in differences.items()),
            state.wander,
        )


def is_empty(week: WeeklyLevels) -> bool:
    return week.closed_p10 is None and all(p10 is None for p10 in week.daily_p10)


def _offset(differences_db: list[float]) -> tuple[float, float]:
    count, squares = len(differences_db), np.var(differences_db) * len(differences_db)
    variance = (squares + _OFFSET_WEEKS * _OFFSET_SCATTER_DB**2) / (count - 1 + _OFFSET_WEEKS)
    return float(np.mean(differences_db)), float(np.sqrt(variance / count))
