"""The distribution of source levels, which tells what share of the calls a given noise makes too faint.

It is taken as normal. Quiet hours show all of it, and loud ones its upper end. Its mean may rise with the
noise, as whales call louder in it.
"""

import math

import numpy as np
from msgspec import Struct
from scipy.optimize import minimize
from scipy.special import ndtr, xlogy

from hydrowatch.whales.distance.survey import Survey

_PRIOR = np.array([2, 0.25, 0.5])
"""The prior is the distribution of the localized calls. These are its standard errors: of the mean in
standard deviations, of the log of the spread, and of the rise."""


class SourceLevels(Struct, frozen=True):
    mean_db: float
    spread_db: float
    rise: float
    """The mean rises by this much for each decibel of noise above the middle of ``noise_db``."""
    noise_db: tuple[float, float]
    """Beyond this range of noise, the calls are taken to get no louder or fainter."""

    def shares(self, survey: Survey, noise_db: np.ndarray) -> np.ndarray:
        """Return the share of the calls that each noise puts into each SLNR bin: (noises, bins)."""
        mean_db = self.mean_db + self.rise * (noise_db.clip(*self.noise_db) - np.mean(self.noise_db))
        above = ndtr(((mean_db - noise_db)[:, None] - survey.slnr_edges[:-1]) / self.spread_db)
        return -np.diff(above, append=0) + 1e-12


def fit_source_levels(
    survey: Survey, source_db: np.ndarray, counts: np.ndarray, noise_db: np.ndarray, chance: np.ndarray
) -> SourceLevels:
    """Fit to the ``counts`` of calls and their relative ``chance``, both (situations, bins).

    Each situation has a ``noise_db``. The calls' own levels, ``source_db``, only set the prior.
    """
    low, high = np.quantile(noise_db, [0.01, 0.99], weights=counts.sum(1), method="inverted_cdf").tolist()
    mean_db, spread_db = float(source_db.mean()), max(float(source_db.std()), survey.settings.slnr_bin_db)

    def levels(z: np.ndarray) -> SourceLevels:
        shift, log_ratio, rise = (z * _PRIOR).tolist()
        return SourceLevels(mean_db + shift * spread_db, spread_db * math.exp(log_ratio), rise, (low, high))

    def cost(z: np.ndarray) -> float:
        heard = levels(z).shares(survey, noise_db) * chance + 1e-100
        return float(z @ z / 2 - xlogy(counts, heard / heard.sum(1, keepdims=True)).sum()) / counts.sum()

    return levels(minimize(cost, np.zeros(3), method="L-BFGS-B", bounds=[(-5, 5)] * 3).x)
