"""The baseline's joint forecast of the latest weeks, given the weeks before them."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from hydrowatch.noise.episodes.deviations import Deviations
from hydrowatch.noise.forecaster.allowance import Allowance
from hydrowatch.noise.forecaster.effects import Effects
from hydrowatch.noise.forecaster.kernel import Array, Indices, Kernel


class Outlook(NamedTuple):
    """The joint distribution of consecutive weeks, given the weeks before them."""

    weeks: Indices
    mean: Array
    covariance: Array

    @classmethod
    def given(
        cls,
        kernel: Kernel,
        effects: Effects,
        old: Indices,
        levels: Array,
        weeks: Indices,
        around_db: float,
        wind: Allowance | None,
        winds_m_s: Callable[[Indices], Array],
    ) -> Self:
        """``levels`` are those of the ``old`` weeks, and ``around_db`` is roughly the series' level."""
        both, n = np.concatenate([old, weeks]), len(old)
        mean, rows = effects.over(both)
        mean, rows = mean + around_db, np.vstack([rows, effects.misshapen(both)])
        covariance = kernel.by_lag(both[-1] - both[0] + 1)[np.abs(both[:, None] - both)] + rows.T @ rows
        if wind:
            speeds_m_s = winds_m_s(both)
            mean, covariance = (
                mean + wind.curve.added_db(speeds_m_s),
                covariance + wind.covariance(both, speeds_m_s),
            )
        factor = cholesky(covariance[:n, :n], lower=True, check_finite=False)
        known = np.column_stack([levels - mean[:n], covariance[:n, n:]])
        known = solve_triangular(factor, known, lower=True, check_finite=False)
        gains = known[:, 1:]
        return cls(weeks, mean[n:] + known[:, 0] @ gains, covariance[n:, n:] - gains.T @ gains)

    def deviations(self, weeks: Indices, levels: Array) -> Deviations:
        at = weeks - self.weeks[0]
        return Deviations.of(weeks, levels - self.mean[at], self.covariance[at][:, at])
