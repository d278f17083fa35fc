"""Real bowhead bearings, read and located."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core import config
from hydrowatch.whales.locator.files import DetectionFile

SENSORS = list("ABCDEG")


def read(folder):
    """The sensors, and a row for each call and sensor that heard it."""
    deployments = pd.read_csv(folder / "DASARs.txt", sep="\t").query("year == 2010 and site == 5")
    sensors = pd.DataFrame(
        {"sensor": deployments["pos"], "lat": deployments["lat"], "lon": -deployments["long"]}
    )
    wide = {
        name: pd.read_csv(folder / f"{stem}_31-08-2010_successful-loc.csv").set_axis(SENSORS, axis=1).stack()
        for name, stem in (("bearing_deg", "bearings"), ("received_level_db", "received_levels"))
    }
    detections = pd.DataFrame(wide).dropna(subset="bearing_deg").rename_axis(["call", "sensor"]).reset_index()
    return sensors.assign(x_m=deployments["utmx"], y_m=deployments["utmy"]), detections


def locate(sensors, detections):
    with tempfile.TemporaryDirectory() as scratch:
        sensors.to_csv(f"{scratch}/sensors.csv", index=False)
        detections.to_csv(f"{scratch}/detections.csv", index=False)
        settings = config.load(calls_sensors=f"{scratch}/sensors.csv")
        calls = DetectionFile(Path(scratch, "detections.csv"), settings).calls()
    return calls.set_index(calls["id"].astype(int))


def shifts(sensors, detections, seed=0):
    """For calls with five sound bearings, how far the fix moves when one is turned by 30 to 330 degrees.

    In metres, and as a multiple of the fix's own uncertainty.
    """
    rng, before = np.random.default_rng(seed), locate(sensors, detections).query("sensors == 5 and wild == 0")
    five = detections[detections["call"].isin(before.index)].copy()
    wild = five.groupby("call").sample(random_state=seed).index
    five.loc[wild, "bearing_deg"] = (five.loc[wild, "bearing_deg"] + rng.uniform(30, 330, len(wild))) % 360
    after = locate(sensors, five).reindex(before.index)
    moved = np.hypot(after["x_m"] - before["x_m"], after["y_m"] - before["y_m"]).fillna(np.inf)
    return moved, moved / before["uncertainty_m"]
