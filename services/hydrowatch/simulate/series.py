"""This module draws weekly P10 from the process that the baseline assumes, and departures from it."""

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz

from hydrowatch.core.messages.levels import ImportedWeek
from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.forecaster.kernel import Kernel

DEEP_OCEAN = Kernel(
    long_db=0.7,
    long_years=4,
    season_db=1.2,
    season_years=12,
    season_width=1,
    short_db=0.3,
    short_years=0.04,
    short_alpha=1.5,
    noise_db=0.3,
)


def weekly_series(
    weeks: int,
    seed: int = 0,
    *,
    start: str | pd.Timestamp = "2010-01-04",
    mean_db: float = 80,
    kernel: Kernel = DEEP_OCEAN,
    trend_db_per_year: float = 0,
    tail_dof: float | None = None,
    missing: float = 0,
) -> pd.Series:
    """Draw a level for each Monday from ``start`` on, and leave out a ``missing`` fraction of them.

    With ``tail_dof`` the white noise follows Student's t, at the same variance.
    """
    random = np.random.default_rng(seed)
    grid = np.arange(weeks, dtype=float)
    covariance = toeplitz(kernel.signal(grid)) + 1e-8 * np.eye(weeks)
    signal = np.linalg.cholesky(covariance) @ random.standard_normal(weeks)
    if tail_dof:
        noise = random.standard_t(tail_dof, weeks) * np.sqrt(1 - 2 / tail_dof)
    else:
        noise = random.standard_normal(weeks)
    levels = mean_db + trend_db_per_year * grid / WEEKS_PER_YEAR + signal + kernel.noise_db * noise
    series = pd.Series(levels, pd.date_range(start, periods=weeks, freq="W-MON", name="week"), name="p10")
    return series[random.random(weeks) >= missing]


def drawn_kernel(random: np.random.Generator) -> Kernel:
    """Draw each parameter log-uniformly, over a range of three to ten times."""
    low, high = (
        Kernel(0.3, 2, 0.5, 5, 0.5, 0.15, 0.02, 0.5, 0.15),
        Kernel(1.2, 10, 3, 40, 2, 0.5, 0.08, 5, 0.5),
    )
    return Kernel(*np.exp(random.uniform(np.log(low), np.log(high))).tolist())


def whale_season(index: pd.DatetimeIndex, random: np.random.Generator, wander_weeks: float = 3) -> np.ndarray:
    """Return a yearly peak of 3 to 8 dB that comes up to ``wander_weeks`` early or late."""
    weeks = (index - index[0]).days.to_numpy() / 7
    years = np.arange(-1, weeks[-1] / WEEKS_PER_YEAR + 1)
    peaks = (years + random.random()) * WEEKS_PER_YEAR + random.uniform(-1, 1, len(years)) * wander_weeks
    bells = np.exp(-0.5 * ((weeks[:, None] - peaks) / random.uniform(3, 7)) ** 2)
    return np.asarray(random.uniform(3, 8) * bells.sum(axis=1))


def as_weeks(levels: pd.Series, channel: str = "XX.SIM..EDH", band: str = "10-40") -> list[ImportedWeek]:
    return [
        ImportedWeek(channel=channel, band=band, week_ns=week.value, status="imported", p10=float(p10))
        for week, p10 in levels.items()
    ]
