"""What the baseline allows for the wind: a mean where it is known, and a wider covariance where it is not."""

from typing import NamedTuple, Self

import numpy as np

from hydrowatch.noise.forecaster.kernel import Array, Indices
from hydrowatch.noise.wind import WindCurve

_LASTING_SHARE, _LASTING_WEEKS = 1 / 3, 13
"""This share of the wind's variance comes in seasons and spells, whose correlation fades in this time."""
_LOOSENED = 3
"""The baseline learns the curve again from the same weeks, so the errors of the first fit are widened."""


class Allowance(NamedTuple):
    """The kernel is fitted to levels less the curve, in which the weeks without wind keep its effect."""

    curve: WindCurve
    known_share: float
    """The share of the kernel's weeks whose wind was known."""

    @classmethod
    def fit(cls, weeks: Indices, levels_db: Array, winds_m_s: Array) -> Self | None:
        curve = WindCurve.fit(weeks, levels_db, winds_m_s)
        return cls(curve, float(np.isfinite(winds_m_s).mean())) if curve else None

    def covariance(self, weeks: Indices, winds_m_s: Array) -> Array:
        """Return what is added to the kernel's covariance, shape (n, n).

        Weeks without wind get the part of its variance that the kernel has not learned. Weeks with wind lack
        any of its seasons that the kernel has learned, and are that much less sure.
        """
        known, errors = np.isfinite(winds_m_s), _LOOSENED * self.curve.error_rows(winds_m_s)
        lasting = _LASTING_SHARE * np.exp(-np.abs(weeks[:, None] - weeks) / _LASTING_WEEKS)
        unknown = np.outer(~known, ~known) * (lasting + (1 - _LASTING_SHARE) * np.eye(len(weeks)))
        shares = self.known_share * unknown + (1 - self.known_share) * np.outer(known, known) * lasting
        return np.asarray(self.curve.spread_db**2 * shares + errors.T @ errors)
