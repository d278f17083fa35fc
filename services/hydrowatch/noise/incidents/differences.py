"""The test for a change in the difference between two hydrophones.

Both hear the same ocean, so their difference has no season. Each week, the latest 1 to 26 weeks are fitted
with a step and with a ramp, against the weeks before them.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hydrowatch.core.config.sites import SHARED_WEEKS

Array = NDArray[np.float64]

LOOKBACK_WEEKS = 26

_REFERENCE_WEEKS = 52
_LEAST_SCATTER_DB = 0.05
_OUTLIER_SIGMAS = 4
_WANDER_AHEAD = 1.5
"""A difference that wanders strays further from its past mean than it did within the past."""
_LASTING_SHARE = 0.4
"""Each of the two latest weeks must show this share of a change, so that one odd week makes none."""


class Reference(NamedTuple):
    """What the weeks before each week say of a difference. All are NaN where those weeks are too few."""

    mean_db: Array
    weeks: Array
    white_db2: Array
    """The variance that is new each week."""
    wander_db2: Array
    """The variance that lasts for weeks, and so does not average out."""

    def variance(self, gain: Array | float, squares: Array | float) -> Array:
        """The variance of a weighted sum of new weeks, from the weights' sum and the sum of their squares."""
        return self.white_db2 * (squares + gain**2 / self.weeks) + _WANDER_AHEAD * self.wander_db2 * gain**2


class Changes(NamedTuple):
    """Arrays of (week, shape, length of the change less one). The shapes are a step and a ramp."""

    size_db: Array
    score: Array
    """The size in standard uncertainties, made smaller for a short reference. NaN if there is no test."""


def references(differences: Array) -> Reference:
    """Summarize the year before each week of a series without gaps, with outliers pulled in."""
    before = _windows(differences, _REFERENCE_WEEKS + 1)[:, 1:]
    weeks = np.minimum(np.arange(len(differences)), _REFERENCE_WEEKS).astype(float)
    weeks[:SHARED_WEEKS] = np.nan
    centre = _medians(before)
    limit = _OUTLIER_SIGMAS * np.maximum(1.483 * _medians(np.abs(before - centre)), 2 * _LEAST_SCATTER_DB)
    before = before.clip(centre - limit, centre + limit)
    mean = np.nansum(before, axis=1) / weeks
    total = np.nansum((before - mean[:, None]) ** 2, axis=1) / (weeks - 1)
    white = np.minimum(np.nansum(np.diff(before) ** 2, axis=1) / (weeks - 1) / 2, total)
    # In a few weeks, white noise alone seems to wander.
    wander = np.maximum(total - white * (1 + 1 / np.sqrt(weeks)), 0)
    return Reference(mean, weeks, np.maximum(total - wander, _LEAST_SCATTER_DB**2), wander)


def shared_runs(differences: Array, restarts: list[int]) -> list[NDArray[np.intp]]:
    """Return the weeks that have a difference, in runs that end wherever a sensor was changed."""
    edges = sorted({0, *restarts, len(differences)})
    return [start + np.flatnonzero(np.isfinite(differences[start:end])) for start, end in pairwise(edges)]


def changes(differences: Array, restarts: list[int]) -> Changes:
    found = Changes(*np.full((2, len(differences), 2, LOOKBACK_WEEKS), np.nan))
    for weeks in shared_runs(differences, restarts):
        if len(weeks) > SHARED_WEEKS:
            found.size_db[weeks], found.score[weeks] = _changes(differences[weeks])
    return found


def _changes(differences: Array) -> Changes:
    latest, k = _windows(differences, LOOKBACK_WEEKS), np.arange(1.0, LOOKBACK_WEEKS + 1)
    before = Reference(*(_windows(field, LOOKBACK_WEEKS) for field in references(differences)))
    # A ramp over k weeks gives them the weights 1/k, 2/k ... 1, and its size is where it has got to.
    ramp_sum, ramp_squares = (k + 1) / 2, (k + 1) * (2 * k + 1) / (6 * k)
    sums = latest.cumsum(axis=1)
    step = sums / k - before.mean_db
    ramp = (sums.cumsum(axis=1) / k - ramp_sum * before.mean_db) / ramp_squares
    sizes = np.stack([step, ramp], axis=1)
    variances = [before.variance(1, 1 / k), before.variance(ramp_sum / ramp_squares, 1 / ramp_squares)]
    scores = sizes / np.sqrt(np.stack(variances, axis=1)) / (1 + 1 / before.weeks[:, None])
    for week in (0, 1):
        shown = (latest[:, [week]] - before.mean_db)[:, None] * sizes >= _LASTING_SHARE * sizes**2
        scores[..., week:] *= shown[..., week:]
    return Changes(sizes, scores)


def running_median(values: Array, weeks: int) -> Array:
    return _medians(_windows(values, weeks))[:, 0]


def _windows(values: Array, length: int) -> Array:
    """Return (weeks, length): each week's value and those before it, latest first, with NaN for none."""
    return sliding_window_view(np.concatenate([np.full(length - 1, np.nan), values]), length)[:, ::-1]


def _medians(rows: Array) -> Array:
    ordered, last = np.sort(rows), np.maximum(np.isfinite(rows).sum(axis=1, keepdims=True) - 1, 0)
    return (np.take_along_axis(ordered, last // 2, 1) + np.take_along_axis(ordered, -(-last // 2), 1)) / 2
