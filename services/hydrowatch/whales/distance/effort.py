"""Which windows are reported, and how long the array listened in each.

On the days that a noise record spans, it says when there is effort. Otherwise the sensors table does, between
its first and last date. Where it gives no start or no end, only calls show that the array was there, so
effort reaches as far as they do.
"""

import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.core.times import DAY, MINUTE, iso_date
from hydrowatch.whales.distance.survey import SPAN, Survey, recorded_days

MAX_WINDOWS = 2_000_000
_YEAR = 366 * DAY
_ENOUGH_CALLS, _UNLIKELY_GAPS = 20, 8
"""In a window with this many calls, a silence of this many mean gaps at its edge shows no recording."""


def plausible(time_ns: np.ndarray | int, now_ns: int) -> np.ndarray:
    """Return False for each time from a clock that was never set, or is over a year ahead."""
    return np.asarray((time_ns >= _YEAR) & (time_ns <= now_ns + _YEAR))


def past_changes(survey: Survey, now_ns: int) -> np.ndarray:
    """Return the sensors table's dates that are past. A planned end date does not show effort."""
    changes = survey.array.changes_ns
    return changes[(changes >= _YEAR) & (changes <= now_ns)]


class Effort:
    """This holds the windows, and the pieces of time in which the array worked, as rows of ``SPAN``."""

    def __init__(self, survey: Survey, time_ns: np.ndarray, spans: np.ndarray, now_ns: int) -> None:
        """``time_ns`` are the times of the calls in order, and ``spans`` the steps of the noise record."""
        self.window_ns = length = survey.settings.window_ns
        origin, (begins, ends) = survey.settings.origin_ns, _seasons(survey, time_ns, spans, now_ns)
        first, last = (begins - origin) // length, (ends - 1 - origin) // length
        if (last - first + 1).sum() > MAX_WINDOWS:
            raise InputError(
                f"{iso_date(begins[0])} to {iso_date(ends[-1])} is over {MAX_WINDOWS:,} windows of "
                f"{survey.settings.window}: choose a longer window, or check the sensors' start and end"
            )
        numbers = [np.arange(a, b + 1) for a, b in zip(first, last, strict=True)]
        self.start_ns = origin + length * np.unique(np.concatenate([np.arange(0), *numbers]))
        self.end_ns = self.start_ns + length
        pieces = np.concatenate([_by_table(survey, begins, ends, time_ns, spans), spans])
        self.pieces = pieces[pieces["layout"] >= 0]
        self.pieces = self.pieces[np.argsort(self.pieces["start_ns"], kind="stable")]

    def clock(self, time_ns: np.ndarray, by_piece: np.ndarray) -> np.ndarray:
        """Return the sum of a value over all minutes of effort before each time."""
        start_ns, length_ns = self.pieces["start_ns"], self.pieces["end_ns"] - self.pieces["start_ns"]
        if not len(start_ns):
            return np.zeros(np.shape(time_ns))
        rate = by_piece * self.pieces["share"]
        so_far = np.r_[0, np.cumsum(rate * (length_ns / MINUTE))]
        piece = np.maximum(np.searchsorted(start_ns, time_ns, "right") - 1, 0)
        return so_far[piece] + rate[piece] * (
            np.clip(time_ns - start_ns[piece], 0, length_ns[piece]) / MINUTE
        )

    def by_window(self, by_piece: np.ndarray) -> np.ndarray:
        """Return the sum of a value over each window's minutes of effort."""
        return self.clock(self.end_ns, by_piece) - self.clock(self.start_ns, by_piece)


def _by_table(
    survey: Survey, begins: np.ndarray, ends: np.ndarray, time_ns: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    """Return the pieces of effort by the table. Beyond a noise record, they reach only as far as calls do."""
    first_ns, end_ns = recorded_days(spans)
    heard = (time_ns[[0, -1]] // DAY + [0, 1]) * DAY if len(time_ns) else [0, 0]
    breaks = np.unique(np.r_[begins, ends, survey.array.changes_ns.clip(0), first_ns, end_ns, heard])
    pieces = np.zeros(len(breaks) - 1, SPAN)
    pieces["start_ns"], pieces["end_ns"] = at, _ = breaks[:-1], breaks[1:]
    pieces["layout"], pieces["ambient"], pieces["share"] = survey.layout_at(at), np.nan, 1
    kept = np.searchsorted(begins, at, "right") > np.searchsorted(ends, at, "right")
    if len(spans):
        kept &= ((at < first_ns) | (at >= end_ns)) & (heard[0] <= at) & (at < heard[1])
    return pieces[kept]


def _seasons(
    survey: Survey, time_ns: np.ndarray, spans: np.ndarray, now_ns: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends of the periods in which the array is known to have been deployed."""
    length, origin = survey.settings.window_ns, survey.settings.origin_ns
    number, first, calls = np.unique((time_ns - origin) // length, return_index=True, return_counts=True)
    begins, first_ns, last_ns = origin + number * length, time_ns[first], time_ns[first + calls - 1]
    ends = begins + length
    # A record that starts on a Friday must not be averaged over its whole week.
    gap = (last_ns - first_ns) // np.maximum(calls - 1, 1)
    well_filled = (calls >= _ENOUGH_CALLS) & (gap > 0)
    begins = np.where(well_filled & (first_ns - begins > _UNLIKELY_GAPS * gap), first_ns - gap, begins)
    ends = np.where(well_filled & (ends - last_ns > _UNLIKELY_GAPS * gap), last_ns + gap, ends)
    changes = past_changes(survey, now_ns)
    if survey.epoch_layout[0] < 0:
        begins = np.maximum(begins, survey.array.changes_ns[0])
    if survey.epoch_layout[-1] < 0:
        ends = np.minimum(ends, survey.array.changes_ns[-1])
    deployed = spans[survey.layout_at(spans["start_ns"]) >= 0]
    begins, ends = (
        np.r_[begins, deployed["start_ns"], changes[:1]],
        np.r_[ends, deployed["end_ns"], changes[-1:]],
    )
    order = np.argsort(begins, kind="stable")
    begins, ends = begins[order], np.maximum.accumulate(ends[order])
    breaks = np.flatnonzero(begins[1:] - ends[:-1] > survey.settings.max_silence_days * DAY)
    begins, ends = np.r_[begins[:1], begins[breaks + 1]], np.r_[ends[breaks], ends[-1:]]
    return begins[begins < ends], ends[begins < ends]
