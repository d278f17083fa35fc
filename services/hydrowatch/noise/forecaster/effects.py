"""What the live baseline adds to the paper's kernel: shapes of known form and unknown size.

Each effect is a row over some weeks, scaled so that its coefficient is drawn from N(0, 1). Rows H add
HᵀH to the covariance. An effect is "free" if its scale is so large that the data alone decide its size.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.episodes.deviations import FREE_DB, Indices, ramps, steps

FOR_EVER = 10**6
"""This week ends a ramp that goes on."""
SEASON_BINS = 52

_TREND_DB_PER_YEAR = 0.7
"""Real deep-ocean trends are a few tenths of a decibel a year."""
_WANDER_WEEKS = 26
"""A season's timing is independent of its timing twice this many weeks before."""
_NEARBY_WEEKS, _MISSHAPEN_SHARE, _MISSHAPEN_PER_DB = 4, 0.45, 0.6


class Link(NamedTuple):
    """Two sources' levels in the same weeks differ by this much: the second's minus the first's."""

    first: int
    second: int
    offset_db: float
    u_db: float


class Effects(NamedTuple):
    steps: tuple[int, ...] = ()
    """The weeks in which the level steps by a free amount."""
    ramps: tuple[tuple[int, int], ...] = ()
    """The first and after-last week of drifts at a free rate."""
    sources: tuple[tuple[int, int], ...] = ((0, 0),)
    """The week from which each source is in use, and its number. Each source has a free level."""
    links: tuple[Link, ...] = ()
    wander: bytes = b""

    def over(self, weeks: Indices) -> tuple[Floats, Floats]:
        """Return the effects' mean, shape (n,), and their rows, shape (k, n)."""
        mean, levels = self._source_levels(weeks)
        free = [steps(weeks, [step for step in self.steps if step > weeks[0]])]
        free += [ramps(np.minimum(weeks, end - 1), [first]) for first, end in self.ramps if end > weeks[0]]
        trend = _TREND_DB_PER_YEAR * (weeks - weeks[0]) / WEEKS_PER_YEAR
        timing = wandering(weeks, np.frombuffer(self.wander, "<f2")) if self.wander else levels[:0]
        return mean, np.vstack([levels, FREE_DB * np.vstack(free), trend, timing])

    def misshapen(self, weeks: Indices) -> Floats:
        """Return rows for a wandering season's errors at its foot and peak, which its slope does not give."""
        errors_db = np.frombuffer(self.wander, "<f2").astype(float) if self.wander else np.zeros(SEASON_BINS)
        nearby_db = np.sqrt(gaussian_filter1d(errors_db**2, _NEARBY_WEEKS, mode="wrap"))
        share = _MISSHAPEN_SHARE + _MISSHAPEN_PER_DB * nearby_db  # these errors are of second order
        return wandering(weeks, share * nearby_db, 2 * _NEARBY_WEEKS)

    def _source_levels(self, weeks: Indices) -> tuple[Floats, Floats]:
        """The sources' levels are free, but for what the links say of their differences."""
        firsts, numbers = np.array(self.sources).T
        unit = np.eye(numbers.max() + 1)
        member = unit[:, numbers[np.maximum(np.searchsorted(firsts, weeks, "right") - 1, 0)]]
        precision, pull = unit / FREE_DB**2, np.zeros(len(unit))
        for link in self.links:
            difference = unit[link.second] - unit[link.first]
            precision += np.outer(difference, difference) / link.u_db**2
            pull += difference * link.offset_db / link.u_db**2
        covariance: np.ndarray = np.linalg.inv(precision)
        return covariance @ pull @ member, np.linalg.cholesky(covariance).T @ member


def wandering(weeks: Indices, errors_db: np.ndarray, every: int = _WANDER_WEEKS) -> Floats:
    """Return rows for a seasonal error whose size is drawn anew ``every`` so many weeks."""
    knots = np.arange(weeks[0] // every, weeks[-1] // every + 2)
    distances = np.abs(weeks / every - knots[:, None])
    rows: Floats = np.sqrt(np.maximum(1 - distances, 0)) * errors_db[season_bin(weeks)]
    return rows


def season_bin(weeks: Indices) -> Indices:
    return (weeks / WEEKS_PER_YEAR % 1 * SEASON_BINS).astype(np.intp)
