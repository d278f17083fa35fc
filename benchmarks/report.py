"""The time of `report` on ten years of one channel's simulated minutes. One week is stored, and copied."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hydrowatch.core.times import MINUTE, WEEK
from hydrowatch.results.store.database import Database
from tests.web.stored import BANDS, THIS_WEEK, minute, packed, store, weeks

WEEKS = 522
LIMIT = "[acute.limits.permit]\nband = 63\nover_db = 95\n"


def fill(database):
    start_ns, random = THIS_WEEK - WEEKS * WEEK, np.random.default_rng(0)
    spectra = random.normal(80, 2, (10_081, 200))
    rest = {"levels": BANDS, "pulses": b""}
    store(database, weeks("A", WEEKS))
    store(
        database,
        [
            minute("A", start_ns + i * MINUTE, spectrum=packed(db), decidecades=packed(db[:13]), **rest)
            for i, db in enumerate(spectra)
        ],
    )
    with database.transaction() as connection:
        for table in ("minutes", "summaries"):
            names = connection.exec_driver_sql(f"SELECT * FROM {table} LIMIT 0").keys()
            columns = ", ".join("time_ns + ?" if name == "time_ns" else f'"{name}"' for name in names)
            first_week = f"channel = 'A' AND time_ns BETWEEN {start_ns} AND {start_ns + WEEK - 1}"
            copy = f"INSERT OR REPLACE INTO {table} SELECT {columns} FROM {table} WHERE {first_week}"
            connection.exec_driver_sql(copy, [(week * WEEK,) for week in range(1, WEEKS)])


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        with Database(Path(folder, "hydrowatch.db"), create=True) as database:
            fill(database)
        for name, settings in (("no limit", ""), ("one limit", LIMIT)):
            Path(folder, "a.toml").write_text(settings)
            options = ["--year", str(time.gmtime().tm_year - 1), "-o", "a.html", "--config", "a.toml"]
            before = sum(os.times()[2:4])
            subprocess.run([sys.executable, "-m", "hydrowatch", "report", *options], cwd=folder, check=True)
            print(f"{name}: {sum(os.times()[2:4]) - before:.1f} CPU s", flush=True)
