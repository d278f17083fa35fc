"""Weekly deviations from a normal level, and the fit of steps and ramps to them by generalised least squares.

A *shape* is a change of size 1, with a value for each week. Arrays of shapes have one in each row.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtri, stdtr

from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import WEEKS_PER_YEAR

Indices = NDArray[np.intp]

FREE_DB = 100.0
"""The prior standard deviation of a size that the data alone are to decide."""


class Fits(NamedTuple):
    """The size of each of some shapes, fitted one at a time, and its standard uncertainty."""

    sizes: Floats
    us: Floats

    @property
    def scores(self) -> Floats:
        return self.sizes / self.us


class Deviations(NamedTuple):
    """Some weeks' levels minus the normal level, in dB. While nothing changes, their mean is zero."""

    weeks: Indices
    values: Floats
    covariance: Floats
    whitener: Floats
    """The inverse of the covariance's Cholesky factor. It turns the values into independent unit errors."""

    @classmethod
    def of(cls, weeks: Indices, values: Floats, covariance: Floats) -> Self:
        factor = cholesky(covariance, lower=True, check_finite=False)
        return cls(weeks, values, covariance, dtrtri(factor, lower=True, overwrite_c=True)[0])

    def without(self, start: int, end: int) -> Self:
        """Leave out the weeks from ``start`` to before ``end``."""
        kept = (self.weeks < start) | (self.weeks >= end)
        return self.of(self.weeks[kept], self.values[kept], self.covariance[kept][:, kept])

    def last_given_rest(self) -> tuple[float, float]:
        """Return the last week's deviation from what the others predict, and its standard uncertainty."""
        row = self.whitener[-1]
        return float(row @ self.values / row[-1]), float(1 / row[-1])

    def scores(self) -> Floats:
        """Return each week's deviation from what all the others predict, in standard uncertainties."""
        scores: Floats = self.whitener @ self.values @ self.whitener / np.linalg.norm(self.whitener, axis=0)
        return scores

    def fit(self, shapes: Floats) -> Fits:
        return regress(shapes @ self.whitener.T, self.whitener @ self.values)

    def evidence(self, shape: Floats, tail_weight: float) -> float:
        """Return twice the log-likelihood ratio for a shape, less what one stray week could explain."""
        (size,), (u,) = self.fit(shape[None])
        beside = self._replace(values=self.values - size * shape).scores()
        strays = np.array([self.scores(), beside])[:, shape != 0]
        without, within = strays**2 - as_normal(strays, tail_weight) ** 2
        return float((size / u) ** 2 - (without - within).max(initial=0))


def regress(shapes: Floats, errors: Floats) -> Fits:
    """Fit each whitened shape to the whitened values."""
    information = np.einsum("ij,ij->i", shapes, shapes) + FREE_DB**-2
    return Fits(shapes @ errors / information, information**-0.5)


def steps(weeks: Indices, onsets: ArrayLike) -> Floats:
    """Return a step of 1 dB at each onset, shape (onsets, weeks)."""
    return (weeks >= np.asarray(onsets)[:, None]).astype(float)


def ramps(weeks: Indices, onsets: ArrayLike) -> Floats:
    """Return a drift of 1 dB a year from each onset, shape (onsets, weeks)."""
    shapes: Floats = np.maximum(weeks + 1 - np.asarray(onsets)[:, None], 0) / WEEKS_PER_YEAR
    return shapes


def as_normal(scores: ArrayLike, tail_weight: float) -> Floats:
    """Return the sizes of the normal scores that are as rare as these scores of single weeks.

    Single weeks follow Student's t, and ``tail_weight`` is one over its degrees of freedom.
    """
    sizes = np.abs(scores)
    normal: Floats = np.minimum(-ndtri(stdtr(1 / tail_weight, -sizes / np.sqrt(1 - tail_weight))), sizes)
    return normal
