"""Simulated oceans: their weekly variation, whale seasons and noise."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft

from hydrowatch.core.times import WEEKS_PER_YEAR
from hydrowatch.noise.forecaster.kernel import Kernel
from hydrowatch.simulate.station import gain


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


def ocean_noise(
    seconds: float, level_db: float, rng: np.random.Generator, rate_hz: float = 250, microseism_db: float = 60
) -> NDArray[np.float64]:
    """Give the counts that ``gain`` makes of white noise and a microseism ``microseism_db`` above it.

    The result is periodic, so copies of it join without a click.
    """
    count = round(seconds * rate_hz)
    hz = fft.rfftfreq(count, 1 / rate_hz)
    microseism = 10 ** (microseism_db / 10) * np.exp(-0.5 * ((hz - 0.2) / 0.05) ** 2)
    density = 10 ** (level_db / 10) * (1 + microseism)
    spectrum = fft.rfft(rng.standard_normal(count)) * np.sqrt(density * rate_hz / 2) * gain(hz)
    counts: NDArray[np.float64] = fft.irfft(spectrum, count)
    return counts
