"""The covariance of weekly levels, after Robinson et al. (2023): three components and white noise."""

from typing import NamedTuple

import numpy as np
from scipy.special import i0e, i1e

from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import WEEKS_PER_YEAR

MIN_WEEKS = 8
"""No kernel is fitted to fewer weeks."""


class Kernel(NamedTuple):
    """Amplitudes in dB and length scales in years. Lags are in weeks, in arrays of any shape."""

    long_db: float
    long_years: float
    season_db: float
    season_years: float
    """How slowly the shape of the season changes."""
    season_width: float
    """Small for a season with sharp peaks, large for a sinusoid."""
    short_db: float
    short_years: float
    short_alpha: float
    noise_db: float

    def long_term(self, lags: Floats) -> Floats:
        return self.long_db**2 * np.exp(-0.5 * (lags / WEEKS_PER_YEAR / self.long_years) ** 2)

    def seasonal(self, lags: Floats) -> Floats:
        envelope, _, periodic, mean = self._season(lags / WEEKS_PER_YEAR)
        return envelope * (periodic - mean) / (1 - mean)

    def short_term(self, lags: Floats) -> Floats:
        spread = (lags / WEEKS_PER_YEAR / self.short_years) ** 2 / (2 * self.short_alpha)
        return self.short_db**2 * (1 + spread) ** -self.short_alpha

    def signal(self, lags: Floats) -> Floats:
        return self.long_term(lags) + self.seasonal(lags) + self.short_term(lags)

    def by_lag(self, weeks: int) -> Floats:
        """The covariance of observations 0, 1, 2... weeks apart, white noise included."""
        covariance = self.signal(np.arange(weeks, dtype=float))
        covariance[0] += self.noise_db**2
        return covariance

    def slopes(self, weeks: int) -> Floats:
        """Derivatives of ``by_lag`` by the logarithm of each parameter, shape (9, weeks)."""
        lags = np.arange(weeks, dtype=float)
        years = lags / WEEKS_PER_YEAR
        long, short = self.long_term(lags), self.short_term(lags)
        envelope, phase, periodic, mean = self._season(years)
        seasonal = envelope * (periodic - mean) / (1 - mean)
        sharpness = self.season_width**-2
        mean_slope = 2 * sharpness * (mean - i1e(sharpness))
        spread = (years / self.short_years) ** 2 / (2 * self.short_alpha)
        return np.array(
            [
                2 * long,
                long * (years / self.long_years) ** 2,
                2 * seasonal,
                seasonal * (years / self.season_years) ** 2,
                envelope / (1 - mean) * (2 * phase * periodic + mean_slope * (periodic - 1) / (1 - mean)),
                2 * short,
                2 * short * self.short_alpha * spread / (1 + spread),
                short * self.short_alpha * (spread / (1 + spread) - np.log1p(spread)),
                2 * self.noise_db**2 * (lags == 0),
            ]
        )

    def _season(self, years: Floats) -> tuple[Floats, Floats, Floats, float]:
        """The envelope, the periodic kernel's exponent, that kernel, and its mean over a year."""
        envelope = self.season_db**2 * np.exp(-0.5 * (years / self.season_years) ** 2)
        phase = 2 * (np.sin(np.pi * years) / self.season_width) ** 2
        return envelope, phase, np.exp(-phase), float(i0e(self.season_width**-2))


# The limits of one year keep the components apart. The others only keep the arithmetic sound.
LOWEST = Kernel(0.01, 1, 0.01, 1, 0.1, 0.01, 0.01, 0.05, 0.02)
HIGHEST = Kernel(200, 200, 50, 1000, 10, 50, 1, 1000, 50)
