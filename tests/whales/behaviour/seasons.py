"""Simulated seasons with a planted response to noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.times import MINUTE, parse
from hydrowatch.simulate.calls import hazard_rate, zigzag
from hydrowatch.whales.behaviour.study import Study
from hydrowatch.whales.distance.noise import NoiseRecord
from hydrowatch.whales.distance.sensors import SensorArray
from hydrowatch.whales.distance.survey import Survey

START_NS = parse("2025-09-01")
STEP_MINUTES = 10
SHAPES = {
    "normal": lambda rng, count: rng.normal(0, 4.5, count),
    "skewed": lambda rng, count: -rng.gumbel(-2.03, 3.51, count),
    "heavy tails": lambda rng, count: rng.standard_t(5, count) * 3.5,
}


def two_sensors(slnr_db, ranges_m, rng):
    """A fix needs 8 dB over the noise at two sensors."""
    heard = slnr_db[:, None] - 15 * np.log10(ranges_m) + rng.normal(0, 2, ranges_m.shape) > 8
    return heard.sum(1) >= 2


@dataclass
class Season:
    slope: float = 0.0
    """The planted change in log density per dB of noise."""
    lombard: float = 0.0
    noise_db: float = 80.0
    swing: float = 1.0
    trend_db: float = 0.0
    migration: float = 0.0
    """The rise in log density over the season."""
    pulses: float = 0.0
    """The standard deviation of log density from passing groups, which last for about a day."""
    daily_db: float = 0.0
    """Noise is louder by day, and the whales then call less for reasons of their own."""
    bout: int = 1
    shape: str = "normal"
    localization: object = hazard_rate
    days: int = 42
    density: float = 3e-4
    airguns: bool = False
    """In the second half, each 20 dB of exposure halves the calling."""

    def simulate(self, seed):
        """Return the localized calls, the sensors and the noise record."""
        rng, sensors = np.random.default_rng(seed), zigzag()
        xy = sensors[["x_m", "y_m"]].to_numpy()
        low, high = xy.min(0) - 31_000, xy.max(0) + 31_000
        hours = np.arange(self.days * 1440 // STEP_MINUTES) * STEP_MINUTES / 60
        date, phase, day = hours / hours[-1] - 0.5, rng.uniform(0, 7, 2), np.sin(2 * np.pi * hours / 24)
        weather = 4 * np.sin(hours / 11 + phase[0]) + 2 * np.sin(hours / 4.3 + phase[1])
        noise = self.noise_db + self.swing * weather + self.trend_db * date + self.daily_db * day
        groups = np.interp(hours, np.arange(self.days + 1) * 24, rng.normal(0, self.pulses, self.days + 1))
        rate = self.slope * (noise - self.noise_db) + self.migration * date + groups - self.daily_db * day / 8
        csel = np.where(
            self.airguns & (date > 0), rng.uniform(100, 135, self.days * 8)[hours.astype(int) // 3], np.nan
        )
        rate += np.nan_to_num(np.log(0.5) * (csel - 105) / 20)
        expected = self.density * np.exp(rate) * np.prod(high - low) / 1e6 * STEP_MINUTES / self.bout
        step = np.repeat(np.arange(len(hours)), rng.poisson(expected))
        sizes = rng.geometric(1 / self.bout, len(step))
        whale = np.repeat(np.arange(len(step)), sizes)
        nth = np.arange(len(whale)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        minutes = ((step + rng.random(len(step))) * STEP_MINUTES)[whale] + nth
        minutes %= self.days * 1440
        places = rng.uniform(low, high, (len(step), 2))[whale] - nth[:, None] * [72, 0]
        step = (minutes // STEP_MINUTES).astype(int)
        level = rng.normal(noise[step], 1)
        source = 157 + self.lombard * (level - self.noise_db) + SHAPES[self.shape](rng, len(sizes))[whale]
        calls = pd.DataFrame(
            {
                "time_ns": START_NS + (minutes * MINUTE).astype(np.int64),
                "x_m": places[:, 0],
                "y_m": places[:, 1],
                "source_level_db": source,
                "noise_level_db": level,
                "csel_db": csel[step],
            }
        )
        ranges = np.linalg.norm(places[:, None] - xy, axis=2)
        steps = pd.DataFrame(
            {"time_ns": START_NS + np.arange(len(hours)) * STEP_MINUTES * MINUTE, "noise_level_db": noise}
        )
        record = steps.merge(sensors["sensor"], how="cross").assign(coverage=1.0)
        return calls[self.localization(source - level, ranges, rng)], sensors, record


SEASONS = {
    "response": Season(slope=0.06),
    "migration": Season(trend_db=8, migration=2),
    "bouts": Season(slope=0.06, bout=20),
    "loud": Season(noise_db=95),
    "loud-response": Season(slope=0.06, lombard=0.5, noise_db=95),
    "loud-skewed": Season(noise_db=95, shape="skewed"),
    "loud-heavy": Season(noise_db=95, shape="heavy tails"),
    "two-sensors": Season(noise_db=88, localization=two_sensors),
    "two-sensors-loud": Season(noise_db=93, localization=two_sensors),
    "groups": Season(noise_db=86, pulses=0.7, bout=8),
    "daily": Season(noise_db=86, daily_db=3),
}


def study(calls, sensors, record=None, **settings):
    array = SensorArray(sensors["sensor"], sensors[["x_m", "y_m"]])
    noise = None if record is None else NoiseRecord.of(record, STEP_MINUTES * MINUTE)
    return Study("simulated", Survey(array, CallsSettings(**settings)), calls, noise)
