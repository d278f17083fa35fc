"""The live baseline's fit: the kernel under a prior, the weight of the tails, and the season's wander.

Without the prior, a year or two of weeks are learned by heart, and the forecasts are far too sure.
"""

from hashlib import sha256

import numpy as np
from msgspec.structs import replace
from scipy.ndimage import maximum_filter1d, median_filter

from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import iso_date, week_ns
from hydrowatch.noise.episodes.deviations import Indices
from hydrowatch.noise.forecaster import tails
from hydrowatch.noise.forecaster.effects import FOR_EVER, SEASON_BINS, Effects, season_bin, wandering
from hydrowatch.noise.forecaster.gp import GaussianProcess
from hydrowatch.noise.forecaster.kernel import MIN_WEEKS, Kernel
from hydrowatch.noise.forecaster.optimiser import KernelPrior, Objective
from hydrowatch.noise.forecaster.records import SeriesState
from hydrowatch.noise.wind import WindCurve

_REFIT_WEEKS = (3, 26)
"""The least and the most weeks between fits of the kernel."""
_TOLERANCE = 0.1
_PRIOR_SPREAD = np.array(Kernel(0.6, 0.6, 0.7, 0.8, 0.6, 0.6, 0.6, 0.8, 0.5))
"""The standard deviations of the parameters' logarithms."""
_UNSURE_WEEKS = (39, 104)
"""Drifts may have begun this long ago. They are free in the fit, so that they cannot stretch the kernel."""
_LEAST_NOISE_DB = 0.08
"""No real weekly P10 is steadier than this."""
_SHELTERED_DB = 0.8
"""Weeks that scatter more are set by weather or traffic, whose spells and seasons are larger and longer."""
_GROSS_SCATTERS, _GROSS_DB = 7, 3
_WANDERS_WEEKS = np.array([0, 0.5, 1, 1.5, 2, 3, 4])
_UNBLUR = 1.3
"""The fitted season is an average of early and late ones, so its slopes are too gentle."""
_WANDER_PRIOR = np.array([7, 2, 2, 1.5, 1.5, 1, 0.5])


def refit(
    state: SeriesState, now: int, weeks: Indices, values: Floats, winds_m_s: Floats, effects: Effects
) -> SeriesState:
    """Fit the weeks up to ``now``. Go on from the previous kernel, or else from the centre of the prior."""
    if len(weeks) < MIN_WEEKS:
        raise ArithmeticError(f"only {len(weeks)} weeks lie outside episodes")
    if wind := WindCurve.fit(weeks, values, winds_m_s):
        values = values - wind.added_db(winds_m_s)
    grid, places = np.arange(weeks[0], weeks[-1] + 1), weeks - weeks[0]
    unsure = [(max(weeks[0], weeks[-1] - age), FOR_EVER) for age in _UNSURE_WEEKS]
    effects = effects._replace(ramps=tuple(sorted({*effects.ramps, *unsure, (weeks[0], FOR_EVER)})))
    mean, rows = effects.over(grid)
    levels, gross = np.full(len(grid), np.nan), _gross(values)
    levels[places[~gross]] = (values - mean[places])[~gross]
    centre = _prior_centre(weeks[~gross], levels[places[~gross]], effects)

    scores = GaussianProcess(state.kernel or centre, levels, rows).scores()[places]
    sizes = np.where(gross, np.inf, np.abs(scores))
    outliers = gross | ((sizes > tails.OUTLIER_U) & (sizes == maximum_filter1d(sizes, 3)))
    levels[places[outliers]] = np.nan

    best = Objective(levels, rows, KernelPrior(np.log(centre), _PRIOR_SPREAD**-2)).optimise(
        state.kernel or centre, _TOLERANCE
    )
    # A deployment's first week is often bad, which says nothing of the weeks to come.
    tail_weight = tails.learn(sizes[1:])
    noise_db = max(best.kernel.noise_db * tails.noise_factor(tail_weight), _LEAST_NOISE_DB)
    kernel = best.kernel._replace(noise_db=noise_db)
    digest = sha256(repr([f"{value:.3g}" for value in kernel]).encode()).hexdigest()[:6]
    # The latest weeks may yet turn out to be a step, so the fit does not decide whether they are outliers.
    undecided = min(weeks[-2], state.episode.raised if state.episode else now)
    set_aside = weeks[outliers & (weeks < undecided)].tolist()
    return replace(
        state,
        kernel=kernel,
        model=f"{iso_date(week_ns(now))}.{digest}",
        refit_in=int(np.clip(len(weeks) // 6, *_REFIT_WEEKS)),
        outliers=(*set_aside, *(week for week in state.outliers if week >= undecided)),
        tail_weight=tail_weight,
        wander=_wander(best, grid, effects),
        wind=wind,
    )


def _scatter(values: Floats) -> float:
    """The noise of a week, from the median difference between neighbours, which one bad week cannot move."""
    return max(float(np.median(np.abs(np.diff(values)))) / 0.954, _LEAST_NOISE_DB)


def _gross(values: Floats) -> np.ndarray:
    """Mark weeks so far from their neighbours that they would spoil even a first fit."""
    distances = np.abs(values - median_filter(values, 5, mode="mirror"))
    marks: np.ndarray = distances > max(_GROSS_SCATTERS * _scatter(values), _GROSS_DB)
    return marks


def _prior_centre(weeks: Indices, values: Floats, effects: Effects) -> Kernel:
    """The amplitudes follow the series' own scatter, but are never those of an ocean without seasons."""
    breaks = sorted({*effects.steps, *(week for week, _ in effects.sources)})
    groups = np.searchsorted(breaks, weeks, "right") + (weeks - weeks[0]) // 52
    within = (values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups]).std()
    noise_db = 0.85 * _scatter(values)
    least = min(1.0, 8 * noise_db)
    exposure = max(1.0, noise_db / _SHELTERED_DB)
    return Kernel(
        long_db=max(0.8 * least, 1.3 * noise_db),
        long_years=2.5,
        season_db=max(within, 1.2 * least * exposure**2),
        season_years=10,
        season_width=0.9,
        short_db=noise_db * exposure,
        short_years=0.04 * exposure**2,
        short_alpha=0.8,
        noise_db=noise_db,
    )


def _wander(process: GaussianProcess, grid: Indices, effects: Effects) -> bytes:
    """Estimate by how many weeks the season wanders, and return the error that this makes in each week."""
    year = np.arange(grid[-1] - SEASON_BINS, grid[-1] + 1)
    by_lag = process.kernel.seasonal(np.arange(len(grid) + SEASON_BINS, dtype=float))
    season = by_lag[np.abs(year[:, None] - grid)] @ process.weights
    slopes = np.zeros(SEASON_BINS)
    slopes[season_bin(year)] = np.gradient(season)
    rows, steady = wandering(grid, slopes), effects._replace(wander=b"").over(grid)[1]
    process = GaussianProcess(process.kernel, process.levels, steady)
    information, directions = np.linalg.eigh(rows @ process.precision.solve(rows).T)
    pulls, variances = (directions.T @ rows @ process.weights) ** 2, _WANDERS_WEEKS[:, None] ** 2
    growth = 1 + variances * information
    log_likelihood = 0.5 * (variances * pulls / growth - np.log(growth)).sum(axis=1)
    posterior = _WANDER_PRIOR * np.exp(log_likelihood - log_likelihood.max())
    wander_weeks = _UNBLUR * posterior @ _WANDERS_WEEKS / posterior.sum()
    return bytes((wander_weeks * slopes).astype("<f2").tobytes())
