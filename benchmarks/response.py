"""Slopes of source level on noise that `calls response` finds in simulated calls, against those planted.

python -m benchmarks.response
"""

import numpy as np
import pandas as pd

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.times import HOUR, parse
from hydrowatch.simulate.calls import hazard_rate, zigzag
from hydrowatch.whales.behaviour.results import slopes
from hydrowatch.whales.behaviour.study import Study
from hydrowatch.whales.distance.sensors import Array
from hydrowatch.whales.distance.survey import Survey

START_NS = parse("2025-09-01")
SHAPES = {
    "normal": lambda rng, count: rng.normal(0, 4.5, count),
    "skewed": lambda rng, count: -rng.gumbel(-2.03, 3.51, count),
    "heavy tails": lambda rng, count: rng.standard_t(5, count) * 3.5,
}


def simulate(seed, lombard, noise=(65, 95), shape="normal", hours=1500, rate=None, sensors=None, csel=None):
    """Hourly noise levels, and the calls that the paper's localization function lets through.

    ``rate`` gives calls/km²/min from each hour's noise and ``csel``.
    """
    rng, sensors = np.random.default_rng(seed), zigzag() if sensors is None else sensors
    xy = sensors[["x_m", "y_m"]].to_numpy()
    low, high = xy.min(0) - 31_000, xy.max(0) + 31_000
    hourly, csel = rng.uniform(*noise, hours), np.full(hours, np.nan) if csel is None else csel
    density = rate(hourly, csel) if rate else np.full(hours, 2e-4)
    hour = np.repeat(np.arange(hours), rng.poisson(density * np.prod(high - low) / 1e6 * 60))
    level, places = rng.normal(hourly[hour], 1), rng.uniform(low, high, (len(hour), 2))
    source = 157 + lombard * (level - 86) + SHAPES[shape](rng, len(hour))
    calls = pd.DataFrame(
        {
            "time_ns": START_NS + hour * HOUR + rng.integers(0, HOUR, len(hour)),
            "x_m": places[:, 0],
            "y_m": places[:, 1],
            "source_level_db": source,
            "noise_level_db": level,
            "csel_db": csel[hour],
        }
    )
    ranges = np.linalg.norm(places[:, None] - xy, axis=2)
    return calls[hazard_rate(source - level, ranges, rng) & (source - level >= 52)], sensors


def study(calls, sensors, **settings):
    array = Array(sensors["sensor"], sensors[["x_m", "y_m"]])
    return Study("simulated", Survey(array, CallsSettings(**settings)), calls)


def source_slopes(found):
    """Masked and unmasked, out to the greatest range."""
    table = slopes(found).query("quantity == 'source_level' and range_m == 30000 and not airguns")
    return table.sort_values("unmasked")["slope"].to_numpy()


def main():
    print(
        f"{'planted':>8} {'noise, dB':>10} {'levels':>12} {'calls':>7} "
        f"{'masked':>8} {'1/Pa only':>10} {'unmasked':>9} {'worst':>7}"
    )
    for lombard in (0, 0.6):
        for noise, shape in [((65, 95), name) for name in SHAPES] + [
            ((78, 94), "normal"),
            ((88, 106), "normal"),
        ]:
            rows = []
            for seed in range(100, 104):
                found = study(
                    *simulate(seed, lombard, noise, shape, hours={65: 600, 78: 1500, 88: 4000}[noise[0]])
                )
                used, weights = found.sample(30_000, unmasked=True)
                naive = np.polyfit(found.noise[used], found.calls.source_level_db[used], 1, w=weights**0.5)[0]
                rows.append((len(found.table), naive, *source_slopes(found)))
            calls, naive, masked, unmasked = np.transpose(rows)
            print(
                f"{lombard:8} {noise[0]:6}-{noise[1]:<3} {shape:>12} {calls.mean():7.0f} "
                f"{masked.mean():8.3f} {naive.mean():10.3f} {unmasked.mean():9.3f} "
                f"{np.abs(unmasked - lombard).max():7.3f}"
            )
    print("Means of 4 seeds, and the unmasked slope's largest error.")


if __name__ == "__main__":
    main()
