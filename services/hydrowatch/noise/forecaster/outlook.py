"""The baseline's joint forecast of the latest weeks, given the weeks before them."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from hydrowatch.core.spectra import Floats
from hydrowatch.noise.episodes.deviations import Deviations, Indices
from hydrowatch.noise.forecaster.effects import Effects
from hydrowatch.noise.forecaster.kernel import Kernel
from hydrowatch.noise.wind import WindCurve


class Outlook(NamedTuple):
    """The joint distribution of consecutive weeks, given the weeks before them."""

    weeks: Indices
    mean: Floats
    covariance: Floats

    @classmethod
    def given(
        cls,
        kernel: Kernel,
        effects: Effects,
        old: Indices,
        levels: Floats,
        weeks: Indices,
        around_db: float,
        wind: WindCurve | None,
        winds_m_s: Mapping[int, float],
    ) -> Self:
        """``levels`` are those of the ``old`` weeks, and ``around_db`` is roughly the series' level."""
        both, n = np.concatenate([old, weeks]), len(old)
        mean, rows = effects.over(both)
        mean, rows = mean + around_db, np.vstack([rows, effects.misshapen(both)])
        covariance = kernel.by_lag(both[-1] - both[0] + 1)[np.abs(both[:, None] - both)] + rows.T @ rows
        if wind:
            speeds_m_s = np.array([winds_m_s.get(week, np.nan) for week in both.tolist()])
            mean += wind.added_db(speeds_m_s)
            covariance += wind.covariance(both, speeds_m_s)
        factor = cholesky(covariance[:n, :n], lower=True, check_finite=False)
        known = np.column_stack([levels - mean[:n], covariance[:n, n:]])
        known = solve_triangular(factor, known, lower=True, check_finite=False)
        gains = known[:, 1:]
        return cls(weeks, mean[n:] + known[:, 0] @ gains, covariance[n:, n:] - gains.T @ gains)

    def deviations(self, weeks: Indices, levels: Floats) -> Deviations:
        at = weeks - self.weeks[0]
        return Deviations.of(weeks, levels - self.mean[at], self.covariance[at][:, at])
