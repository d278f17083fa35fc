"""How much of a weekly P10 the wind explains.

P10 comes from a week's quietest time, so it is set against the mean wind of the week's calmest hours. The
curve is fitted to the differences between neighbouring weeks, in which seasons, trends and steps cancel.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from hydrowatch.core.messages.weather import HOURS, Wind
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import week_number

_CALMEST_SHARE = 1 / 3
_FEWEST_HOURS = HOURS * 2 // 3
"""With fewer hours, a week's calm spell may well lie among the missing ones."""
_KNEES_M_S = np.array([2, 6])
"""Past a knee, wind noise stands out and rises as a power of the speed. The curve mixes two knees."""
_FEWEST_PAIRS = 10
_BY_CHANCE = 0.001
"""The wind counts only if unrelated weeks would fit as well less often than this."""
_OUTLIER_MEDIANS = 6
"""A pair is left out if it misses the curve by so many times the median, as one across a step does."""
_LASTING_SHARE, _LASTING_WEEKS = 1 / 3, 13
"""This share of the wind's variance comes in seasons and spells, whose correlation fades in this time."""
_LOOSENED = 3
"""The baseline learns the curve again from the same weeks, so the errors of the first fit are widened."""


def calm_winds(rows: Iterable[Wind]) -> dict[int, float]:
    """Return the mean speed in m/s of each week's calmest hours, by week number, where enough are known."""
    weeks: dict[int, Floats] = defaultdict(lambda: np.full(HOURS, np.nan))
    for row in sorted(rows, key=lambda row: (row.revision, row.import_id)):
        speeds = np.array(row.speeds_m_s, float)
        np.copyto(weeks[week_number(row.week_ns)], speeds, where=~np.isnan(speeds))
    known = {number: np.sort(speeds[~np.isnan(speeds)]) for number, speeds in weeks.items()}
    return {
        number: round(float(speeds[: round(_CALMEST_SHARE * len(speeds))].mean()), 2)
        for number, speeds in known.items()
        if len(speeds) >= _FEWEST_HOURS
    }


class WindCurve(NamedTuple):
    """A calm wind of w m/s adds a·ln(1 + (w/2)²) + b·ln(1 + (w/6)²) to a P10, less the mean of that."""

    coefficients: tuple[float, float]
    centres: tuple[float, float]
    """The means of the two terms."""
    errors: tuple[tuple[float, float], tuple[float, float]]
    """The coefficients' covariance."""
    spread_db: float
    """The standard deviation of what the wind adds, over the weeks."""
    known_share: float
    """The share of the weeks whose wind was known."""

    @classmethod
    def fit(cls, weeks: NDArray[np.intp], levels_db: Floats, winds_m_s: Floats) -> Self | None:
        """The arrays are in the order of ``weeks``, with NaN for unknown wind. None: it explains nothing."""
        terms = _terms(winds_m_s)
        pairs = (np.diff(weeks) == 1) & ~np.isnan(np.diff(winds_m_s))
        if pairs.sum() < _FEWEST_PAIRS:
            return None
        x, y = np.diff(terms, axis=0)[pairs], np.diff(levels_db)[pairs]
        kept = np.ones(len(y), bool)
        for _ in range(3):
            misses = np.abs(y - x @ np.linalg.lstsq(x[kept], y[kept])[0])
            kept = misses <= _OUTLIER_MEDIANS * np.median(misses)
        x, y = x[kept], y[kept]
        coefficients = np.linalg.lstsq(x, y)[0]
        variance = max(np.sum((y - x @ coefficients) ** 2) / (len(y) - 2), 1e-6)
        chance = fdtrc(2, len(y) - 2, np.sum((x @ coefficients) ** 2) / 2 / variance)
        if not chance < _BY_CHANCE or x[:, 0] @ y <= 0:
            return None
        first, second = (variance * np.linalg.pinv(x.T @ x)).tolist()
        centres, spread_db = np.nanmean(terms, axis=0).tolist(), float(np.nanstd(terms @ coefficients))
        errors, known_share = (tuple(first), tuple(second)), float(np.isfinite(winds_m_s).mean())
        return cls(tuple(coefficients.tolist()), tuple(centres), errors, spread_db, known_share)

    def added_db(self, winds_m_s: Floats) -> Floats:
        """Return what each wind adds to a P10, against the usual wind. An unknown one adds nothing."""
        return np.nan_to_num(_terms(winds_m_s) - self.centres) @ np.array(self.coefficients)

    def covariance(self, weeks: NDArray[np.intp], winds_m_s: Floats) -> Floats:
        """Return what is added to the covariance, shape (n, n), of a kernel fitted to levels less the curve.

        Weeks without wind get the part of its variance that the kernel has not learned. Weeks with wind lack
        any of its seasons that the kernel has learned, and have the errors of the curve.
        """
        known, terms = np.isfinite(winds_m_s), _LOOSENED * np.nan_to_num(_terms(winds_m_s) - self.centres)
        lasting = _LASTING_SHARE * np.exp(-np.abs(weeks[:, None] - weeks) / _LASTING_WEEKS)
        unknown = np.outer(~known, ~known) * (lasting + (1 - _LASTING_SHARE) * np.eye(len(weeks)))
        shares = self.known_share * unknown + (1 - self.known_share) * np.outer(known, known) * lasting
        return np.asarray(self.spread_db**2 * shares + terms @ np.array(self.errors) @ terms.T)


def _terms(winds_m_s: Floats) -> Floats:
    return np.log1p((winds_m_s[:, None] / _KNEES_M_S) ** 2)
