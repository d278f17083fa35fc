"""Alerts, coverage and planted sensor losses on real series, at default settings.

python -m benchmarks.alerts_real FOLDER   # holds mars_weekly.csv, NRS11_hourly.csv and OC02_hourly.csv
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.times import WEEKS_PER_YEAR, iso_date, week_number
from hydrowatch.noise.forecaster.backtest import plant, run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.simulate.series import as_weeks

SECOND_SENSOR = "2017-06-19"
LOSS_WEEKS = 78


def backtest(levels):
    return run_live(next(histories(as_weeks(levels), ForecasterSettings())), 0)


def report(name, tests):
    rows = [row for test in tests for row in test.forecasts if row.status == "scored"]
    within = np.array([abs(row.observed_db - row.expected_db) <= 2 * row.u_db for row in rows])
    quiet, alerts = np.array([not row.alert for row in rows]), sum(len(test.alerts) for test in tests)
    print(
        f"{name:24} {alerts / len(rows) * WEEKS_PER_YEAR:.2f} alerts a series-year; within ±2u:"
        f" {within.mean():.0%} of {len(rows)} weeks, {within[quiet].mean():.0%} of those without an alert"
    )


def losses(tests, db_per_year, weeks):
    """Plant a loss every 13 weeks from 2020 on, whether or not the real series has an alert then."""
    first, last = (week_number(pd.Timestamp(date).value) for date in ("2020-01-06", "2022-10-03"))
    change = -db_per_year * np.arange(1, LOSS_WEEKS + 1) / WEEKS_PER_YEAR
    trials = [plant(test.history, onset, change) for test in tests for onset in range(first, last, 13)]
    found = np.array([trial.found_in_week or np.inf for trial in trials])
    print(
        f"{db_per_year} dB a year: {np.mean(found <= weeks):.0%} of {len(trials)} by week {weeks}, median"
        f" {np.median(found):.0f}; open in {np.nanmean([trial.flagged for trial in trials]):.1%} of the later"
        f" weeks to the {LOSS_WEEKS}th, and in all of them at {np.mean([t.flagged == 1 for t in trials]):.0%}"
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    mars = pd.read_csv(folder / "mars_weekly.csv", parse_dates=["week"], index_col="week")
    bands = {band: rows["p10"].dropna() for band, rows in mars.groupby("band")}
    whole = [backtest(levels) for levels in bands.values()]
    for band, test in zip(bands, whole, strict=True):
        first = test.alerts[0]
        print(f"MARS {band} Hz, first alert raised {iso_date(first.raised_ns)}: {first.summary}")
    report("MARS, both sensors", whole)
    healthy = [backtest(levels[SECOND_SENSOR:]) for levels in bands.values()]
    report("MARS, second sensor", healthy)
    for site in ("NRS11", "OC02"):
        hours = pd.read_csv(folder / f"{site}_hourly.csv", parse_dates=["UTC"], index_col="UTC")
        hours = hours[~hours.index.duplicated()][["TOL_25", "TOL_63", "TOL_125", "TOL_500"]]
        weeks = hours.groupby(hours.index.to_period("W").start_time)
        p10 = weeks.quantile(0.1)[weeks.size() >= 84]
        report(f"{site}, 4 bands", [backtest(p10[band].dropna()) for band in p10])
    losses(healthy, 6, 48)
    losses(healthy, 12, 30)
