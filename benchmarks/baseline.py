"""CPU time of the baseline beside scikit-learn's, on 12 simulated years of weeks with gaps.

python -m benchmarks.baseline
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, RationalQuadratic, WhiteKernel

from hydrowatch import fit_baseline
from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.noise.forecaster.backtest import histories, run_live
from hydrowatch.noise.forecaster.records import week_number
from hydrowatch.simulate.series import as_weeks, weekly_series

SEEDS = range(5)


def scikit_learn(levels):
    """One start and no second pass for outliers, which is less than ``fit_baseline`` does."""
    kernel = (
        1.0 * RBF(3, (1, 200))
        + 1.0 * RBF(10, (1, 1000)) * ExpSineSquared(1, 1, (0.1, 10), "fixed")
        + 0.1 * RationalQuadratic(0.1, 1, (0.01, 1), (0.05, 1000))
        + WhiteKernel(0.1)
    )
    years = ((levels.index - levels.index[0]).days / 365.25).to_numpy()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        GaussianProcessRegressor(kernel).fit(years[:, None], levels - levels.mean())


def nightly(levels, nights=12):
    """The mean over some weeks, since a refit is quicker when the optimum has hardly moved."""
    baseline = fit_baseline(levels[:-nights])
    started = time.process_time()
    for end in range(len(levels) - nights, len(levels)):
        baseline = fit_baseline(levels[: end + 1], previous=baseline)
    return (time.process_time() - started) / nights


def backtest(levels):
    """The last year, after the live forecaster's weekly refits through all the years before it."""
    (history,) = histories(as_weeks(levels), ForecasterSettings())
    run_live(history, week_number(levels.index[-1].value) - 51, {})


def command(levels):
    """The same from a file, with the start of Python, the imports and the report."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "weekly.csv")
        levels.to_frame().assign(channel="XX.SIM..EDH", band="10-40").to_csv(file)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        words = ["backtest", file, "--from", f"{levels.index[-52]:%Y-%m-%d}", "-o", folder]
        subprocess.run([sys.executable, "-m", "hydrowatch", *words], check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def timed(job, levels):
    started = time.process_time()
    job(levels)
    return time.process_time() - started


if __name__ == "__main__":
    fit_baseline(weekly_series(60, missing=0.05))  # loads the compiled loops
    rows = []
    for seed in SEEDS:
        levels = weekly_series(626, seed, missing=0.05)
        jobs = [timed(job, levels) for job in (scikit_learn, fit_baseline, backtest)]
        rows.append([*jobs, nightly(levels), command(levels)])
    peer, cold, whole, refit, process = np.mean(rows, axis=0)
    print(f"scikit-learn, one fit      {peer:7.3f} s")
    print(f"fit_baseline, cold         {cold:7.3f} s  {peer / cold:.0f}x as fast")
    print(f"nightly refit              {refit:7.3f} s  {peer / refit:.0f}x as fast")
    print(f"one-year backtest          {whole:7.3f} s  {whole / peer:.2f} scikit-learn fits")
    print(f"  as a command, with report{process:7.3f} s  {process / peer:.2f} scikit-learn fits")
    print(f"30 years of history        {timed(backtest, weekly_series(1565, missing=0.05)):7.3f} s")
