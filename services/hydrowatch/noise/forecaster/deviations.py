"""Likelihood ratios for steps and drifts in the latest weeks, under the baseline's own covariance.

Testing each week by itself does not work. A frozen baseline grows stale and raises false alerts, and a
retrained one has learned a shift by its second week. A test for a change of unknown onset has neither fault.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from hydrowatch.noise.forecaster import tails
from hydrowatch.noise.forecaster.effects import FREE_DB, Effects
from hydrowatch.noise.forecaster.kernel import Array, Indices, Kernel

_STRAY_WEEKS = 13
"""An outlier among this many of the latest weeks may not have been set aside yet."""


class Fits(NamedTuple):
    """The size of each of some shapes, fitted one at a time, and its standard uncertainty."""

    sizes: Array
    us: Array

    @property
    def scores(self) -> Array:
        return self.sizes / self.us


class Outlook(NamedTuple):
    """The joint distribution of consecutive weeks, given the weeks before them."""

    weeks: Indices
    mean: Array
    covariance: Array

    @classmethod
    def given(
        cls, kernel: Kernel, effects: Effects, old: Indices, levels: Array, weeks: Indices, around_db: float
    ) -> Self:
        """``levels`` are those of the ``old`` weeks, and ``around_db`` is roughly the series' level."""
        both, n = np.concatenate([old, weeks]), len(old)
        mean, rows = effects.over(both)
        mean, rows = mean + around_db, np.vstack([rows, effects.misshapen(both)])
        covariance = kernel.by_lag(both[-1] - both[0] + 1)[np.abs(both[:, None] - both)] + rows.T @ rows
        factor = cholesky(covariance[:n, :n], lower=True, check_finite=False)
        known = np.column_stack([levels - mean[:n], covariance[:n, n:]])
        known = solve_triangular(factor, known, lower=True, check_finite=False)
        gains = known[:, 1:]
        return cls(weeks, mean[n:] + known[:, 0] @ gains, covariance[n:, n:] - gains.T @ gains)

    def deviations(self, weeks: Indices, levels: Array, first_after_normal: int) -> "RecentDeviations":
        at = weeks - self.weeks[0]
        factor = cholesky(self.covariance[at][:, at], lower=True, check_finite=False)
        whitener = dtrtri(factor, lower=True, overwrite_c=True)[0]
        return RecentDeviations(weeks, levels - self.mean[at], whitener.T @ whitener, first_after_normal)


@dataclass(frozen=True)
class RecentDeviations:
    """Some weeks' deviations from what all earlier weeks predict, and the inverse of their covariance.

    Shapes have a row for each candidate change, and a column for each of the weeks.
    """

    weeks: Indices
    deviations: Array
    precision: Array
    first_after_normal: int
    """The series' weeks before this one are normal by definition."""

    def only(self, kept: NDArray[np.bool_]) -> "RecentDeviations":
        if kept.all():
            return self
        rows = self.precision[~kept]
        explained = rows[:, kept].T @ np.linalg.solve(rows[:, ~kept], rows[:, kept])
        precision = self.precision[kept][:, kept] - explained
        return replace(self, weeks=self.weeks[kept], deviations=self.deviations[kept], precision=precision)

    def without(self, start: int, end: int) -> "RecentDeviations":
        return self.only((self.weeks < start) | (self.weeks >= end))

    def since_normal(self, start: int, end: int) -> "RecentDeviations":
        """Leave out an episode's weeks. If it is as old as the series, the first few stand for the normal."""
        return self.without(max(start, self.first_after_normal), end)

    def beside(self, shape: Array) -> "RecentDeviations":
        """Leave the size of one shape free, so that others are fitted on top of it."""
        weighted = self.precision @ shape
        explained = np.outer(weighted, weighted / (weighted @ shape + FREE_DB**-2))
        return replace(self, precision=self.precision - explained)

    def last_given_rest(self) -> tuple[float, float]:
        """Return the last week's deviation from what the others predict, and its standard uncertainty."""
        row = self.precision[-1]
        return float(row @ self.deviations / row[-1]), float(row[-1] ** -0.5)

    def scores(self) -> Array:
        """Return each week's deviation from what all the others predict, in standard uncertainties."""
        return self.precision @ self.deviations / np.sqrt(self.precision.diagonal())

    def fit(self, shapes: Array) -> Fits:
        weighted = shapes @ self.precision
        information = np.maximum(np.einsum("ij,ij->i", weighted, shapes), FREE_DB**-2)
        return Fits(weighted @ self.deviations / information, information**-0.5)

    def evidence(self, shapes: Array, tail_weight: float) -> Array:
        """Return the size of each shape's score, less what one stray week could explain."""
        fits, latest = self.fit(shapes), slice(-_STRAY_WEEKS, None)
        rows, diagonal = self.precision[latest], self.precision.diagonal()[latest]
        pulls, shared = rows @ self.deviations, shapes @ rows.T
        left = np.maximum(diagonal - (shared * fits.us[:, None]) ** 2, 1e-6 * diagonal)
        strays = np.vstack(
            [(pulls - fits.sizes[:, None] * shared) / np.sqrt(left), pulls / np.sqrt(diagonal)]
        )
        excess = strays**2 - tails.as_normal(strays, tail_weight) ** 2
        explained = (excess[-1] - excess[:-1]).max(axis=1, initial=0)
        return np.sqrt(np.maximum(fits.scores**2 - explained, 0))
