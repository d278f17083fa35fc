"""``import weekly`` of ten simulated years in five bands, on all cores and on one. It needs Linux."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.commands import measure
from hydrowatch.simulate.series import weekly_series

BANDS = ("1-10", "10-40", "40-70", "70-100", "10-100")


def write_weeks(file, channels):
    series = {
        (f"XX.S{number:04}..HDH", band): weekly_series(520, seed=len(BANDS) * number + place)
        for number in range(channels)
        for place, band in enumerate(BANDS)
    }
    pd.concat(series, names=["channel", "band", "week"]).rename("p10").to_csv(file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=20)
    parser.add_argument("--all-cores-only", action="store_true")
    given, cores = parser.parse_args(), os.sched_getaffinity(0)
    with TemporaryDirectory() as folder:
        write_weeks(table := Path(folder, "weeks.csv"), given.channels)
        for used in [cores] if given.all_cores_only else [cores, {min(cores)}]:
            os.sched_setaffinity(0, used)
            cost = measure("import", "weekly", table, "--db", f"{folder}/{len(used)}.db")
            print(f"{len(used)} cores: {cost.wall_s:.0f} s, {cost.peak_mb:.0f} MB in the largest process")


if __name__ == "__main__":
    main()
