"""Simulated seasons of calls that break the textbook assumptions of distance sampling.

The simulation shares no code with the model, and none of its forms of detection is the model's own. A day's
truth is the mean density of the water within 30 km of a sensor.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hydrowatch.core import config, times
from hydrowatch.whales.density.files import CallFile
from hydrowatch.whales.locator.files import DetectionFile

START, DAYS, DENSITY, REACH_M = pd.Timestamp("2021-08-16", tz="UTC"), 42, 5e-4, 55e3
STEP_S = 600
SEASONS = (
    *("even", "all dead", "half dead", "storm", "short storms", "corridor", "offshore", "bend", "coast"),
    *("bouts", "bearings", "false fixes", "louder in noise", "corridor+bouts+short storms+false fixes"),
    *("as received", "moves 22 km+as received", "moves 12 km+as received", "drifts", "5% false"),
)
ARRAYS = {
    "strip": lambda _: 3500 * (np.arange(7) % 2 * 3**0.5 + 1j * np.arange(7)),
    "scattered": lambda random: random.uniform(0, 16e3, 6) + 1j * random.uniform(0, 16e3, 6),
    "five": lambda _: np.array([0, 7000 + 900j, 3100 + 6400j, -3800 + 5600j, 9500 + 8200j]),
}


def by_nearest(curve):
    def form(slnr_db, ranges_m, fading, random):
        scale_m = 900 * (29 / 0.9) ** ((slnr_db - 52) / 33)
        return (
            np.isfinite(ranges_m) & (random.random(len(slnr_db)) < curve(ranges_m.min(1) / scale_m))[:, None]
        )

    return form


def by_snr(threshold_db, needed, fading_db, db_per_km=0.0):
    def form(slnr_db, ranges_m, fading, random):
        loss_db = 15 * np.log10(ranges_m) + db_per_km * np.minimum(ranges_m, 1e6) / 1000
        heard = slnr_db[:, None] - loss_db + fading_db * fading > threshold_db
        return heard & (heard.sum(1) >= needed)[:, None]

    return form


FORMS = {
    "hazard rate": by_nearest(lambda x: -np.expm1(-(x**-4.0))),
    "half-normal": by_nearest(lambda x: np.exp(-(x**2) / 2)),
    "8 dB at two": by_snr(8, 2, 2),
    "2 dB at three, absorbed": by_snr(2, 3, 3, 0.15),
}


def noise_db(traits, seconds):
    day = (seconds // 86_400).astype(int)
    level = 82 + 5 * np.sin(day / 1.7) + np.sin(seconds / 9000)
    level += 2.5 * ("as received" in traits)
    stormy = (day >= 20) & (day < 26)
    if "storm" in traits:
        level = np.where(stormy, np.array([92, 97, 102, 108, 115, 125])[(day - 20).clip(0, 5)], level)
    return level + 40 * (stormy & (seconds % 86_400 > 21_600) & ("short storms" in traits))


def dead(traits, seconds, sensors):
    day = seconds[:, None] // 86_400
    half = (day >= DAYS // 2) & (np.arange(sensors) < sensors // 2) & ("half dead" in traits)
    return half | ((day >= 28) & (day < 35) & ("all dead" in traits))


def relative_density(traits, place, day, sensors):
    part = day / DAYS
    courses = {"moves 22 km": 22e3 * (part >= 0.5), "moves 12 km": 12e3 * (part >= 0.5)}
    for trait, middle in (courses | {"drifts": 34e3 * part - 12e3}).items():
        if trait in traits:
            return 0.04 + 0.96 * np.exp(-0.5 * ((place.imag - middle) / 7e3) ** 2)
    if "coast" in traits:
        return 1.0 * (place.imag > sensors.imag.min() - 8e3)
    if "bend" in traits:  # a slanting, curved corridor with a feeding ground beside it
        turned = place * np.exp(0.6j)
        corridor = np.exp(-0.5 * ((turned.imag - 8e3 + turned.real**2 / 80e3) / 9e3) ** 2)
        return 0.05 + 0.6 * corridor + 0.35 * np.exp(-0.5 * (np.abs(place - 15e3 + 15e3j) / 6e3) ** 2)
    middle = 0 if "corridor" in traits else 25e3 if "offshore" in traits else place.imag
    return np.exp(-0.5 * ((place.imag - middle) / 10e3) ** 2)


def simulate(folder, season, array, form, seed):
    """Write a season's files. Return each day's true density and noise, and whether the array could hear."""
    traits, random = set(season.split("+")), np.random.default_rng(seed)
    density = DENSITY / 10 if "few calls" in traits else DENSITY
    sensors = ARRAYS[array](random)
    sensors -= sensors.mean()
    names = np.array([f"S{n}" for n in range(len(sensors))])
    half = (REACH_M if "bearings" in traits else 32e3) + np.abs(sensors).max()

    def anywhere(count):
        return random.uniform(-half, half, count) + 1j * random.uniform(-half, half, count)

    def stamps(seconds):
        return START + pd.to_timedelta((seconds * 1e3).astype("i8"), unit="ms")

    grid = anywhere(60_000)
    grid = grid[np.abs(grid[:, None] - sensors).min(1) <= 30e3]
    grid = grid[relative_density(traits, grid, 0, sensors) > 0]
    truth = [density * relative_density(traits, grid, day + 0.5, sensors).mean() for day in range(DAYS)]
    size = 20 if "bouts" in traits else 1
    count = random.poisson(density * (2 * half / 1e3) ** 2 * DAYS * 1440 / size)
    lengths = random.geometric(1 / size, count)
    bout = np.repeat(np.arange(count), lengths)
    later = np.arange(len(bout)) - (lengths.cumsum() - lengths)[bout]
    seconds = (random.uniform(0, DAYS * 86_400, count)[bout] + 60 * later) % (DAYS * 86_400)
    place = anywhere(count)[bout] - 72 * later
    source = random.normal(157, 3.2, count)[bout] + random.normal(0, 3.2, len(bout))
    made = random.random(len(bout)) < relative_density(traits, place, seconds / 86_400, sensors)
    seconds, place, source = seconds[made], place[made], source[made]
    noise = noise_db(traits, seconds) + random.normal(0, 0 if "as received" in traits else 2, len(seconds))
    if "louder in noise" in traits:  # and with a long faint tail
        source += 0.4 * (noise - 82) + 3 - random.exponential(3, len(source))
    ranges = np.abs(place[:, None] - sensors)
    working = np.where(dead(traits, seconds, len(sensors)), np.inf, ranges)
    fading = random.normal(0, 1, ranges.shape)
    heard = FORMS[form](source - noise, working, fading, random)
    if "as received" in traits:  # the level holds the nearest sensor's fading, and the noise has an error
        source = source + 2 * fading[np.arange(len(source)), working.argmin(1)]
        noise = noise + random.normal(0, 1, len(noise))

    table = pd.DataFrame({"sensor": names, "x_m": sensors.real, "y_m": sensors.imag})
    table.assign(start=START, end=START + pd.Timedelta(days=DAYS)).to_csv(folder / "sensors.csv", index=False)
    steps = np.arange(0.0, DAYS * 86_400, STEP_S)
    step, sensor = np.nonzero(~dead(traits, steps, len(sensors)))
    level = noise_db(traits, steps)[step] + random.normal(0, 1, len(step))
    record = pd.DataFrame({"time": stamps(steps[step]), "sensor": names[sensor], "noise_level_db": level})
    record.to_parquet(folder / "noise.parquet")
    shore = sensors.imag.min() - 8e3
    (folder / "land.csv").write_text(f"x_m,y_m\n-1e5,{shore}\n1e5,{shore}\n1e5,-1e5\n-1e5,-1e5\n")

    if "bearings" in traits:
        call, sensor = np.nonzero(heard)
        bearing = 90 - np.degrees(np.angle(place[call] - sensors[sensor])) + random.normal(0, 3, len(call))
        received = source[call] - 15 * np.log10(ranges[call, sensor]) + random.normal(0, 2, len(call))
        columns = {
            "call": call,
            "sensor": names[sensor],
            "time": stamps(seconds[call]),
            "bearing_deg": bearing % 360,
        }
        columns |= {"received_level_db": received, "noise_level_db": noise[call]}
        pd.DataFrame(columns).to_parquet(folder / "detections.parquet")
        settings = config.load(calls_sensors=str(folder / "sensors.csv"))
        calls = DetectionFile(folder / "detections.parquet", settings).calls()
    else:
        seconds, place, source, noise = (values[heard.any(1)] for values in (seconds, place, source, noise))
        if traits & {"false fixes", "5% false"}:  # faint sounds, placed at random near the sensors
            count = len(seconds) // (20 if "5% false" in traits else 100)
            when = random.uniform(0, DAYS * 86_400, count)
            where = random.choice(sensors, count) + random.exponential(6e3, count) * 1j ** random.uniform(
                0, 4, count
            )
            level = noise_db(traits, when) + random.normal(0, 2, count)
            loss = 15 * np.log10(np.abs(where[:, None] - sensors).min(1))
            seconds, place, noise = np.r_[seconds, when], np.r_[place, where], np.r_[noise, level]
            source = np.r_[source, level + 8 + random.exponential(2, count) + loss]
        columns = {"time": stamps(seconds), "x_m": place.real, "y_m": place.imag}
        calls = pd.DataFrame(columns | {"source_level_db": source, "noise_level_db": noise})
    calls.to_parquet(folder / "calls.parquet")
    could_hear = (noise_db(traits, steps) < 95) & ~dead(traits, steps, len(sensors)).all(1)
    days = {"truth": truth, "noise_db": noise_db(traits, steps).reshape(DAYS, -1).mean(1)}
    return pd.DataFrame(days | {"could_hear": could_hear.reshape(DAYS, -1).any(1)})


def estimate(folder, season, truth, with_noise=True, **options):
    """Return each day's estimate and interval over the truth."""
    land = str(folder / "land.csv") if "coast" in season else ""
    settings = config.load(calls_sensors=str(folder / "sensors.csv"), calls_land=land, **options).calls
    now_ns, noise = times.parse("2022-01-01"), folder / "noise.parquet" if with_noise else None
    (site,) = CallFile(folder / "calls.parquet", settings, now_ns).sites(noise)
    days = site.densities(now_ns).windows
    return days[["density", "lower", "upper"]].div(truth["truth"], axis=0).join([days["status"], truth])


def run(season, array, form, seed, with_noise=True):
    with tempfile.TemporaryDirectory() as name:
        return estimate(Path(name), season, simulate(Path(name), season, array, form, seed), with_noise)


def score(days):
    """Return the mean and coverage of the ok days, and their share of the days on which the array heard."""
    ok = days[days["status"] == "ok"]
    covered = (ok["lower"] <= 1) & (ok["upper"] >= 1)
    return ok["density"].mean(), covered.mean(), (days["status"][days["could_hear"]] == "ok").mean()
