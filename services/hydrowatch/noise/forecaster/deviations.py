"""Likelihood ratios for steps in the latest weeks, under the baseline's own covariance.

Testing each week by itself does not work. A frozen baseline grows stale and raises false alerts, and a
retrained one has learned a shift by its second week. A test for a step of unknown onset has neither fault.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hydrowatch.noise.forecaster.kernel import Array, Indices


@dataclass(frozen=True)
class RecentDeviations:
    """Some weeks' deviations from what all earlier weeks predict, and the covariance of those."""

    weeks: Indices
    deviations: Array
    covariance: Array

    def only(self, kept: NDArray[np.bool_]) -> "RecentDeviations":
        return RecentDeviations(self.weeks[kept], self.deviations[kept], self.covariance[kept][:, kept])

    def without(self, start: int, end: int) -> "RecentDeviations":
        return self.only((self.weeks < start) | (self.weeks >= end)) if start < end else self

    def last_given_rest(self) -> tuple[float, float]:
        """The last week's deviation from what the others predict, and its standard uncertainty."""
        row = self._precision[-1]
        return float(row @ self.deviations / row[-1]), float(row[-1] ** -0.5)

    def steps(self) -> tuple[Array, Array]:
        """For each onset, the size of a step that lasts to the end, and its standard uncertainty."""
        score, information = self._sums
        return score / information.diagonal(), information.diagonal() ** -0.5

    def step(self, week: int) -> tuple[float, float]:
        """Return the size and standard uncertainty of a step that begins in ``week``."""
        (sizes, us), first = self.steps(), np.searchsorted(self.weeks, week)
        return float(sizes[first]), float(us[first])

    def second_steps(self, first: int) -> tuple[Array, Array]:
        """Estimate a step at each onset after position ``first``, on top of a step of any size there."""
        score, information = self._sums
        later = slice(first + 1, None)
        shared = information[first, later] / information[first, first]
        own = information.diagonal()[later] - shared * information[first, later]
        return (score[later] - shared * score[first]) / own, own**-0.5

    def pulses(self, first: int, ends: Indices) -> tuple[Array, Array]:
        """Estimate a shift that begins at position ``first`` and is over by each of the ``ends``."""
        score, information = self._sums
        joint = information[first, first] + information.diagonal()[ends] - 2 * information[first, ends]
        return (score[first] - score[ends]) / joint, joint**-0.5

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        """sᵢᵀ C⁻¹ r and sᵢᵀ C⁻¹ sⱼ, for the unit step sᵢ that begins at position i."""
        steps = np.triu(np.ones_like(self.covariance))
        weighted = steps @ self._precision
        return weighted @ self.deviations, weighted @ steps.T
