"""This module draws the weekly P10 of several hydrophones that hear the same ocean."""

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.signal import lfilter

from hydrowatch.core.messages.levels import ImportedWeek
from hydrowatch.simulate.series import as_weeks


def site_levels(
    ocean: pd.Series,
    seed: int = 0,
    *,
    hydrophones: int = 3,
    own_db: float = 0.1,
    memory: float = 0,
    tail_dof: float | None = None,
) -> pd.DataFrame:
    """Return a column for each hydrophone: the ocean, a fixed offset, and noise of its own.

    ``memory`` is the correlation of that noise from week to week. ``tail_dof`` gives it heavy tails.
    """
    random, shape = np.random.default_rng(seed), (len(ocean), hydrophones)
    noise = random.standard_t(tail_dof, shape) if tail_dof else random.standard_normal(shape)
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)
    levels = ocean.to_numpy()[:, None] + random.normal(0, 0.5, hydrophones) + own_db * noise
    return pd.DataFrame(levels, ocean.index, [f"XX.H{i + 1}..EDH" for i in range(hydrophones)])


def as_site_weeks(levels: pd.DataFrame, band: str = "10-40", site: str = "TRIPLET") -> list[ImportedWeek]:
    return [
        replace(week, site=site) for name in levels for week in as_weeks(levels[name].dropna(), name, band)
    ]
