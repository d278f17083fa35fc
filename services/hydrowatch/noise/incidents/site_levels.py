"""The weekly levels of a site's hydrophones in one band, as far as they can be compared."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hydrowatch.core.messages.levels import OWN_LEVEL
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import WEEK, week_start
from hydrowatch.noise.incidents.differences import medians
from hydrowatch.noise.incidents.records import USUAL_WEEKS, Hydrophone

_NEIGHBOURS = 3
"""In a large site, a hydrophone is compared with this many on either side of it in the order of names."""
_SAME_TIME = 0.9
"""A hydrophone's week is compared if it has this share of the time that the others have."""


class SiteLevels:
    """Rows are the hydrophones that have the band, and columns are weeks from ``first_ns`` on."""

    def __init__(self, site: Sequence[Hydrophone], band: str) -> None:
        self.band, self.hydrophones = band, [hydrophone for hydrophone in site if hydrophone.series.get(band)]
        self._rows = {hydrophone.name: row for row, hydrophone in enumerate(self.hydrophones)}
        starts = [week_ns for hydrophone in self.hydrophones for week_ns in hydrophone.series[band]]
        self.first_ns = min(starts)
        self.levels = np.full((len(self.hydrophones), self.column(max(starts)) + 1), np.nan)
        self._sensors = np.zeros(self.levels.shape, int)
        """For each week, how many times the hydrophone's sensor or the origin of its levels has changed."""
        for row in range(len(self.hydrophones)):
            self._fill(row)
        self.levels[self._short_weeks()] = np.nan

    def column(self, time_ns: int) -> int:
        return (time_ns - self.first_ns) // WEEK

    def neighbours(self, row: int) -> list[int]:
        steps = range(-_NEIGHBOURS, _NEIGHBOURS + 1)
        return sorted({(row + step) % len(self.hydrophones) for step in steps} - {row})

    def partners(self, channel: str) -> list[Hydrophone]:
        rows = self.neighbours(self._rows[channel]) if channel in self._rows else []
        return [self.hydrophones[row] for row in rows]

    def same_sensors(self, row: int, others: list[int], week: int) -> NDArray[np.bool_]:
        """Flag, for each of the others, the weeks in which it and ``row`` have the sensors of ``week``."""
        same = self._sensors[[row, *others]] == self._sensors[[row, *others], week, None]
        return np.asarray(same[0] & same[1:])

    def shared_before(self, channel: str, partner: str, time_ns: int) -> Floats:
        """Return the pair's weekly differences before a time, back to the last change of a sensor."""
        row, other, end = self._rows[channel], self._rows[partner], max(self.column(time_ns), 0)
        (same,) = self.same_sensors(row, [other], min(end, len(self.levels.T) - 1))
        shared: Floats = (self.levels[row] - self.levels[other])[:end][same[:end]]
        return shared[np.isfinite(shared)]

    def _fill(self, row: int) -> None:
        hydrophone, origin = self.hydrophones[row], None
        for week_ns, week in sorted(hydrophone.series[self.band].items()):
            if week.closed_p10 is not None:
                sources = [entry for entry in week.calibrations if entry.startswith(OWN_LEVEL)]
                self.levels[row, self.column(week_ns)] = week.p10 if len(sources) < 2 else np.nan
                self._sensors[row, self.column(week_ns) :] += origin not in (None, sources)
                origin = sources
        for event in hydrophone.events:
            if event.kind == "new-sensor" and (column := self.column(event.start_ns)) >= 0:
                self._sensors[row, column:] += 1
                if event.start_ns != week_start(event.start_ns):
                    self.levels[row, column : column + 1] = np.nan

    def _short_weeks(self) -> NDArray[np.bool_]:
        """Flag the weeks in which a hydrophone missed time that another had, and so heard other weather."""
        shares = np.zeros_like(self.levels)
        for row, hydrophone in enumerate(self.hydrophones):
            if columns := np.flatnonzero(np.isfinite(self.levels[row])).tolist():
                weeks = (hydrophone.series[self.band][self.first_ns + column * WEEK] for column in columns)
                coverage = [np.nan] * (USUAL_WEEKS - 1) + [week.coverage or 1 for week in weeks]
                windows = sliding_window_view(coverage, USUAL_WEEKS)
                shares[row, columns] = windows[:, -1] / medians(windows)
        return np.asarray(shares < _SAME_TIME * np.minimum(shares.max(axis=0), 1))
