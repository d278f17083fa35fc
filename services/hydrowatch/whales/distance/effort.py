"""Which windows are reported, and how long the array listened in each.

Between the first and the last date of the sensors table, the table says when there is effort. Where
it gives no start or no end, only calls show that the array was there, so effort reaches as far as they do.
"""

from typing import NamedTuple

import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.core.times import DAY, MINUTE, iso_date
from hydrowatch.whales.distance.survey import Survey

MAX_WINDOWS = 2_000_000
_YEAR = 366 * DAY
_ENOUGH_CALLS, _UNLIKELY_GAPS = 20, 8
"""In a window with this many calls, a silence of this many mean gaps at its edge shows no recording."""


def plausible(time_ns: np.ndarray, now_ns: int) -> np.ndarray:
    """Return False for each time from a clock that was never set, or is over a year ahead."""
    return (time_ns >= _YEAR) & (time_ns <= now_ns + _YEAR)


def past_changes(survey: Survey, now_ns: int) -> np.ndarray:
    """Return the sensors table's dates that are past. A planned end date does not show effort."""
    changes = survey.array.changes_ns
    return changes[(changes >= _YEAR) & (changes <= now_ns)]


class WindowsWithCalls(NamedTuple):
    """The windows that have calls, in order."""

    start_ns: np.ndarray
    calls: np.ndarray
    first_ns: np.ndarray
    last_ns: np.ndarray


class Effort:
    def __init__(self, survey: Survey, busy: WindowsWithCalls, now_ns: int) -> None:
        length, origin = survey.settings.window_ns, survey.settings.origin_ns
        begins, ends = _seasons(survey, busy, now_ns)
        first, last = (begins - origin) // length, (ends - 1 - origin) // length
        if (last - first + 1).sum() > MAX_WINDOWS:
            raise InputError(
                f"{iso_date(begins[0])} to {iso_date(ends[-1])} is over {MAX_WINDOWS:,} windows of "
                f"{survey.settings.window}: choose a longer window, or check the sensors' start and end"
            )
        numbers = [np.arange(a, b + 1) for a, b in zip(first, last, strict=True)]
        self.start_ns = origin + length * np.unique(np.concatenate([np.arange(0), *numbers]))
        self.end_ns = self.start_ns + length
        self._breaks = np.unique(np.r_[0, begins, ends, survey.array.changes_ns.clip(0)])
        in_season = np.searchsorted(begins, self._breaks, "right") > np.searchsorted(
            ends, self._breaks, "right"
        )
        self._layout = np.where(in_season, survey.layout_at(self._breaks), -1)
        self.minutes = self.integrate(np.ones(len(survey.layouts), np.int64))

    def integrate(self, by_layout: np.ndarray) -> np.ndarray:
        """For each window, the sum over its minutes of effort of a value that depends on the layout."""
        rate = np.where(self._layout >= 0, by_layout[self._layout], 0)
        so_far = np.r_[0, np.cumsum(rate[:-1] * np.diff(self._breaks))]

        def until(time_ns: np.ndarray) -> np.ndarray:
            piece = np.searchsorted(self._breaks, time_ns, "right") - 1
            return so_far[piece] + rate[piece] * (time_ns - self._breaks[piece])

        return (until(self.end_ns) - until(self.start_ns)) / MINUTE


def _seasons(survey: Survey, busy: WindowsWithCalls, now_ns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends of the periods in which the array is known to have been deployed."""
    begins, ends = busy.start_ns, busy.start_ns + survey.settings.window_ns
    # A record that starts on a Friday must not be averaged over its whole week.
    gap = (busy.last_ns - busy.first_ns) // np.maximum(busy.calls - 1, 1)
    well_filled = (busy.calls >= _ENOUGH_CALLS) & (gap > 0)
    begins = np.where(
        well_filled & (busy.first_ns - begins > _UNLIKELY_GAPS * gap), busy.first_ns - gap, begins
    )
    ends = np.where(well_filled & (ends - busy.last_ns > _UNLIKELY_GAPS * gap), busy.last_ns + gap, ends)
    changes = past_changes(survey, now_ns)
    if survey.epoch_layout[0] < 0:
        begins = np.maximum(begins, survey.array.changes_ns[0])
    if survey.epoch_layout[-1] < 0:
        ends = np.minimum(ends, survey.array.changes_ns[-1])
    begins, ends = np.r_[begins, changes[:1]], np.r_[ends, changes[-1:]]
    order = np.argsort(begins, kind="stable")
    begins, ends = begins[order], np.maximum.accumulate(ends[order])
    breaks = np.flatnonzero(begins[1:] - ends[:-1] > survey.settings.max_silence_days * DAY)
    begins, ends = np.r_[begins[:1], begins[breaks + 1]], np.r_[ends[breaks], ends[-1:]]
    return begins[begins < ends], ends[begins < ends]
