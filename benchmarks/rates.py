"""This checks the call rates of one simulated hydrophone in changing noise, and a triplet's bearings.

python -m benchmarks.rates [--hours 4] [--seed 1]

The whales call at a constant rate. Each of four noise levels, 5 dB apart, lasts for ``--hours``.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import hydrowatch
from benchmarks.array import play
from benchmarks.echoes import run
from hydrowatch.core import config
from hydrowatch.core.messages.calls import CallBearing
from hydrowatch.simulate.array import Scene
from hydrowatch.simulate.song import FinScene

TRIPLET = np.array([0, 2000, 1000 + 1732j])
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


def rates(scene):
    """Return a row of rates for each of the scene's noise levels. The site has no sensors table."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = config.load(scene.describe(Path(scratch)), db=f"{scratch}/scene.db", calls_sensors="")
        play(scene, settings)
        with hydrowatch.open(settings.db) as results:
            return results.rates(window=f"{scene.seconds // len(scene.noise_db) // 60}min")


def bearing_errors(scene):
    """Return each bearing's error and stated error, in degrees.

    Where two calls arrive within half a second of a bearing, it may be that of either.
    """
    found, truth = run(scene, CallBearing), scene.calls
    arrivals = np.min([scene.received(truth, sensor)[0] for sensor in range(3)], axis=0)
    seconds = (found["time_ns"].to_numpy(float) - scene.start_ns) / 1e9
    true_deg = 90 - np.angle(truth["place"].to_numpy(complex) - scene.places.mean(), deg=True)
    errors = np.abs((found["bearing_deg"].to_numpy(float)[:, None] - true_deg + 180) % 360 - 180)
    apart_s = np.abs(seconds[:, None] - arrivals)
    errors[apart_s > np.maximum(0.5, apart_s.min(axis=1, keepdims=True))] = np.inf
    return errors.min(axis=1), found["bearing_error_deg"]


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
