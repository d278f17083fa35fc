"""Each command on a usual input and on ten times as much: ``python -m benchmarks.scale [CASE...]``.

All input is simulated. A cost that grows over tenfold, start-up aside, is a fault.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.commands import measure
from hydrowatch.core import times
from hydrowatch.simulate import observatory, series, station

START_NS = times.parse("2020-01-06")
SITE = observatory.Observatory(START_NS + 60 * times.WEEK)
CHANNEL = observatory.CHANNEL


def replay(folder, epochs=None):
    station.inventory(epochs or [station.channel_epoch(CHANNEL)], folder / "station.xml")
    return "replay", folder / "data", "--inventory", folder / "station.xml", "--db", folder / "a.db"


def recorded(days):
    return SITE.recordings(START_NS, START_NS + int(days * times.DAY))


def as_rows(days):
    return np.frombuffer(b"".join(recorded(days)), np.uint8).reshape(-1, 512)


def one_file(folder, days):
    with (folder / "data/a").open("wb") as file:
        file.writelines(recorded(days))
    return replay(folder)


def tiny_files(folder, count):
    for i, rows in enumerate(np.array_split(as_rows(count / 5000), count)):
        (folder / f"data/{i}").write_bytes(rows)
    return replay(folder)


def gap_ridden(folder, days):
    rows = as_rows(days)
    (folder / "data/a").write_bytes(rows[np.random.default_rng(0).random(len(rows)) > 0.05])
    return replay(folder)


def shuffled(folder, days):
    (folder / "data/a").write_bytes(np.random.default_rng(0).permutation(as_rows(days)))
    return replay(folder)


def channels(folder, count):
    """Half an hour each."""
    rows, names = as_rows(1 / 48).copy(), [f"S{i:04}" for i in range(count)]
    for name in names:
        rows[:, 8:13] = list(name.encode())
        (folder / "data" / name).write_bytes(rows)
    return replay(folder, [station.channel_epoch(f"XX.{name}..EDH") for name in names])


def at_rate(rate_hz):
    def minutes(folder, count):
        counts = station.ocean_noise(60, 70, np.random.default_rng(0), rate_hz)
        with (folder / "data/a").open("wb") as file:
            for minute in range(count):
                file.writelines(
                    station.miniseed(CHANNEL, START_NS + minute * times.MINUTE, rate_hz, counts, 4096)
                )
        return replay(folder, [station.channel_epoch(CHANNEL, rate_hz)])

    return minutes


def history(folder, years):
    levels = series.weekly_series(52 * years, seed=77, start="1995-01-02", missing=0.03)
    table = pd.DataFrame(
        {"channel": CHANNEL, "band": "10-40", "week": levels.index, "p10": levels.to_numpy()}
    )
    table.to_csv(folder / "weeks.csv", index=False)
    return "import", "weekly", folder / "weeks.csv", "--db", folder / "a.db"


def minute_table(folder, weeks):
    """Five decidecade bands."""
    minutes = pd.date_range("2020-01-06", periods=10_080 * weeks, freq="min", name="UTC")
    levels = np.random.default_rng(0).normal(95, 3, (len(minutes), 5)).round(2)
    pd.DataFrame(levels, minutes, [f"TOL_{hz}" for hz in (50, 63, 80, 100, 125)]).to_csv(
        folder / "data/a.csv"
    )
    return "import", "levels", folder / "data", "--as", CHANNEL, "--db", folder / "a.db"


def daily_spectra(folder, days):
    """A NetCDF file a day, with 1,000 frequencies."""
    psd = np.random.default_rng(0).normal(75, 3, (1440, 1000)).astype("f4")
    for day in range(days):
        axes = {"time": START_NS // 10**9 + 86_400 * day + 60 * np.arange(1440), "frequency": np.arange(1000)}
        xr.Dataset({"psd": (("time", "frequency"), psd)}, axes).to_netcdf(folder / f"data/{day}.nc")
    return "import", "levels", folder / "data", "--as", CHANNEL, "--db", folder / "a.db"


def after_replay(*command):
    def days(folder, count):
        measure(*one_file(folder, count))
        return *(part.replace("OUT", str(folder / "out")) for part in command), "--db", folder / "a.db"

    return days


CASES = {
    "one-file": (one_file, 5.5, "days"),
    "tiny-files": (tiny_files, 500, "files"),
    "gap-ridden": (gap_ridden, 1, "days"),
    "shuffled": (shuffled, 1, "days"),
    "channels": (channels, 100, "channels"),
    "100-hz": (at_rate(100), 1440, "minutes"),
    "2-khz": (at_rate(2000), 144, "minutes"),
    "64-khz": (at_rate(64_000), 5, "minutes"),
    "import": (history, 3, "years"),
    "import-table": (minute_table, 10, "weeks"),
    "import-netcdf": (daily_spectra, 10, "days"),
    "export-csv": (after_replay("export", "levels", "-o", "OUT.csv"), 3, "days"),
    "export-netcdf": (after_replay("export", "spectra", "-o", "OUT.nc"), 3, "days"),
    "status": (after_replay("status"), 1, "days"),
}


def main():
    print(f"--help: {min(measure('--help').wall_s for _ in range(3)):.2f} s")
    for name in sys.argv[1:] or CASES:
        prepare, usual, unit = CASES[name]
        figures = []
        for size in (usual, 10 * usual):
            with TemporaryDirectory() as folder:
                Path(folder, "data").mkdir()
                cost = measure(*prepare(Path(folder), size))
            figures.append(
                f"{size:g} {unit}: {cost.wall_s:.2f} s, {cost.cpu_s:.2f} CPU s, {cost.peak_mb:.0f} MB"
            )
        print(f"{name}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
