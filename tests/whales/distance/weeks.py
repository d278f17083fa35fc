"""Simulated weeks in noise of 78 to 94 dB, at one density. Quiet and loud are the two at each end."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch import fit_detection
from hydrowatch.core import times
from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.simulate import calls as simulated
from hydrowatch.tables import write_table
from hydrowatch.whales.distance.sensors import read_sensors
from hydrowatch.whales.distance.site import fit_types
from hydrowatch.whales.distance.survey import Survey

START = times.parse("2020-08-03")
NOISE_DB = np.linspace(78, 94, 12)[[5, 0, 9, 3, 11, 6, 1, 8, 4, 10, 2, 7]]
QUIET, LOUD = np.argsort(NOISE_DB)[:2], np.argsort(NOISE_DB)[-2:]


def by_nearest(curve):
    def localization(slnr_db, ranges_m, random):
        return random.random(len(slnr_db)) < curve(ranges_m.min(1) / simulated.scale_m(slnr_db))

    return localization


def bent_hazard(slnr_db, ranges_m, random):
    """σ levels off at high SLNR, and the edge sharpens."""
    scale = 700 + 30_000 / (1 + np.exp(-(slnr_db - 75) / 5))
    shape = np.clip(2.5 + (slnr_db - 52) / 6, 2, 9)
    return random.random(len(slnr_db)) < -np.expm1(-((ranges_m.min(1) / scale) ** -shape))


def by_snr(threshold_db, needed=2, spread_db=2.0):
    """Each sensor hears a call whose SNR there, with some fading, passes a threshold."""

    def localization(slnr_db, ranges_m, random):
        snr_db = slnr_db[:, None] - 15 * np.log10(ranges_m) + random.normal(0, spread_db, ranges_m.shape)
        return (snr_db > threshold_db).sum(1) >= needed

    return localization


def irregular(random):
    sensors = simulated.sensors_at(random.uniform(0, [25_000, 14_000], (6, 2)))
    return simulated.with_outage(sensors, ["S1", "S2"], START + 24 * times.DAY, START + 45 * times.DAY)


def zigzag(_):
    return simulated.zigzag()


@dataclass
class Scenario:
    sensors: object = zigzag
    localization: object = simulated.hazard_rate
    density: float = simulated.DENSITY


SCENARIOS = {
    "zigzag": Scenario(),
    "irregular, outage": Scenario(irregular),
    "collinear": Scenario(lambda _: simulated.sensors_at([(0, 0), (3000, 0), (11_000, 0), (15_000, 0)])),
    "a tenth of the calls": Scenario(density=simulated.DENSITY / 10),
    "a fiftieth of the calls": Scenario(density=simulated.DENSITY / 50),
    "five times the calls": Scenario(density=simulated.DENSITY * 5),
    "bent hazard rate": Scenario(irregular, bent_hazard),
    "half-normal": Scenario(irregular, by_nearest(lambda x: np.exp(-(x**2) / 2))),
    "logistic in range": Scenario(
        irregular, by_nearest(lambda x: (1 + np.exp(-5)) / (1 + np.exp(5 * (x - 1))))
    ),
    "SNR 8 dB at one sensor": Scenario(localization=by_snr(8, 1)),
    "SNR 0 dB at two sensors": Scenario(localization=by_snr(0)),
    "SNR 8 dB at two, 2 km apart": Scenario(lambda _: simulated.zigzag(7, 2000), by_snr(8)),
    "SNR 4 dB at two, irregular": Scenario(irregular, by_snr(4, spread_db=3)),
    "SNR 8 dB at two, 7 km apart": Scenario(localization=by_snr(8)),
    "SNR 3 dB at four, 4 km apart": Scenario(lambda _: simulated.zigzag(7, 4000), by_snr(3, 4)),
}


def season(scenario, seed, key="best"):
    """Each estimate over the truth, by week."""
    sensors = scenario.sensors(np.random.default_rng([seed, 1]))
    calls = simulated.simulate_calls(
        sensors, START, NOISE_DB, seed, density=scenario.density, localization=scenario.localization
    )
    with tempfile.TemporaryDirectory() as folder:
        write_table(sensors, Path(folder, "sensors.csv"))
        (array,) = read_sensors(Path(folder, "sensors.csv")).values()
    survey = Survey(array, CallsSettings(window="7d", key=key))
    (site,) = fit_types("simulated", survey, calls.assign(time_ns=calls["time"].astype("int64")))
    weeks = site.densities(times.parse("2021-01-01")).windows
    layout = np.bincount(site.calls.layout).argmax()
    ranges = site.calls.range_m[(site.calls.kind >= 0) & (site.calls.layout == layout)]
    working = survey.places[survey.layouts[layout] > 0]
    pooled = fit_detection(
        ranges, 30_000, cutpoints=np.arange(0, 30_001, 250), availability=np.c_[working.real, working.imag]
    )
    estimates = {
        "raw": weeks["measured_density"],
        "pooled": weeks["measured_density"] / pooled.pa,
        "near": weeks["near_density"],
        "corrected": weeks["density"],
        "lower": weeks["lower"],
        "upper": weeks["upper"],
    }
    ratios = pd.DataFrame(estimates) / scenario.density
    model = getattr(site.model, "description", "no model")
    return (
        ratios.assign(calls=weeks["calls"], status=weeks["status"], model=model)
        .rename_axis("week")
        .reset_index()
    )


def score(weeks, name):
    error = weeks[name] - 1
    quiet, loud = (error[weeks["week"].isin(chosen)].mean() for chosen in (QUIET, LOUD))
    return quiet, loud, np.sqrt((error**2).mean())


def coverage(weeks):
    given = weeks.dropna(subset="corrected")
    return ((given["lower"] <= 1) & (given["upper"] >= 1)).mean()
