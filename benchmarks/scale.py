"""Each command on a usual input and on ten times as much: ``python -m benchmarks.scale [CASE...]``.

All input is simulated. A cost that grows over tenfold, start-up aside, is a fault.
"""

import json
import shutil
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr

import hydrowatch
from benchmarks.commands import measure
from hydrowatch.core import times
from hydrowatch.results.store.database import Database
from hydrowatch.simulate import observatory, series, station
from hydrowatch.simulate.station import ocean_noise
from tests.results.test_periods import METADATA
from tests.web.stored import BANDS, THIS_WEEK, minute, packed, store, weeks

START_NS = times.parse("2020-01-06")
SITE = observatory.Observatory(START_NS + 60 * times.WEEK)
CHANNEL = observatory.CHANNEL
YEAR = times.to_datetime(THIS_WEEK - 26 * times.WEEK).year
KEPT = TemporaryDirectory()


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
        counts = ocean_noise(60, 70, np.random.default_rng(0), rate_hz)
        with (folder / "data/a").open("wb") as file:
            for at in range(count):
                file.writelines(
                    station.miniseed(CHANNEL, START_NS + at * times.MINUTE, rate_hz, counts, 4096)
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


def recordings(folder, days):
    """A replay of a file a day."""
    for day in range(days):
        blocks = SITE.recordings(START_NS + day * times.DAY, START_NS + (day + 1) * times.DAY)
        (folder / f"data/{day}").write_bytes(b"".join(blocks))
    measure(*replay(folder))


def hourly_history(folder, years):
    """Six decidecades, so that they are kept as spectra too. Beside them lies an NDBC file of that time."""
    random, hours = (
        np.random.default_rng(0),
        pd.date_range("2010", periods=8766 * years, freq="h", name="UTC"),
    )
    names = [f"TOL_{hz}" for hz in (40, 50, 63, 80, 100, 125)]
    pd.DataFrame(random.normal(95, 3, (len(hours), 6)).round(2), hours, names).to_csv(folder / "hours.csv")
    measure("import", "levels", folder / "hours.csv", "--as", CHANNEL, "--db", folder / "a.db")
    moments = pd.date_range("2010", periods=6 * len(hours), freq="10min").strftime("%Y %m %d %H %M")
    lines = (
        f"{at} 270 {speed:.1f}" for at, speed in zip(moments, random.gamma(4, 2, len(moments)), strict=True)
    )
    (folder / "buoy.txt").write_text("\n".join(["#YY  MM DD hh mm WDIR WSPD", *lines]))


def detections(folder, days):
    """A call every two minutes."""
    offsets_s = np.sort(np.random.default_rng(0).uniform(0, 86_400 * days, 720 * days)).round(2)
    moments = pd.Timestamp(START_NS) + pd.to_timedelta(offsets_s, "s")
    pd.DataFrame({"time": moments, "call_type": "fin"}).to_csv(folder / "calls.csv", index=False)
    period = "--from", times.iso(START_NS), "--to", times.iso(START_NS + days * times.DAY)
    return "import", "detections", folder / "calls.csv", "--as", CHANNEL, *period, "--db", folder / "a.db"


def imported_calls(folder, days):
    """Beside them lie verdicts on one in a hundred."""
    measure(*detections(folder, days))
    with hydrowatch.open(folder / "a.db") as results:
        judged = results.detections()[["id"]][::100]
    judged.assign(verdict=np.arange(len(judged)) % 5 > 0).to_csv(folder / "verdicts.csv", index=False)


def stored_weeks(folder, count):
    """One week of minutes with spectra up to 200 Hz is stored, and copied."""
    start_ns, spectra = THIS_WEEK - count * times.WEEK, np.random.default_rng(0).normal(80, 2, (10_081, 200))
    rest = {"levels": BANDS, "pulses": b""}
    minutes = [
        minute("A", start_ns + i * times.MINUTE, spectrum=packed(db), decidecades=packed(db[:13]), **rest)
        for i, db in enumerate(spectra)
    ]
    with Database(folder / "a.db", create=True) as database:
        store(database, [*weeks("A", count), *minutes])
        with database.transaction() as connection:
            for table in ("minutes", "summaries"):
                names = connection.exec_driver_sql(f"SELECT * FROM {table} LIMIT 0").keys()
                columns = ", ".join("time_ns + ?" if name == "time_ns" else f'"{name}"' for name in names)
                first = f"channel = 'A' AND time_ns BETWEEN {start_ns} AND {start_ns + times.WEEK - 1}"
                copy = f"INSERT OR REPLACE INTO {table} SELECT {columns} FROM {table} WHERE {first}"
                connection.exec_driver_sql(copy, [(week * times.WEEK,) for week in range(1, count)])
    (folder / "limit.toml").write_text("[acute.limits.permit]\nband = 63\nover_db = 95\n")
    (folder / "ices.json").write_text(json.dumps(METADATA))


@cache
def prepared(fill, size):
    (folder := Path(KEPT.name, f"{fill.__name__}-{size}", "data")).mkdir(parents=True)
    fill(folder.parent, size)
    return folder.parent


def after(fill, command, changes=False):
    """Run a command on a database that its cases share. ``IN`` is its folder, and ``OUT`` a new file."""

    def case(folder, size):
        source = prepared(fill, size)
        db = shutil.copy(source / "a.db", folder) if changes else source / "a.db"
        words = (
            word.replace("OUT", f"{folder}/out").replace("IN/", f"{source}/") for word in command.split()
        )
        return *words, "--db", db

    return case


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
    "export-csv": (after(recordings, "export levels -o OUT.csv"), 3, "days"),
    "export-netcdf": (after(recordings, "export spectra -o OUT.nc"), 3, "days"),
    "status": (after(recordings, "status"), 3, "days"),
    "clip": (after(recordings, f"clip {CHANNEL} --from 2020-01-07T12:00 -o OUT.wav"), 3, "days"),
    "remove": (after(recordings, f"remove {CHANNEL} --from 2020-01-07 --yes", changes=True), 3, "days"),
    "rename": (after(recordings, f"rename {CHANNEL} XX.NEW..EDH", changes=True), 3, "days"),
    "import-list": (after(hourly_history, "import list"), 1, "years"),
    "import-undo": (after(hourly_history, "import undo", changes=True), 1, "years"),
    "import-weather": (after(hourly_history, f"import weather IN/buoy.txt --as {CHANNEL}", True), 1, "years"),
    "import-detections": (detections, 30, "days"),
    "import-verdicts": (
        after(imported_calls, "import verdicts IN/verdicts.csv --sample", changes=True),
        30,
        "days",
    ),
    "export-presence": (after(imported_calls, "export presence -o OUT.csv"), 30, "days"),
    "export-trend": (after(stored_weeks, "export trend -o OUT.csv"), 52, "weeks"),
    "export-chorus": (after(stored_weeks, "export chorus -o OUT.csv"), 52, "weeks"),
    "export-above": (after(stored_weeks, "export decidecades --band 63 --above 95 -o OUT.csv"), 52, "weeks"),
    "export-ices": (after(stored_weeks, "export ices --attribute IN/ices.json -o OUT.h5"), 13, "weeks"),
    "report": (after(stored_weeks, f"report --year {YEAR} --config IN/limit.toml -o OUT.html"), 52, "weeks"),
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
