"""Calls are counted in windows of the clock, so that a silence weighs as much as a bout."""

from typing import NamedTuple

import numpy as np

from hydrowatch.core.times import MINUTE
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.survey import ClassifiedCalls, Survey

SHORTEST = 10 * MINUTE
_LENGTHS = [minutes * MINUTE for minutes in (10, 20, 30, 60)]
_ENOUGH_SAMPLES, _ENOUGH_WINDOWS = 5, 0.9
"""Without a noise record, windows are lengthened until this share of them has this many noise samples."""


class Windows(NamedTuple):
    """These are the windows in which the array listened and the noise is known, in order of time."""

    start_ns: np.ndarray
    length_ns: int
    noise_db: np.ndarray
    effort: np.ndarray
    """The area within the near range times the time of listening, in km² min."""
    of_call: np.ndarray
    """The window of each call, or -1."""


def from_record(survey: Survey, record: NoiseRecord, calls: ClassifiedCalls) -> Windows:
    """Join the record's steps into windows of at least 10 minutes."""
    _, noise_db, coverage = record.listening(survey.array)
    effort = _near_area_km2(survey, calls.layouts)[calls.spans["layout"]] * coverage * record.step_ns / MINUTE
    steps, length_ns = np.flatnonzero(effort > 0), -(-SHORTEST // record.step_ns) * record.step_ns
    numbers, window = np.unique(
        (record.start_ns[steps] - record.start_ns[0]) // length_ns, return_inverse=True
    )
    of_step = np.full(len(effort) + 1, -1)
    of_step[steps] = window
    total = np.bincount(window, effort[steps])
    mean_db = np.bincount(window, (effort * noise_db)[steps]) / total
    start_ns = record.start_ns[0] + numbers * length_ns
    return Windows(start_ns, length_ns, mean_db, total, of_step[record.step_at(calls.time_ns)])


def from_far_calls(survey: Survey, time_ns: np.ndarray, noise_db: np.ndarray, far: np.ndarray) -> Windows:
    """Without a record, take the noise from the calls that are too far away to be counted.

    A far call shows that the array could hear, and says nothing of how many near calls there were. Taking
    the noise from near calls too would drop just the silent windows.
    """
    sampled = far & np.isfinite(noise_db)
    for length_ns in _LENGTHS:
        numbers, window, samples = np.unique(
            time_ns[sampled] // length_ns, return_inverse=True, return_counts=True
        )
        empty = (np.diff(numbers) - 1).clip(max=_LENGTHS[-1] // length_ns).sum()
        if np.sum(samples >= _ENOUGH_SAMPLES) >= _ENOUGH_WINDOWS * (len(samples) + empty):
            break
    start_ns, mean_db = numbers * length_ns, np.bincount(window, noise_db[sampled]) / samples
    if len(window) > len(numbers) > 1:
        # A mean of few samples is too extreme, which would flatten the response.
        error = np.sum((noise_db[sampled] - mean_db[window]) ** 2) / (len(window) - len(numbers)) / samples
        real = max(mean_db.var() - error.mean(), 1e-9)
        mean_db = mean_db.mean() + (mean_db - mean_db.mean()) * real / (real + error)
    effort = _near_area_km2(survey, survey.layouts)[survey.layout_at(start_ns)] * length_ns / MINUTE
    changes = np.sort(np.r_[time_ns[:1], time_ns[-1:], survey.array.changes_ns])
    whole = changes.searchsorted(start_ns, "right") == changes.searchsorted(start_ns + length_ns)
    kept = whole & (effort > 0)
    own = time_ns // length_ns
    of_call = np.where(np.isin(own, numbers[kept]), numbers[kept].searchsorted(own), -1)
    return Windows(start_ns[kept], length_ns, mean_db[kept], effort[kept], of_call)


def _near_area_km2(survey: Survey, layouts: np.ndarray) -> np.ndarray:
    """Return the area near the sensors of each layout, and last a zero for the time in which too few work."""
    return np.r_[survey.area_km2(layouts, survey.near_range_m), 0.0]
