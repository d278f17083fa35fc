"""This module draws weekly P10 from the process that the baseline assumes."""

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


def as_weeks(levels: pd.Series, channel: str = "XX.SIM..EDH", band: str = "10-40") -> list[ImportedWeek]:
    return [
        ImportedWeek(channel=channel, band=band, week_ns=week.value, status="imported", p10=float(p10))
        for week, p10 in levels.items()
    ]
