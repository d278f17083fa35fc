"""This module simulates calls of a known density. An array localizes those that noise does not mask."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.times import DAY, MINUTE, WEEK
from hydrowatch.tables import write_table

DENSITY = 2e-4
"""This density, in calls/km²/min, gives the seven-sensor array about 2,300 localized calls a week."""
DEMO_SITE = "simulated-shelf"
_REACH_M = 31_000

Localization = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
"""It takes SLNR (calls,) and the ranges to the sensors (calls, sensors), and says which are localized."""


def zigzag(count: int = 7, spacing_m: float = 7000) -> pd.DataFrame:
    """Make a sensors table whose sensors form a strip of equilateral triangles."""
    steps = np.arange(count)
    return sensors_at(np.column_stack([steps % 2 * 3**0.5, steps]) * spacing_m / 2)


def sensors_at(xy: ArrayLike) -> pd.DataFrame:
    x, y = np.transpose(xy).astype(float)
    return pd.DataFrame({"sensor": [f"S{n + 1}" for n in range(len(x))], "x_m": x, "y_m": y})


def with_outage(sensors: pd.DataFrame, names: list[str], start_ns: int, end_ns: int) -> pd.DataFrame:
    """Give the named sensors two working periods, around an outage. The table must have no periods yet."""
    down = sensors["sensor"].isin(names)
    before = sensors[down].assign(end=pd.Timestamp(start_ns, tz="UTC"))
    after = sensors[down].assign(start=pd.Timestamp(end_ns, tz="UTC"))
    return pd.concat([sensors[~down], before, after], ignore_index=True)


def scale_m(slnr_db: np.ndarray) -> np.ndarray:
    """Give the scale σ that Thode et al. (2020) found: under 1 km at 52 dB, and near 30 km at 85 dB."""
    return 900 * (29_000 / 900) ** ((slnr_db - 52) / 33)


def hazard_rate(slnr_db: np.ndarray, ranges_m: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shape = np.clip(3 + (slnr_db - 52) / 16, 2, 6)
    return random.random(len(slnr_db)) < -np.expm1(-((ranges_m.min(1) / scale_m(slnr_db)) ** -shape))


def simulate_calls(
    sensors: pd.DataFrame,
    start_ns: int,
    noise_db: ArrayLike,
    seed: int,
    *,
    period_ns: int = WEEK,
    density: ArrayLike = DENSITY,
    localization: Localization = hazard_rate,
) -> pd.DataFrame:
    """Make a calls table. ``noise_db`` has one mean for each period, and ``density`` may have one too."""
    random = np.random.default_rng(seed)
    xy = sensors[["x_m", "y_m"]].to_numpy()
    low, high = xy.min(0) - _REACH_M, xy.max(0) + _REACH_M
    periods = []
    for number, (noise, rate) in enumerate(zip(*np.broadcast_arrays(noise_db, density), strict=True)):
        count = random.poisson(rate * np.prod(high - low) / 1e6 * period_ns / MINUTE)
        offset_ns = np.sort(random.integers(0, period_ns // 10**6, count)) * 10**6
        time = pd.to_datetime(start_ns + number * period_ns + offset_ns, utc=True)
        x, y = random.uniform(low, high, (count, 2)).T
        source, level = random.normal(157, 4.5, count), random.normal(noise, 2, count)
        ranges = np.hypot(x[:, None] - xy[:, 0], y[:, None] - xy[:, 1])
        for row, sensor in enumerate(sensors.reindex(columns=["start", "end"]).itertuples()):
            if pd.notna(sensor.start):
                ranges[time < sensor.start, row] = np.inf
            if pd.notna(sensor.end):
                ranges[time >= sensor.end, row] = np.inf
        values = {"x_m": x, "y_m": y, "source_level_db": source, "noise_level_db": level}
        calls = pd.DataFrame({"time": time} | {name: value.round(2) for name, value in values.items()})
        periods.append(calls[localization(source - level, ranges, random)])
    return pd.concat(periods, ignore_index=True)


def demo_calls(sensors_file: Path, start_ns: int, end_ns: int, seed: int = 0) -> list[LocalizedCall]:
    """Write a sensors table, for the setting ``calls.sensors``, and give the calls of its one site.

    Storms come and go, a migration peaks in mid-season, and two sensors fail for a sixth of the time.
    """
    days, span = np.arange(-((start_ns - end_ns) // DAY)), end_ns - start_ns
    sensors = with_outage(zigzag(), ["S1", "S2"], start_ns + span // 2, start_ns + span * 2 // 3)
    write_table(sensors.assign(site=DEMO_SITE), sensors_file)
    noise = 86 + 7 * np.sin(days / 2.3)
    density = DENSITY * (0.6 + np.sin(np.pi * days / len(days)) ** 2)
    calls = simulate_calls(sensors, start_ns, noise, seed, period_ns=DAY, density=density)
    times = calls.pop("time").astype("int64").tolist()
    return [
        LocalizedCall(site=DEMO_SITE, time_ns=time_ns, id=str(number), **fields)
        for number, (time_ns, fields) in enumerate(zip(times, calls.to_dict("records"), strict=True))
        if time_ns < end_ns
    ]
