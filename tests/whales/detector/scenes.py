"""The call rates and bearings of simulated scenes."""

import tempfile
from pathlib import Path

import numpy as np

import hydrowatch
from hydrowatch.core import config
from hydrowatch.core.messages.calls import CallBearing
from tests.whales.locator.deep_water import run
from tests.whales.scoring import play

TRIPLET = np.array([0, 2000, 1000 + 1732j])


def rates(scene):
    """Return a row of rates for each of the scene's noise levels. The site has no sensors table."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = config.load(scene.describe(Path(scratch)), db=f"{scratch}/scene.db", calls_sensors="")
        play(scene, settings)
        with hydrowatch.open(settings.db) as results:
            found = results.rates(window=f"{scene.seconds // len(scene.noise_db) // 60}min")
            return found[found["call_type"] != "40-hz"]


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
