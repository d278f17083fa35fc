"""How much the wind narrows the baseline on NOAA's real tables, and what it does to simulated alerts.

python -m benchmarks.wind FOLDER   # holds NRS11_hourly.csv and OC02_hourly.csv
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd

from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.noise.forecaster.backtest import run_live
from hydrowatch.noise.forecaster.history import histories
from hydrowatch.simulate.series import as_weeks
from hydrowatch.sources.weather import read_wind, wind_messages
from tests.noise.forecaster.test_wind import late_alerts, ocean

BANDS_HZ = (250, 315, 400, 500, 630, 800, 1000, 1250, 1600, 2000)
SEEDS = range(20)
SPELLS = {
    "a calm month": {"spell": 0.3},
    "a stormy month": {"spell": 2.5},
    "3 dB lost in a stormy month": {"spell": 2.5, "gain_db": -3},
    "3 dB gained in a stormy month": {"spell": 2.5, "gain_db": 3},
}


def judged(levels, winds):
    weeks = as_weeks(levels, "A")
    test = run_live(next(histories(weeks, ForecasterSettings(), winds=winds)), 0)
    rows = [row for row in test.forecasts if row.status == "scored"]
    within = np.array([abs(row.observed_db - row.expected_db) <= 2 * row.u_db for row in rows])
    return (
        f"median u {np.median([row.u_db for row in rows]):.2f} dB, {within.mean():.0%} within ±2u "
        f"({within[[not row.alert for row in rows]].mean():.0%} without an alert), {len(test.alerts)} alerts"
    )


if __name__ == "__main__":
    for name, spell in SPELLS.items():
        oceans = [ocean(seed, **spell) for seed in SEEDS]
        plain = sum(bool(late_alerts(weeks, [])) for weeks, _ in oceans)
        allowed = sum(bool(late_alerts(weeks, winds)) for weeks, winds in oceans)
        print(f"Simulated, {name}: alerts in {plain} of {len(SEEDS)} without wind, and {allowed} with it.")
    for site in ("NRS11", "OC02"):
        path = Path(sys.argv[1], f"{site}_hourly.csv")
        winds = list(wind_messages("A", [read_wind(path, [])]))
        hours = pd.read_csv(path, parse_dates=["UTC"]).drop_duplicates("UTC").set_index("UTC")
        weeks = hours.groupby(hours.index.to_period("W").start_time)
        p10 = weeks.quantile(0.1)[weeks.size() >= 84]
        for hz in BANDS_HZ:
            levels = p10[f"TOL_{hz}"].dropna()
            print(f"{site} {hz} Hz. Without wind: {judged(levels, [])}. With it: {judged(levels, winds)}.")
