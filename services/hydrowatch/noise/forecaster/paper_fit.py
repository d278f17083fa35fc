"""The paper's fit: maximise the likelihood, drop the outliers, and maximise it again."""

import numpy as np

from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.forecaster.gp import GaussianProcess
from hydrowatch.noise.forecaster.kernel import LOWEST, Kernel
from hydrowatch.noise.forecaster.optimiser import EXACT, ROUGH, KernelPrior, Objective

_GROSS = 25
"""Outliers that cost this much log-likelihood may have led the search to the wrong optimum."""

_TREND_YEARS = (1.2, 3, 8, 25)
_TEMPER, _LEAST_WEIGHT = 0.4, 0.03
"""No kernel is the true one, so differences in log-likelihood count for only this share."""

# The optima differ in which component explains what, so the starts differ in their length scales.
_STARTS = (
    # long_years, season_years, season_width, short_years, short_alpha
    (3.0, 10.0, 1.0, 0.04, 1.0),
    (1.2, 40.0, 0.4, 0.02, 3.0),
    (15.0, 3.0, 0.5, 0.3, 0.3),
    (8.0, 30.0, 2.0, 0.1, 0.2),
    (1.5, 2.0, 1.5, 0.015, 0.5),
    (1.2, 1.5, 0.15, 0.1, 0.2),
)


def fit(levels: Floats, previous: Kernel | None = None) -> tuple[GaussianProcess, list[Kernel]]:
    """Return the best fit, in whose levels the outliers are NaN, and the other optima that were found.

    With ``previous``, the fit goes on from that kernel and does not search.
    """
    tolerance = ROUGH if previous else EXACT
    best, *others = Objective(levels).optima([previous] if previous else _starts(levels), ROUGH)
    if not previous:
        best = Objective(levels).optimise(best.kernel, tolerance)
    if len(outliers := best.outliers()):
        levels = levels.copy()
        levels[outliers] = np.nan
        if GaussianProcess(best.kernel, levels).log_likelihood - best.log_likelihood > _GROSS:
            best, *others = Objective(levels).optima([best.kernel, *_starts(levels)], ROUGH)
        best = Objective(levels).optimise(best.kernel, tolerance)
    return best, [other.kernel for other in others]


def rivals(best: GaussianProcess, others: list[Kernel]) -> list[tuple[float, GaussianProcess]]:
    """Return fits that the weeks cannot rule out, with their weights. The best fit is among them.

    They are the other optima, and the best fits with a quicker or slower trend. Such fits agree on the
    weeks that were seen, and can differ by decibels a year later.
    """
    fits = [best, *(GaussianProcess(kernel, best.levels) for kernel in others)]
    weeks = np.flatnonzero(best.seen)
    slope = abs(np.polyfit(weeks / WEEKS_PER_YEAR, best.levels[weeks], 1)[0])
    for years in _TREND_YEARS:
        size_db = max(slope * years, float(np.nanstd(best.levels)) / 2, LOWEST.long_db)
        start = best.kernel._replace(long_db=size_db, long_years=years)
        held = KernelPrior(np.log(start), np.array(Kernel(1, 100, 0, 0, 0, 0, 0, 0, 0)))
        fits.append(Objective(best.levels, prior=held).optimise(start, 10 * ROUGH))
    distinct = {round(5 * (fit.log_likelihood - best.log_likelihood)): fit for fit in reversed(fits)}
    weighted = [
        (np.exp(_TEMPER * (fit.log_likelihood - best.log_likelihood)), fit) for fit in distinct.values()
    ]
    return [(weight, fit) for weight, fit in weighted if weight > _LEAST_WEIGHT]


def _starts(levels: Floats) -> list[Kernel]:
    """The amplitudes are the rough sizes of the variation between years, within one, and between weeks."""
    weeks = np.flatnonzero(~np.isnan(levels))
    values, years = levels[weeks], weeks // 52
    yearly = np.bincount(years, values)[years] / np.bincount(years)[years]
    weekly, within = 0.6 * np.abs(np.diff(values)).mean(), (values - yearly).std()
    long_db, season_db, noise_db = np.maximum([max(yearly.std(), within / 2), within, weekly], 0.05)
    return [
        Kernel(long_db, long_years, season_db, season_years, width, noise_db, short_years, alpha, noise_db)
        for long_years, season_years, width, short_years, alpha in _STARTS
    ]
