"""This checks the call rates of one simulated hydrophone in changing noise, and a triplet's bearings.

python -m benchmarks.rates [--hours 4] [--seed 1]

The whales call at a constant rate. Each of four noise levels, 5 dB apart, lasts for ``--hours``.
"""

import argparse

import numpy as np

from hydrowatch.simulate.array import Scene
from hydrowatch.simulate.song import FinScene
from tests.whales.detector.scenes import TRIPLET, bearing_errors, rates

SCENES = {
    "bowheads within 20 km": (Scene, 60, {"density": 0.005, "reach_m": 20_000, "rate_hz": 400}),
    "bowheads within 40 km": (Scene, 56, {"density": 0.0013, "reach_m": 40_000, "rate_hz": 400}),
    "fin whales within 40 km": (FinScene, 73, {"density": 0.001, "source_spread_db": 4}),
    "one fin singer": (
        FinScene,
        74,
        {"singers": ((-30e3 + 300e3j, 13.0),), "source_db": 185, "source_spread_db": 6},
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name, (kind, quiet_db, more) in SCENES.items():
        noise = tuple(quiet_db + step for step in (5, 15, 0, 10))
        seconds = 4 * 3600 * options.hours
        table = rates(
            kind(seconds, options.seed, np.array([0j]), False, noise_db=noise, survey=(0, 0), **more)
        )
        raw, corrected = (table[column].to_numpy() for column in ("rate_per_hour", "corrected_per_hour"))
        worst = np.abs(corrected / corrected.mean() - 1).max()
        print(f"{name:26} raw {raw.round()}  corrected {corrected.round()}  flat within {worst:.0%}")
    for name, more in {
        "singer at 7 km": {"singers": ((3e3 + 7e3j, 13.0),)},
        "singer at 60 km": {"singers": ((31e3 + 52e3j, 13.0),)},
        "calls within 15 km": {"density": 0.005, "reach_m": 15_000},
        "calls within 80 km": {"density": 0.0002, "reach_m": 80_000, "source_spread_db": 4},
        "singer with echoes": {"singers": ((-9e3 + 5e3j, 19.0),), "water_m": (4000,) * 3, "moored_m": 1000},
    }.items():
        scene = FinScene(places=TRIPLET, seed=options.seed, **more)
        errors, stated = bearing_errors(scene)
        print(
            f"triplet, {name:20} {len(errors)} bearings of {len(scene.calls)} calls, "
            f"{np.mean(np.abs(errors) < 2):.0%} within 2°, median error {np.median(np.abs(errors)):.2f}°, "
            f"largest {np.abs(errors).max():.1f}°, stated {stated.median():.1f}°"
        )


if __name__ == "__main__":
    main()
